---
# Carries out a plan one part after another, and each pool stage by stage.
- name: Note the run's id
  ansible.builtin.set_fact:
    __capo_cluster_run_id: "{{ __capo_cluster_plan.run_id }}"

- name: Work under the lease
  block:
    - name: Take the lease
      ansible.builtin.import_tasks: take_lease.yml

    - name: Note the machines as they stand
      ansible.builtin.set_fact:
        __capo_cluster_machines: "{{ __capo_cluster_plan.cluster.machines }}"

    - name: Check that the kubeconfig is this cluster's
      capo.infra.kube_node:
        machines: "{{ __capo_cluster_nodes }}"
        state: ready
        tolerate: "{{ __capo_cluster_nodes | length - 1 }}"
        timeout: 30
      module_defaults:
        capo.infra.kube_node: "{{ lookup('capo.infra.arguments', 'kube_node') }}"
      vars:
        __capo_cluster_nodes: "{{ __capo_cluster_machines | rejectattr('role', 'eq', 'bastion') | list }}"
      when:
        - __capo_cluster_replace | bool and __capo_cluster_nodes | length > 0
        - "'kubeconfig' in lookup('capo.infra.arguments', 'kube_node')"

    - name: Bring the bastion up to date
      capo.infra.os_bastion:
        replace: "{{ __capo_cluster_plan.work.replace_bastion }}"
        force: "{{ __capo_cluster_plan.work.replace_bastion }}"
        run_id: "{{ __capo_cluster_run_id }}"
      module_defaults:
        capo.infra.os_bastion: "{{ lookup('capo.infra.arguments', 'bastion') }}"
      when: __capo_cluster_plan.work.bastion

    - name: Bring the pools up to date
      ansible.builtin.include_role:
        name: capo.infra.capo_pool
        tasks_from: stage
      vars:
        __capo_pool_await_ready: "{{ __capo_cluster_replace }}"
      loop: "{{ __capo_cluster_plan.work.pools | subelements('stages') }}"
      loop_control:
        loop_var: __capo_pool_turn
        label: "{{ __capo_pool_turn.0.name }}: {{ (__capo_pool_turn.1.arriving or __capo_pool_turn.1.leaving) | join(', ') }}"

    - name: Read the finished cluster
      ansible.builtin.import_tasks: plan.yml
      vars:
        __capo_cluster_finished: true
        __capo_cluster_same_run: "{{ __capo_cluster_run_id }}"
  always:
    - name: Release the lease
      ansible.builtin.import_tasks: release_lease.yml
