---
- name: Keep the pool {{ capo_pool_name }}
  ansible.builtin.include_role:
    name: capo.infra.capo_cluster
    tasks_from: part
  vars:
    __capo_cluster_parts: [pools]
    __capo_cluster_only: ["{{ capo_pool_name }}"]
    __capo_cluster_replace: "{{ capo_pool_replace | bool }}"
