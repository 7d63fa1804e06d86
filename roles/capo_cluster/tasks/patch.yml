---
- name: Patch the bastion and the pools
  ansible.builtin.import_tasks: main.yml
  vars:
    __capo_cluster_parts: [pools]
    __capo_cluster_patch: true
    __capo_cluster_playbook: patch
