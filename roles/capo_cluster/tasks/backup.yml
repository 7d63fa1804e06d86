---
- name: Write the backup
  capo.infra.os_capo_kubernetes:
    actions: [backup]
    only_pools: []
  module_defaults:
    capo.infra.os_capo_kubernetes: "{{ lookup('capo.infra.arguments', 'kubernetes') }}"
  register: __capo_cluster_backup

- name: Keep the result for later jobs
  ansible.builtin.set_stats:
    data:
      capo_backups: "{{ {capo_cluster_name: __capo_cluster_backup.backup} }}"
    aggregate: true
  when: not ansible_check_mode

- name: Say where it is
  ansible.builtin.debug:
    msg: "{{ __capo_cluster_backup.backup.path }} holds the cluster's keys and all its Secrets. Encrypt it, and keep it elsewhere."
  when: not ansible_check_mode
