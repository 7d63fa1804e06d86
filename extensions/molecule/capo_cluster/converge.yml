---
- name: Converge
  hosts: localhost
  gather_facts: false
  vars:
    capo_cluster_pools:
      - {name: cp, role: control_plane, size: 1}
  roles:
    - capo.infra.capo_cluster
