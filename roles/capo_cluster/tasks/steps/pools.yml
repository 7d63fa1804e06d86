---
- name: "{{ __capo_cluster_step.title }}"
  capo.infra.os_server_group:
  module_defaults:
    capo.infra.os_server_group: "{{ lookup('capo.infra.arguments', 'pool', pool=__capo_cluster_call.pool) | combine(__capo_cluster_call.arguments) }}"
  loop: "{{ __capo_cluster_step.calls }}"
  loop_control:
    loop_var: __capo_cluster_call
    label: "{{ __capo_cluster_call.pool }}"
