---
- name: Keep the bastion
  ansible.builtin.include_role:
    name: capo.infra.capo_cluster
    rolespec_validate: false
  vars:
    __capo_cluster_parts: [bastion]
    __capo_cluster_replace: "{{ capo_bastion_replace | bool }}"
    __capo_cluster_with_hosts: false
    __capo_cluster_playbook: bastion
