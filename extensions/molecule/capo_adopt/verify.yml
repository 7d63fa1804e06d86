---
- name: Verify
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Take a census
      ansible.builtin.import_tasks: ../common/tasks/census.yml

    - name: Check that each server has a mark, and that the definition has a machine for each node
      ansible.builtin.assert:
        that:
          - held.servers | map(attribute='metadata') | selectattr('capo:mark', 'undefined') | list == []
          - definition.capo_cluster_name == capo_cluster_name
          - definition.capo_cluster_pools | sum(attribute='size') == held.servers | rejectattr('name', 'search', 'bastion') | list | length
      vars:
        definition: "{{ lookup('ansible.builtin.file', scratch ~ '/adopted.yml') | from_yaml }}"
