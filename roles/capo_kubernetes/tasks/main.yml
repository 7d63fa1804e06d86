---
- name: Set up Kubernetes
  capo.infra.os_capo_kubernetes:
  module_defaults:
    capo.infra.os_capo_kubernetes: "{{ lookup('capo.infra.arguments', 'kubernetes') }}"
