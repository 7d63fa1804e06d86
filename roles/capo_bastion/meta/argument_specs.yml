---
argument_specs:
  main:
    short_description: Keep a cluster's bastion, and write an SSH config
    description:
      - It reads the same C(capo_cluster_*) variables as the role capo.infra.capo_cluster.
    author: capo.infra contributors (@capo-infra)
    options:
      capo_cluster_name:
        description: The cluster's name. It is the cluster's identity within the project.
        type: str
        required: true
      capo_bastion_replace:
        description: Whether an outdated bastion is replaced.
        type: bool
        default: false
      capo_bastion_ssh_config_path:
        description: Where the SSH config is written. Empty, none is.
        type: str
        default: ~/.ssh/capo/{{ capo_cluster_name }}.conf
      capo_bastion_wait_for_ssh:
        description: Whether to wait until the bastion answers on port 22.
        type: bool
        default: false
      capo_bastion_ssh_timeout:
        description: Seconds to wait for that.
        type: int
        default: 300
