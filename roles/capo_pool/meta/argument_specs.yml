---
argument_specs:
  main:
    short_description: Keep one pool of a cluster
    description:
      - It reads the same C(capo_cluster_*) variables as the role capo.infra.capo_cluster.
    author: capo.infra contributors (@capo-infra)
    options:
      capo_cluster_name:
        description: The cluster's name. It is the cluster's identity within the project.
        type: str
        required: true
      capo_pool_name:
        description: The name of a pool in C(capo_cluster_pools).
        type: str
        required: true
      capo_pool_replace:
        description: Whether the pool's outdated machines are rolled.
        type: bool
        default: false
