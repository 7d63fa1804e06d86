---
- name: Let the hook reach the machines
  capo.infra.add_hosts:
    hosts: >-
      {{ ansible_facts.capo_seen.cluster | capo.infra.cluster_hosts(capo_cluster_ssh_user or none, only_unknown=true, by_name=true) }}
