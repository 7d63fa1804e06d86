---
- name: Verify
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Take a census
      ansible.builtin.import_tasks: ../common/tasks/census.yml

    - name: Check that only the named pool was built, across its zones and in one server group
      ansible.builtin.assert:
        that:
          - held.servers | map(attribute='name') | sort == ['mol-worker-0', 'mol-worker-1']
          - held.servers | map(attribute='status') | unique | list == ['ACTIVE']
          - held.servers | map(attribute='OS-EXT-AZ:availability_zone') | sort == ['az1', 'az2']
          - held.server_groups | length == 1
          - held.server_groups[0].members | sort == held.servers | map(attribute='id') | sort
