---
# One task for many calls, so that a stage prints one heading.
- name: "{{ __capo_cluster_task.name }}"
  # Ansible also loads the action once before the loop, and every later worker then inherits what that imports.
  action: "{{ __capo_cluster_action }}"  # noqa: fqcn[action]
  module_defaults:
    capo.infra.kube_node: &arguments "{{ __capo_cluster_arguments }}"
    capo.infra.os_bastion: *arguments
    capo.infra.os_capo_cluster: *arguments
    capo.infra.os_capo_kubernetes: *arguments
    capo.infra.os_capo_lease: *arguments
    capo.infra.os_capo_plan: *arguments
    capo.infra.os_server_group: *arguments
  vars:
    __capo_cluster_action: capo.infra.{{ (__capo_cluster_call | default(__capo_cluster_task.calls[0])).module }}
    __capo_cluster_arguments: >-
      {{ lookup('capo.infra.arguments', 'call', call=__capo_cluster_call, scope=__capo_cluster_scope) }}
  loop: "{{ __capo_cluster_task.calls }}"
  loop_control:
    loop_var: __capo_cluster_call
    label: "{{ __capo_cluster_call.label }}"
    break_when: __capo_cluster_calls is failed
  register: __capo_cluster_calls
  # An optional step is a help, which a run can do without: its kubeconfig may not exist yet.
  failed_when: __capo_cluster_calls is failed and not __capo_cluster_call.optional | default(false)
  diff: false  # the plan has shown it
