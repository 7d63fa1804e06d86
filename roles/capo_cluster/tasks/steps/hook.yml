---
# With no groups: later plays must not find a machine that this run goes on to remove.
- name: Let the hook reach the machines
  ansible.builtin.include_tasks: ../add_hosts.yml
  vars:
    __capo_cluster_hosts: >-
      {{ __capo_cluster_plan.cluster
         | capo.infra.cluster_hosts(ssh_user=capo_cluster_ssh_user or none, kubespray=false, only_unknown=true)
         | map('combine', {'groups': []}) | list }}
  when:
    - capo_cluster_add_hosts | bool
    - "'delegate_to' in lookup('ansible.builtin.file', lookup('capo.infra.arguments', 'hooks')[__capo_cluster_step.hook])"

- name: Run the tasks of capo_cluster_{{ __capo_cluster_step.hook }}
  ansible.builtin.include_tasks: "{{ lookup('capo.infra.arguments', 'hooks')[__capo_cluster_step.hook] }}"
  vars:
    capo_machines: "{{ __capo_cluster_machines }}"  # noqa: var-naming[no-role-prefix] (for the user's tasks)
