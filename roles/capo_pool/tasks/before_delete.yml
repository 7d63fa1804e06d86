---
- name: Confirm the lease before the nodes are touched
  ansible.builtin.include_tasks: confirm_lease.yml
  when: __capo_cluster_has_gate | bool

- name: Drain {{ __capo_pool_leaving | map(attribute='name') | join(', ') }}
  capo.infra.kube_node:
    machines: "{{ __capo_pool_leaving }}"
    state: drained
  module_defaults:
    capo.infra.kube_node: "{{ lookup('capo.infra.arguments', 'kube_node') }}"
  when: "'kubeconfig' in lookup('capo.infra.arguments', 'kube_node')"

- name: Run the tasks of capo_cluster_before_delete
  ansible.builtin.include_tasks: "{{ lookup('capo.infra.arguments', 'hooks').before_delete }}"
  vars:
    capo_machines: "{{ __capo_pool_leaving }}"  # noqa: var-naming[no-role-prefix] (for the user's tasks)
  when: "'before_delete' in lookup('capo.infra.arguments', 'hooks')"

- name: Confirm the lease before the machines go
  ansible.builtin.include_tasks: confirm_lease.yml
  when: __capo_cluster_has_gate | bool
