---
- name: Adopt a running cluster
  hosts: localhost
  gather_facts: false
  vars:
    ansible_connection: local
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
  tasks:
    - name: Adopt the cluster
      ansible.builtin.import_role:
        name: capo.infra.capo_adopt
        rolespec_validate: false  # the module checks every variable
