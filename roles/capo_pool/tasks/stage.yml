---
# One stage of os_capo_plan's work on a pool. A failure here stops the roll, and the next run resumes it.
- name: Note who leaves
  ansible.builtin.set_fact:
    __capo_pool_going: "{{ __capo_cluster_machines | selectattr('name', 'in', __capo_pool_turn.1.leaving) | list }}"

- name: Check that the rest of the control plane holds a quorum
  capo.infra.kube_node:
    machines: "{{ __capo_cluster_machines | selectattr('name', 'in', __capo_pool_turn.1.peers) | list }}"
    state: ready
    tolerate: "{{ __capo_pool_turn.1.spare_peers }}"
  module_defaults:
    capo.infra.kube_node: "{{ lookup('capo.infra.arguments', 'kube_node') }}"
  when:
    - __capo_pool_turn.1.peers | length > 0
    - "'kubeconfig' in lookup('capo.infra.arguments', 'kube_node')"

- name: Prepare the nodes that leave
  ansible.builtin.include_tasks: before_delete.yml
  vars:
    __capo_pool_leaving: "{{ __capo_pool_going }}"
  when: __capo_pool_going | length > 0

- name: Change the pool {{ __capo_pool_turn.0.name }}
  capo.infra.os_server_group:
    members: "{{ __capo_pool_turn.1.members }}"
    surge: "{{ __capo_pool_turn.1.surge }}"
    run_id: "{{ __capo_cluster_run_id }}"
  module_defaults:
    capo.infra.os_server_group: "{{ lookup('capo.infra.arguments', 'pool', pool=__capo_pool_turn.0.name) }}"
  register: __capo_pool_changed

- name: Note the pool's machines
  ansible.builtin.set_fact:  # noqa: var-naming[no-role-prefix] (the next stage may be another pool's)
    __capo_cluster_machines: >-
      {{ __capo_cluster_machines | rejectattr('pool', 'eq', __capo_pool_turn.0.name) | list
         + (__capo_pool_changed.server_group or {}).get('members', []) }}

- name: Forget the nodes that left
  ansible.builtin.include_tasks: after_delete.yml
  vars:
    __capo_pool_leaving: "{{ __capo_pool_going }}"
  when: __capo_pool_going | length > 0

- name: Hand over the new nodes
  ansible.builtin.include_tasks: after_create.yml
  vars:
    __capo_pool_arriving: "{{ __capo_cluster_machines | selectattr('name', 'in', __capo_pool_turn.1.arriving) | list }}"
  when: __capo_pool_turn.1.arriving | length > 0
