---
# A running Kubernetes: three control-plane nodes behind a load balancer, and two workers.
# Put in your own key, image, flavor and login name.
capo_cluster_name: demo
capo_cluster_ssh_public_key: "{{ lookup('ansible.builtin.file', '~/.ssh/id_ed25519.pub') }}"
capo_cluster_machine_defaults: {image: debian-12, flavor: m1.medium}
capo_cluster_network:
  cidr: 10.6.0.0/24
  dns_nameservers: [9.9.9.9]  # many clouds give a new subnet no resolver
capo_cluster_api: {load_balancer: true}
capo_cluster_bastion: {flavor: m1.small, ssh_user: debian}
capo_cluster_kubernetes:
  version: 1.36.4
  cloud_controller: {}  # volumes and load balancers, with a credential for your project
capo_cluster_pools:
  - {name: cp, role: control_plane, size: 3}
  - {name: worker, size: 2}
