---
- name: "{{ __capo_cluster_step.title }}"
  capo.infra.kube_node:
    machines: "{{ __capo_cluster_machines }}"
  module_defaults:
    capo.infra.kube_node: "{{ lookup('capo.infra.arguments', 'kube_node') | combine(__capo_cluster_step.arguments) }}"
