---
- name: Keep the result
  ansible.builtin.import_tasks: result.yml

- name: Let later plays reach the machines
  capo.infra.add_hosts:
    cluster: "{{ ansible_facts.capo_seen.cluster | string }}"
    ssh_user: "{{ capo_cluster_ssh_user }}"
