---
- name: Verify
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Take a census
      ansible.builtin.import_tasks: ../common/tasks/census.yml

    - name: Check that the bastion admits only the allowed range, at the address in the SSH config
      ansible.builtin.assert:
        that:
          - held.servers | map(attribute='name') | list == ['mol-bastion']
          - held.servers[0].status == 'ACTIVE'
          - held.floatingips | map(attribute='port_id') | list == [its_port.id]
          - held.floatingips[0].floating_ip_address in lookup('ansible.builtin.file', capo_bastion_ssh_config_path)
          - ingress | map(attribute='remote_ip_prefix') | list == ['192.0.2.0/24']
          - ingress | map(attribute='port_range_max') | list == [22]
      vars:
        its_port: "{{ held.ports | selectattr('device_id', 'eq', held.servers[0].id) | first }}"
        ingress: >-
          {{ held.security_groups | selectattr('id', 'in', its_port.security_groups)
             | map(attribute='security_group_rules') | flatten | selectattr('direction', 'eq', 'ingress') | list }}
