---
- name: Change the bastion
  capo.infra.os_bastion:
  module_defaults:
    capo.infra.os_bastion: "{{ lookup('capo.infra.arguments', 'bastion') | combine(__capo_cluster_step.arguments) }}"
