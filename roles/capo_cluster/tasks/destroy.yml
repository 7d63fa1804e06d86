---
- name: Destroy the cluster
  capo.infra.os_capo_cluster:
    state: absent
  module_defaults:
    capo.infra.os_capo_cluster: "{{ lookup('capo.infra.arguments', 'destroy') }}"
  register: __capo_cluster_destroyed

- name: Remove the SSH config
  ansible.builtin.import_role:
    name: capo.infra.capo_bastion
    tasks_from: forget
    rolespec_validate: false

- name: Keep the result for later jobs
  ansible.builtin.set_stats:
    data:
      capo_destroyed: "{{ {capo_cluster_name: {'kept_volumes': __capo_cluster_destroyed.kept_volumes}} }}"
    aggregate: true
  when: not ansible_check_mode

- name: Say what is left
  ansible.builtin.debug:
    msg: "{{ __capo_cluster_destroyed.summary }}"
