---
- name: Let the hook reach the machines
  ansible.builtin.include_tasks: ../add_hosts.yml
  vars:
    __capo_cluster_for_a_hook: true
  when:
    - capo_cluster_add_hosts | bool
    - "'delegate_to' in lookup('ansible.builtin.file', lookup('capo.infra.arguments', 'hooks')[__capo_cluster_step.hook])"

- name: Run the tasks of capo_cluster_{{ __capo_cluster_step.hook }}
  ansible.builtin.include_tasks: "{{ lookup('capo.infra.arguments', 'hooks')[__capo_cluster_step.hook] }}"
  vars:
    capo_machines: "{{ __capo_cluster_machines }}"  # noqa: var-naming[no-role-prefix] (for the user's tasks)
