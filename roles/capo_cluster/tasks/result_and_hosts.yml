---
- name: Keep the result
  ansible.builtin.import_tasks: result.yml

- name: Let later plays reach the machines
  ansible.builtin.import_tasks: add_hosts.yml
