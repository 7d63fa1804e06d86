---
- name: Make what is missing, and start the control plane from the backup
  ansible.builtin.import_tasks: main.yml
  vars:
    __capo_cluster_restore: true
    __capo_cluster_playbook: restore
