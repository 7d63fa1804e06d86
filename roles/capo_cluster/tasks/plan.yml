---
# Until this task has passed, nothing is written. For an unchanged cluster it is the only call.
- name: Plan
  capo.infra.os_capo_plan:
    parts: "{{ __capo_cluster_parts | default(none) }}"
    only_pools: "{{ __capo_cluster_only | default(none) }}"
    replace: "{{ __capo_cluster_replace | default(false) }}"
    restore: "{{ __capo_cluster_restore | default(false) }}"
    run_id: "{{ __capo_cluster_run_id | default(none) }}"
    stage: "{{ {} if __capo_cluster_in_mid_run | default(false) else none }}"
  module_defaults:
    capo.infra.os_capo_plan: "{{ lookup('capo.infra.arguments', 'plan') }}"
  register: __capo_cluster_plan
  changed_when: ansible_check_mode and __capo_cluster_plan.writes | default(false)
