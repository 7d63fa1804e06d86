---
# What the clusters made by survey share. It becomes the variables of the inventory "capo clusters".
# The surveys give the name, image, flavor and sizes. A pool with no size keeps the one that it has.
capo_cluster_ssh_public_key: ""  # put yours here
capo_cluster_network: {cidr: 10.6.0.0/24, dns_nameservers: [9.9.9.9]}
capo_cluster_api: {load_balancer: true}
capo_cluster_security: {cni: calico}
capo_cluster_bastion: {ssh_user: ubuntu}
capo_cluster_pools:
  - {name: cp, role: control_plane}
  - {name: worker}
