---
- name: Remove the old Node objects
  capo.infra.kube_node:
    machines: "{{ __capo_pool_leaving }}"
    state: absent
  module_defaults:
    capo.infra.kube_node: "{{ lookup('capo.infra.arguments', 'kube_node') }}"
  when: "'kubeconfig' in lookup('capo.infra.arguments', 'kube_node')"
