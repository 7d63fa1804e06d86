---
- name: Write the SSH config
  ansible.builtin.include_tasks: write_config.yml
  when:
    - not ansible_check_mode and capo_bastion_ssh_config_path | length > 0
    - capo_result.ssh_config != __capo_bastion_written
  vars:
    __capo_bastion_path: "{{ capo_bastion_ssh_config_path | expanduser | realpath }}"
    __capo_bastion_written: "{{ lookup('ansible.builtin.file', __capo_bastion_path, rstrip=false) if __capo_bastion_path is file else '' }}"

- name: Wait for SSH on the bastion
  ansible.builtin.wait_for:
    host: "{{ capo_result.bastion.floating_ip or capo_result.bastion.private_ip }}"
    port: 22
    search_regex: SSH-
    timeout: "{{ capo_bastion_ssh_timeout }}"
  when: capo_bastion_wait_for_ssh | bool and capo_result.bastion is not none and not ansible_check_mode
