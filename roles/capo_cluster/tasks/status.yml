---
- name: Read the cluster and show it
  block:
    - name: Read the cluster
      capo.infra.os_capo_plan:
        on_problem: warn
        only_pools:
        cloud_only: true
      module_defaults:
        capo.infra.os_capo_plan: "{{ lookup('capo.infra.arguments', 'plan') }}"
      register: __capo_cluster_plan
      diff: false

    - name: Keep the result for later tasks
      ansible.builtin.set_fact:
        capo_result: "{{ __capo_cluster_plan.cluster }}"  # noqa: var-naming[no-role-prefix] (that prefix is for inputs)
  always:
    - name: Show the cluster
      capo.infra.report:
        name: "{{ capo_cluster_name | default('') }}"
        playbook: status
        result: "{{ __capo_cluster_plan | default({}) }}"
        path: "{{ capo_cluster_report_path }}"
        fail_on_drift: "{{ capo_cluster_fail_on_drift }}"
