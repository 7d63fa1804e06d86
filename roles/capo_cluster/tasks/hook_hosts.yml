---
- name: Describe the machines as hosts
  ansible.builtin.set_fact:
    __capo_cluster_hosts: >-
      {{ ansible_facts.capo_seen.cluster | capo.infra.cluster_hosts(capo_cluster_ssh_user or none, only_unknown=true, by_name=true) }}

- name: Let the hook reach the machines
  ansible.builtin.import_tasks: add_hosts.yml
