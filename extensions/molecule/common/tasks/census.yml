---
- name: Ask the cloud what the project holds
  ansible.builtin.command:
    argv: "{{ project_tool + ['census', project.name] }}"
  register: census
  changed_when: false

- name: Read the answer
  ansible.builtin.set_fact:
    held: "{{ census.stdout | from_json }}"
