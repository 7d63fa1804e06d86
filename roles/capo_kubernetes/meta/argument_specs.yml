---
argument_specs:
  main:
    short_description: Install Kubernetes on a cluster's machines
    description:
      - It reads the same C(capo_cluster_*) variables as the role capo.infra.capo_cluster, which calls it.
      - Alone, it joins the machines that stand, applies the add-ons and waits until the nodes are Ready.
    author: capo.infra contributors (@capo-infra)
    options:
      capo_cluster_name:
        description: The cluster's name. It is the cluster's identity within the project.
        type: str
        required: true
