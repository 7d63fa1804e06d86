---
- name: Keep the bastion
  ansible.builtin.include_role:
    name: capo.infra.capo_cluster
    tasks_from: part
  vars:
    __capo_cluster_parts: [bastion]
    __capo_cluster_only: []
    __capo_cluster_replace: "{{ capo_bastion_replace | bool }}"

- name: Set up access
  ansible.builtin.import_tasks: access.yml

- name: Show the cluster
  ansible.builtin.debug:
    msg: "{{ __capo_cluster_plan.table }}"
