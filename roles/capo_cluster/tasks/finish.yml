---
- name: Wait for each part
  ansible.builtin.import_tasks: parts.yml
  vars:
    __capo_cluster_phase: Finish
    __capo_cluster_wait: true

- name: Read the finished cluster
  ansible.builtin.import_tasks: plan.yml
