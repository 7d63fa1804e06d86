---
- name: "{{ __capo_cluster_step.title }}"
  capo.infra.kube_node:
    machines: "{{ __capo_cluster_step.without_servers | default(__capo_cluster_machines) }}"
  module_defaults:
    capo.infra.kube_node: "{{ lookup('capo.infra.arguments', 'kube_node') | combine(__capo_cluster_step.arguments) }}"
  register: __capo_cluster_nodes
  # Such a step is a help, which a run can do without: its kubeconfig may not exist yet.
  failed_when: __capo_cluster_nodes is failed and not __capo_cluster_step.optional | default(false)
