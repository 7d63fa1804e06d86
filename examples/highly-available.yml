---
# Twenty servers: a bastion, three control-plane machines behind a load balancer, and sixteen workers.
# Put in your own key, image, flavors, zones and external network.
capo_cluster_name: demo
capo_cluster_ssh_public_key: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIPWWe0grCP0vitYcFWX4W9Xdv3g48nP+bDDwGDJs8DjH example
capo_cluster_machine_defaults: {image: ubuntu-24.04, flavor: m1.medium}
capo_cluster_network:
  cidr: 10.6.0.0/24
  external_network: public
  dns_nameservers: [9.9.9.9]  # many clouds give a new subnet no resolver
capo_cluster_api: {load_balancer: true, floating_ip: true}
capo_cluster_security: {cni: calico}
capo_cluster_bastion: {flavor: m1.small, ssh_user: ubuntu}
capo_cluster_pools:
  - name: cp
    role: control_plane
    size: 3
    policy: anti-affinity
    availability_zones: [az1, az2, az3]
    template:
      root_volume: {size: 20}
      data_volumes: [{name: etcd, size: 10}]
  - name: worker
    role: worker
    size: 16
    policy: soft-anti-affinity
    availability_zones: [az1, az2, az3]
    template:
      root_volume: {size: 20}
