---
- name: Keep the result for later tasks
  ansible.builtin.set_fact:
    capo_result: "{{ __capo_cluster_plan.cluster }}"  # noqa: var-naming[no-role-prefix] (that prefix is for inputs)

- name: Keep the result for later jobs
  ansible.builtin.set_stats:
    data:
      capo_results: "{{ {capo_result.name: capo_result} }}"
    aggregate: true  # one entry for each cluster of a fleet
