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
# Without these, ansible-core 2.18 gives no module_defaults to a task whose action is a template, as the role's is.
plugin_routing:
  modules:
    kube_node: {action_plugin: ansible.builtin.normal}
    os_bastion: {action_plugin: capo.infra.os_bastion}
    os_capo_cluster: {action_plugin: capo.infra.os_capo_cluster}
    os_capo_kubernetes: {action_plugin: capo.infra.os_capo_kubernetes}
    os_capo_lease: {action_plugin: capo.infra.os_capo_lease}
    os_capo_plan: {action_plugin: capo.infra.os_capo_plan}
    os_server_group: {action_plugin: capo.infra.os_server_group}
