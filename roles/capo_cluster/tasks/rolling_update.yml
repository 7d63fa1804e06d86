---
- name: Roll the bastion and the pools
  ansible.builtin.import_tasks: part.yml
  vars:
    __capo_cluster_parts: [bastion, pools]
    __capo_cluster_replace: true

- name: Report the cluster
  ansible.builtin.import_tasks: report.yml
