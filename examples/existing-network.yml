---
# On a network of yours called `office`, which is never changed or deleted. The API is a reserved
# address for kube-vip, which the machines learn from their user data.
capo_cluster_name: inner
capo_cluster_ssh_public_key: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIPWWe0grCP0vitYcFWX4W9Xdv3g48nP+bDDwGDJs8DjH example
capo_cluster_machine_defaults:
  image: ubuntu-24.04
  flavor: m1.small
  user_data_placeholders: true
  user_data: |
    #cloud-config
    write_files:
      - path: /etc/cluster.env
        content: |
          NODE_NAME=@name@
          NODE_INDEX=@index@
          API_ADDRESS=@api_address@
capo_cluster_network: {network: office}
capo_cluster_api: {vip: true, floating_ip: false}
capo_cluster_security: {cni: cilium, ssh_cidrs: [10.0.0.0/8]}
capo_cluster_pools:
  - {name: cp, role: control_plane, size: 3}
  - {name: worker, size: 1}
