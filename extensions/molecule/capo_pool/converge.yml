---
- name: Converge
  hosts: localhost
  gather_facts: false
  vars:
    capo_cluster_api: {floating_ip: false}
    capo_cluster_pools:
      - {name: worker, size: 2, policy: anti-affinity, availability_zones: [az1, az2]}
      - {name: other, size: 1}
  pre_tasks:
    - name: Build the cluster's network and security groups
      capo.infra.os_capo_cluster:
      module_defaults:
        capo.infra.os_capo_cluster: "{{ lookup('capo.infra.arguments', 'cluster') }}"
  roles:
    - role: capo.infra.capo_pool
      capo_pool_name: worker
