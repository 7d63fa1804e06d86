---
- name: Destroy
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Stop if no project was made
      ansible.builtin.meta: end_play
      when: project_file is not file

    - name: Destroy the cluster
      ansible.builtin.import_role:
        name: capo.infra.capo_cluster
        tasks_from: destroy

    - name: Take a census
      ansible.builtin.import_tasks: tasks/census.yml

    - name: Check that nothing is left
      ansible.builtin.assert:
        that:
          - held == {}
          - capo_bastion_ssh_config_path is not exists
