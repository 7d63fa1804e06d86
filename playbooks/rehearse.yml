---
- name: Try a backup and an upgrade on a copy
  # A fleet has one inventory host for each cluster. All work happens on the controller.
  # A slice of a fleet may be empty, and then there is nothing to do.
  hosts: >-
    {{ 'capo_fleet' if groups.get('capo_fleet') or ('capo_fleet' in groups and not groups.all and capo_cluster_name is undefined)
       else 'localhost' }}
  gather_facts: false
  vars:
    ansible_connection: local
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
  tasks:
    - name: Try a backup and an upgrade on a copy
      ansible.builtin.import_role:
        name: capo.infra.capo_cluster
        rolespec_validate: false  # the plan checks every variable
        tasks_from: rehearse
