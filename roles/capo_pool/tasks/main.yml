---
- name: Keep the pool {{ capo_pool_name }}
  ansible.builtin.include_role:
    name: capo.infra.capo_cluster
    rolespec_validate: false
  vars:
    __capo_cluster_parts: [pools]
    __capo_cluster_only: ["{{ capo_pool_name }}"]
    __capo_cluster_replace: "{{ capo_pool_replace | bool }}"
    __capo_cluster_with_access: false
    __capo_cluster_with_hosts: false
    __capo_cluster_with_table: false
