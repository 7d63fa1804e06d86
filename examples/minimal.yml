---
# One control-plane machine, whose floating IP is the API's address, and two workers.
capo_cluster_name: small
capo_cluster_ssh_public_key: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIPWWe0grCP0vitYcFWX4W9Xdv3g48nP+bDDwGDJs8DjH example
capo_cluster_machine_defaults: {image: ubuntu-24.04, flavor: m1.small}
capo_cluster_network:
  cidr: 10.6.0.0/24
  dns_nameservers: [9.9.9.9]  # many clouds give a new subnet no resolver
capo_cluster_security: {cni: flannel}
capo_cluster_bastion: {ssh_user: ubuntu}
capo_cluster_pools:
  - {name: cp, role: control_plane, size: 1}
  - {name: worker, size: 2}
