---
argument_specs:
  main:
    short_description: Take over a running cluster that another tool built
    description:
      - It also reads C(capo_cluster_connection), C(capo_cluster_ssh_user), C(capo_cluster_ssh_private_key_file) and
        C(capo_cluster_report_path). M(capo.infra.os_capo_adopt) checks all variables together.
    author: capo.infra contributors (@capo-infra)
    options:
      capo_cluster_name:
        description: The name that the cluster is to have.
        type: str
        required: true
      capo_adopt_dest:
        description: Where the definition is written. An existing file is never overwritten.
        type: str
      capo_adopt_pools:
        description: A list with the keys of O(capo.infra.os_capo_adopt#module:pools). If omitted, pools are proposed.
        type: raw
      capo_adopt_bastion:
        description: The name or id of the bastion's server.
        type: str
      capo_adopt_network:
        description: Whether the network, the router and the security groups are adopted too.
        type: raw
        default: false
      capo_adopt_undo:
        description: Whether to take the marks off again.
        type: raw
        default: false
