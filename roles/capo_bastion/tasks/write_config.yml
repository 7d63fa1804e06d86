---
# Not counted as changes: the file only mirrors the cloud, and an AWX job starts without it every time.
- name: Make the folder for the SSH config
  ansible.builtin.file:
    path: "{{ __capo_bastion_path | dirname }}"
    state: directory
    mode: "0700"
  changed_when: false
  when: __capo_bastion_path | dirname is not directory

- name: Write the SSH config to {{ capo_bastion_ssh_config_path }}
  ansible.builtin.copy:
    content: "{{ capo_result.ssh_config }}"
    dest: "{{ __capo_bastion_path }}"
    mode: "0600"
  changed_when: false
