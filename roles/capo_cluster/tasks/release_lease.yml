---
- name: Let other runs in
  capo.infra.os_capo_lease:
    run_id: "{{ __capo_cluster_run_id }}"
    state: absent
  module_defaults:
    capo.infra.os_capo_lease: "{{ lookup('capo.infra.arguments', 'lease') }}"
  changed_when: false
