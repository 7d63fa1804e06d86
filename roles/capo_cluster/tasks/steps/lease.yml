---
- name: Check that the lease still holds
  capo.infra.os_capo_lease:
  module_defaults:
    capo.infra.os_capo_lease: "{{ lookup('capo.infra.arguments', 'lease') | combine(__capo_cluster_step.arguments) }}"
