---
- name: Add the machines to the inventory
  ansible.builtin.add_host:
    groups: "{{ __capo_cluster_host.groups }}"
    name: "{{ __capo_cluster_host.name }}"
  module_defaults:
    ansible.builtin.add_host: "{{ __capo_cluster_host.vars }}"
  loop: "{{ __capo_cluster_hosts }}"
  loop_control:
    loop_var: __capo_cluster_host
    label: "{{ __capo_cluster_host.name }}"
  changed_when: false
