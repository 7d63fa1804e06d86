---
- name: Run the tasks of capo_cluster_after_create
  ansible.builtin.include_tasks: "{{ lookup('capo.infra.arguments', 'hooks').after_create }}"
  vars:
    capo_machines: "{{ __capo_pool_arriving }}"  # noqa: var-naming[no-role-prefix] (for the user's tasks)
  when: "'after_create' in lookup('capo.infra.arguments', 'hooks')"

- name: Wait until the new nodes are Ready
  capo.infra.kube_node:
    machines: "{{ __capo_pool_arriving }}"
    state: ready
    remove_stale: true
  module_defaults:
    capo.infra.kube_node: "{{ lookup('capo.infra.arguments', 'kube_node') }}"
  when:
    - __capo_pool_await_ready | bool
    - "'kubeconfig' in lookup('capo.infra.arguments', 'kube_node')"
