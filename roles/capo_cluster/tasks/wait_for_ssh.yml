---
- name: Wait for SSH on the bastion
  ansible.builtin.wait_for:
    host: "{{ __capo_cluster_bastion.floating_ip or __capo_cluster_bastion.private_ip }}"
    port: 22
    search_regex: SSH-
    timeout: "{{ capo_bastion_ssh_timeout | default(300) }}"
  when: __capo_cluster_bastion is not none
  vars:
    __capo_cluster_bastion: "{{ __capo_cluster_seen.bastion }}"
