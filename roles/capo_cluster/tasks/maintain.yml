---
- name: Heal, scale, renew and back up
  ansible.builtin.import_tasks: main.yml
  vars:
    __capo_cluster_parts: [pools]
    __capo_cluster_maintain: true
    __capo_cluster_playbook: maintain
    __capo_cluster_with_hosts: false
    __capo_cluster_with_access: false
