---
# The loop is over names, with one short template: Ansible copies each item many times, and compiles anew for each.
- name: Add the machines to the inventory
  ansible.builtin.add_host:
  module_defaults:
    ansible.builtin.add_host: "{{ __capo_cluster_hosts[__capo_cluster_host] }}"
  loop: "{{ __capo_cluster_hosts | list }}"
  loop_control:
    loop_var: __capo_cluster_host
  changed_when: false
