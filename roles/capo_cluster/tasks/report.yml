---
- name: Set up access
  ansible.builtin.import_role:
    name: capo.infra.capo_bastion
    tasks_from: access
    rolespec_validate: false

- name: Add the machines to the inventory
  ansible.builtin.add_host:
    groups: "{{ __capo_cluster_host.groups }}"
    name: "{{ __capo_cluster_host.name }}"
  module_defaults:
    ansible.builtin.add_host: "{{ __capo_cluster_host.vars }}"
  loop: "{{ capo_result | capo.infra.cluster_hosts(ssh_user=capo_cluster_ssh_user or none) }}"
  loop_control:
    loop_var: __capo_cluster_host
    label: "{{ __capo_cluster_host.name }}"
  changed_when: false
  when: capo_cluster_add_hosts | bool and ansible_play_hosts_all | length == 1

- name: Show the cluster
  ansible.builtin.debug:
    msg: "{{ __capo_cluster_plan.table }}"
