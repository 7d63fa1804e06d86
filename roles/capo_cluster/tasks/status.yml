---
- name: Read the cluster
  capo.infra.os_capo_plan:
    on_problem: warn
    only_pools: []
    cloud_only: true
  module_defaults:
    capo.infra.os_capo_plan: "{{ lookup('capo.infra.arguments', 'plan') }}"
  register: __capo_cluster_plan

- name: Publish the result
  ansible.builtin.import_tasks: publish.yml

- name: Show the cluster
  ansible.builtin.debug:
    msg: "{{ __capo_cluster_plan.table }}"
