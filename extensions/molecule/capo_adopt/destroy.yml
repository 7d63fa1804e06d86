---
- name: Destroy
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Stop if no project was made
      ansible.builtin.meta: end_play
      when: project_file is not file

    - name: Give the cluster back
      ansible.builtin.import_role:
        name: capo.infra.capo_adopt
      vars:
        capo_adopt_undo: true

    - name: Take a census
      ansible.builtin.import_tasks: ../common/tasks/census.yml

    - name: Check that the servers still run, and that no mark is left
      ansible.builtin.assert:
        that:
          - held.servers | map(attribute='status') | unique | list == ['ACTIVE']
          - held | to_json is not search('capo[/:]')
