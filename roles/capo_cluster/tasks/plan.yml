---
# Until this task has passed, nothing is written. For an unchanged cluster it is the only call.
- name: Plan
  capo.infra.os_capo_plan:
    parts: "{{ __capo_cluster_parts | default(none) }}"
    only_pools: "{{ __capo_cluster_only | default(capo_cluster_only_pools if __capo_cluster_replace | default(false) else none) }}"
    replace: "{{ __capo_cluster_replace | default(false) and not __capo_cluster_finished | default(false) }}"
    run_id: "{{ __capo_cluster_same_run | default(none) }}"
  module_defaults:
    capo.infra.os_capo_plan: "{{ lookup('capo.infra.arguments', 'plan') }}"
  register: __capo_cluster_plan
  changed_when: ansible_check_mode and __capo_cluster_plan.writes | default(false)

- name: List what a real run would do
  ansible.builtin.debug:
    msg: "{{ __capo_cluster_plan.plan_lines }}"
  when: ansible_check_mode and not ansible_diff_mode and __capo_cluster_plan.writes
