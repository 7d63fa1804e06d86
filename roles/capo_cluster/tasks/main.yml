---
# The one road for building, scaling and rolling. The other entry points and roles only set what is planned and shown.
- name: Plan the work and carry it out
  vars:
    __capo_cluster_scope:
      parts: "{{ __capo_cluster_parts | default(none) }}"
      only_pools: "{{ __capo_cluster_only | default(capo_cluster_only_pools) }}"
      replace: "{{ __capo_cluster_replace | default(false) }}"
      restore: "{{ __capo_cluster_restore | default(false) }}"
      patch: "{{ __capo_cluster_patch | default(false) }}"
      maintain: "{{ __capo_cluster_maintain | default(false) }}"
    __capo_cluster_seen: "{{ ansible_facts.capo_seen.cluster | from_json }}"
    # add_host runs for only one host of a batch, and so cannot serve a fleet.
    __capo_cluster_adds_hosts: >-
      {{ __capo_cluster_with_hosts | default(true) and ansible_play_batch | length == 1
         and capo_cluster_add_hosts | string | default('true', true) | bool
         and (__capo_cluster_plan.servers | length > 0 or not ansible_check_mode) }}
  block:
    # Until this task has passed, nothing is written. For an unchanged cluster it is the only call.
    - name: Plan
      capo.infra.os_capo_plan:
        in_role: true
      module_defaults:
        capo.infra.os_capo_plan: "{{ lookup('capo.infra.arguments', 'plan') | combine(__capo_cluster_scope) }}"
      register: __capo_cluster_plan
      changed_when: ansible_check_mode and __capo_cluster_plan.writes | default(false)

    # The plan has decided all: which steps there are, their order, and the machines of each. A failure stops the run.
    - name: Carry it out
      ansible.builtin.include_tasks: "{{ __capo_cluster_task.file }}"
      loop: "{{ [__capo_cluster_work, __capo_cluster_ssh_wait if __capo_cluster_waits else [], __capo_cluster_result] | flatten(1) }}"
      loop_control:
        loop_var: __capo_cluster_task
        label: "{{ __capo_cluster_task.name }}"
      vars:
        __capo_cluster_work: "{{ [] if ansible_check_mode else lookup('capo.infra.arguments', 'tasks', plan=__capo_cluster_plan).tasks }}"
        __capo_cluster_ssh_wait: [{name: the wait for SSH, file: wait_for_ssh.yml}]
        __capo_cluster_waits: >-
          {{ capo_bastion_wait_for_ssh | default(false) | bool and __capo_cluster_with_access | default(true) and not ansible_check_mode }}
        __capo_cluster_result:
          - name: the result
            file: "{{ 'result_and_hosts.yml' if __capo_cluster_adds_hosts else 'result.yml' }}"
            key: "{{ __capo_cluster_plan.run_id }}"
        capo_machines: >-  # noqa: var-naming[no-role-prefix] (for the user's hooks)
          {{ __capo_cluster_seen.machines | selectattr('slot', 'in', __capo_cluster_task.machines | default([])) | list }}
  always:
    - name: Say what changed
      capo.infra.report:
        name: "{{ capo_cluster_name | default('') }}"
        playbook: "{{ __capo_cluster_playbook | default('cluster') }}"
        result: "{{ __capo_cluster_plan | default({}) }}"
        seen: "{{ ansible_facts.capo_seen | default(none) }}"
        calls: "{{ __capo_cluster_calls.results | default([]) | select('failed') | list }}"
        finished: "{{ __capo_cluster_finished | default(none) }}"
        path: "{{ capo_cluster_report_path }}"
        metrics_path: "{{ capo_cluster_metrics_path if __capo_cluster_maintain | default(false) else none }}"
        ssh_config_path: "{{ __capo_cluster_ssh_config if __capo_cluster_with_access | default(true) else none }}"
        quiet: "{{ not __capo_cluster_with_table | default(true) }}"
      module_defaults:
        capo.infra.report:
          lease: "{{ lookup('capo.infra.arguments', 'lease') if __capo_cluster_plan.holds_lease | default(false) else none }}"
