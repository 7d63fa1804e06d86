---
- name: Verify
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Take a census
      ansible.builtin.import_tasks: ../common/tasks/census.yml

    - name: Check that one machine runs on a routed network and holds the API's address
      ansible.builtin.assert:
        that:
          - held.servers | map(attribute='name') | list == ['mol-cp-0']
          - held.servers[0].status == 'ACTIVE'
          - held.subnets | map(attribute='cidr') | list == ['10.6.0.0/24']
          - held.routers[0].external_gateway_info is mapping
          - held.floatingips | map(attribute='port_id') | list == [its_port.id]
          - its_port.security_groups | length > 0
          - its_port.security_groups is subset(held.security_groups | map(attribute='id') | list)
      vars:
        its_port: "{{ held.ports | selectattr('device_id', 'eq', held.servers[0].id) | first }}"
