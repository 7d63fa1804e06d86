---
- name: Remove the SSH config
  ansible.builtin.file:
    path: "{{ capo_bastion_ssh_config_path | expanduser | realpath }}"
    state: absent
  changed_when: false
  when: capo_bastion_ssh_config_path | length > 0 and capo_bastion_ssh_config_path | expanduser | realpath is file
