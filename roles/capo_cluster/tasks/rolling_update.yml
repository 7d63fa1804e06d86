---
- name: Roll the bastion and the pools
  ansible.builtin.import_tasks: main.yml
  vars:
    __capo_cluster_parts: [bastion, pools]
    __capo_cluster_replace: true
    __capo_cluster_playbook: rolling_update
