---
# Every part is started before any is waited for, so that the waits overlap.
- name: Note the run's id
  ansible.builtin.set_fact:
    __capo_cluster_run_id: "{{ __capo_cluster_plan.run_id }}"

- name: Build under the lease
  vars:
    __capo_cluster_same_run: "{{ __capo_cluster_run_id }}"
  block:
    - name: Take the lease
      ansible.builtin.import_tasks: take_lease.yml

    - name: Note who comes and goes
      ansible.builtin.set_fact:
        __capo_cluster_leaving: >-
          {{ __capo_cluster_plan.cluster.machines
             | selectattr('name', 'in', __capo_cluster_plan.work.pools | map(attribute='leaving') | flatten) | list }}
        __capo_cluster_arriving: "{{ __capo_cluster_plan.work.pools | map(attribute='arriving') | flatten }}"

    - name: Prepare the nodes that leave
      ansible.builtin.include_role:
        name: capo.infra.capo_pool
        tasks_from: before_delete
      vars:
        __capo_pool_leaving: "{{ __capo_cluster_leaving }}"
      when: __capo_cluster_leaving | length > 0

    - name: Start each part
      ansible.builtin.import_tasks: parts.yml
      vars:
        __capo_cluster_phase: Start
        __capo_cluster_wait: false

    - name: Boot the machines
      capo.infra.os_server_group:
        wait_until: "{{ 'ready' if ansible_loop.last else 'requested' }}"
        run_id: "{{ __capo_cluster_run_id }}"
      module_defaults:
        capo.infra.os_server_group: "{{ lookup('capo.infra.arguments', 'pool', pool=__capo_cluster_pool) }}"
      loop: "{{ __capo_cluster_pools.results | selectattr('pending') | map(attribute='__capo_cluster_pool') | list }}"
      loop_control:
        loop_var: __capo_cluster_pool
        extended: true
        extended_allitems: false

    - name: See what is left
      ansible.builtin.import_tasks: plan.yml

    - name: Finish each part
      ansible.builtin.include_tasks: finish.yml
      when: __capo_cluster_plan.plan | length > 0

    - name: Forget the nodes that left
      ansible.builtin.include_role:
        name: capo.infra.capo_pool
        tasks_from: after_delete
      vars:
        __capo_pool_leaving: "{{ __capo_cluster_leaving }}"
      when: __capo_cluster_leaving | length > 0

    - name: Hand over the new nodes
      ansible.builtin.include_role:
        name: capo.infra.capo_pool
        tasks_from: after_create
      vars:
        __capo_pool_arriving: "{{ __capo_cluster_plan.cluster.machines | selectattr('name', 'in', __capo_cluster_arriving) | list }}"
        __capo_pool_await_ready: false  # a new cluster has no API server yet
      when:
        - __capo_cluster_arriving | length > 0
        - "'after_create' in lookup('capo.infra.arguments', 'hooks')"
  always:
    - name: Release the lease
      ansible.builtin.import_tasks: release_lease.yml
