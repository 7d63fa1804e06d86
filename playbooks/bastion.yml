---
- name: Build the bastion
  # A fleet has one inventory host for each cluster. All work happens on the controller.
  hosts: "{{ 'capo_fleet' if groups.get('capo_fleet') else 'localhost' }}"
  gather_facts: false
  vars:
    ansible_connection: local
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
  tasks:
    - name: Build the bastion
      ansible.builtin.import_role:
        name: capo.infra.capo_bastion
