---
- name: Keep other runs out
  capo.infra.os_capo_lease:
    run_id: "{{ __capo_cluster_plan.run_id }}"
    keep_alive: "{{ __capo_cluster_plan.gated }}"  # drains and hooks can outlast a lease
  module_defaults:
    capo.infra.os_capo_lease: "{{ lookup('capo.infra.arguments', 'lease') }}"
  register: __capo_cluster_lease
  changed_when: false  # it is gone again when the role ends

- name: Work under the lease
  vars:
    __capo_cluster_run_id: "{{ __capo_cluster_lease.run_id }}"
  block:
    - name: Plan again, since another run was at work
      ansible.builtin.include_tasks: plan.yml
      when: __capo_cluster_lease.waited

    - name: Show the stages
      ansible.builtin.debug:
        msg: "{{ __capo_cluster_plan.stage_lines }}"

    - name: Walk the stages
      ansible.builtin.include_tasks: stage.yml
      loop: "{{ __capo_cluster_plan.stages }}"
      loop_control:
        loop_var: __capo_cluster_stage
        label: "{{ __capo_cluster_stage.name }}"

    - name: Read the finished cluster
      ansible.builtin.import_tasks: steps/read.yml

    - name: Check that nothing is left to do
      ansible.builtin.fail:
        msg: "The run did not converge. Still to do: {{ __capo_cluster_plan.plan_lines | join('; ') }}."
      when: __capo_cluster_plan.writes
  always:
    - name: Let other runs in
      capo.infra.os_capo_lease:
        run_id: "{{ __capo_cluster_run_id }}"
        state: absent
      module_defaults:
        capo.infra.os_capo_lease: "{{ lookup('capo.infra.arguments', 'lease') }}"
      changed_when: false
