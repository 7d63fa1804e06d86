---
- name: Read the cluster
  capo.infra.os_capo_plan:
    on_problem: warn
    only_pools: []
    cloud_only: true
  module_defaults:
    capo.infra.os_capo_plan: "{{ lookup('capo.infra.arguments', 'plan') }}"
  register: __capo_cluster_plan

- name: Report the cluster
  ansible.builtin.import_tasks: report.yml
  vars:
    __capo_cluster_with_access: false
    __capo_cluster_with_hosts: false
