---
- name: Read the cluster
  ansible.builtin.import_tasks: ../plan.yml
  vars:
    __capo_cluster_in_mid_run: true
