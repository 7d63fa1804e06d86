---
requires_ansible: ">=2.18.0"
action_groups:
  openstack:
    - os_bastion
    - os_capo_adopt
    - os_capo_cluster
    - os_capo_info
    - os_capo_instance
    - os_capo_kubernetes
    - os_capo_lease
    - os_capo_plan
    - os_capo_rehearsal
    - os_server_group
