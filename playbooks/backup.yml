---
- name: Back the cluster up
  # A fleet has one inventory host for each cluster. All work happens on the controller.
  hosts: "{{ 'capo_fleet' if groups.get('capo_fleet') else 'localhost' }}"
  gather_facts: false
  vars:
    ansible_connection: local
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
  tasks:
    - name: Back the cluster up
      ansible.builtin.import_role:
        name: capo.infra.capo_cluster
        tasks_from: backup
