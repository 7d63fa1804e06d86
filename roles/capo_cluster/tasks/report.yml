---
- name: Keep the result for later tasks
  ansible.builtin.set_fact:
    capo_result: "{{ __capo_cluster_plan.cluster }}"  # noqa: var-naming[no-role-prefix] (that prefix is for inputs)

- name: Keep the result for later jobs
  ansible.builtin.set_stats:
    data:
      capo_results: "{{ {capo_result.name: capo_result} }}"
    aggregate: true  # one entry for each cluster of a fleet

- name: Set up access
  ansible.builtin.import_role:
    name: capo.infra.capo_bastion
    tasks_from: access
    rolespec_validate: false
  when: __capo_cluster_with_access | default(true)

- name: Fetch the kubeconfig
  ansible.builtin.include_tasks: steps/kubernetes.yml
  vars:
    __capo_cluster_step: {title: Write the kubeconfig, arguments: {actions: [kubeconfig], only_pools: []}}
  when: __capo_cluster_plan.fetch_kubeconfig and __capo_cluster_with_access | default(true) and not ansible_check_mode

- name: Let later plays reach the machines
  ansible.builtin.include_tasks: add_hosts.yml
  # add_host runs for only one host of a batch, and so cannot serve a fleet.
  when: __capo_cluster_with_hosts | default(true) and capo_cluster_add_hosts | bool and ansible_play_batch | length == 1

- name: Show the cluster
  ansible.builtin.debug:
    msg: "{{ __capo_cluster_plan.table }}"
  when: __capo_cluster_with_table | default(true)
