---
# An inventory with one host for each cluster. Nothing connects to these hosts.
capo_fleet:
  vars:
    capo_cluster_name: "{{ inventory_hostname }}"
    capo_cluster_ssh_public_key: ""  # put yours here
    capo_cluster_machine_defaults: {image: ubuntu-24.04, flavor: m1.small}
    capo_cluster_security: {cni: calico}
    capo_cluster_pools:
      - {name: cp, role: control_plane, size: 1}
      - {name: worker, size: 1}
  hosts:
    blue:
      capo_cluster_network: {cidr: 10.7.0.0/24, dns_nameservers: [9.9.9.9]}
    green:
      capo_cluster_network: {cidr: 10.8.0.0/24, dns_nameservers: [9.9.9.9]}
      capo_cluster_worker_size: 2
