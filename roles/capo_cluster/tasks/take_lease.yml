---
- name: Keep other runs out
  capo.infra.os_capo_lease:
    run_id: "{{ __capo_cluster_plan.run_id }}"
    keep_alive: "{{ __capo_cluster_has_gate }}"
  module_defaults:
    capo.infra.os_capo_lease: "{{ lookup('capo.infra.arguments', 'lease') }}"
  register: __capo_cluster_lease
  changed_when: false  # it is gone again when the role ends

- name: Plan again, since another run was at work
  ansible.builtin.include_tasks: plan.yml
  vars:
    __capo_cluster_same_run: "{{ __capo_cluster_plan.run_id }}"
  when: __capo_cluster_lease.waited
