---
- name: Change the network, security groups and API
  capo.infra.os_capo_cluster:
  module_defaults:
    capo.infra.os_capo_cluster: "{{ lookup('capo.infra.arguments', 'cluster') | combine(__capo_cluster_step.arguments) }}"
