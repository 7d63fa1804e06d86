---
- name: Keep the result
  ansible.builtin.import_tasks: result.yml

- name: Let later plays reach the machines
  capo.infra.add_hosts:
    hosts: "{{ ansible_facts.capo_seen.cluster | capo.infra.cluster_hosts(capo_cluster_ssh_user or none, by_name=true) }}"
