---
- name: Converge
  hosts: localhost
  gather_facts: false
  vars:
    capo_cluster_api: {floating_ip: false}
    capo_cluster_bastion: {ssh_user: ubuntu, allowed_cidrs: [192.0.2.0/24]}
  pre_tasks:
    - name: Build the cluster's network and security groups
      capo.infra.os_capo_cluster:
      module_defaults:
        capo.infra.os_capo_cluster: "{{ lookup('capo.infra.arguments', 'cluster') }}"
  roles:
    - capo.infra.capo_bastion
