---
- name: Create
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Make a project in the sandbox
      ansible.builtin.command:
        argv: "{{ project_tool + ['create'] }}"
      register: made
      changed_when: true

    - name: Note it for the later steps
      ansible.builtin.copy:
        content: "{{ made.stdout }}"
        dest: "{{ project_file }}"
        mode: "0600"
