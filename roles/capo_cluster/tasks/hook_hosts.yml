---
- name: Let the hook reach the machines
  capo.infra.add_hosts:
    cluster: "{{ ansible_facts.capo_seen.cluster | string }}"
    ssh_user: "{{ capo_cluster_ssh_user }}"
    only_unknown: true
