---
- name: Work on Kubernetes
  ansible.builtin.import_role:
    name: capo.infra.capo_kubernetes
    rolespec_validate: false
  vars:
    __capo_kubernetes_step: "{{ __capo_cluster_step }}"
