---
- name: Keep the result for later tasks
  ansible.builtin.set_fact:
    capo_result: "{{ __capo_cluster_seen }}"  # noqa: var-naming[no-role-prefix] (that prefix is for inputs)
    __capo_cluster_finished: "{{ __capo_cluster_plan.run_id }}"
    # The playbooks work with Ansible's own Python, and give later plays theirs back.
    "{{ 'ansible_python_interpreter' if __capo_interpreter | default(none) else '__capo_interpreter' }}": "{{ __capo_interpreter | default(none) }}"
