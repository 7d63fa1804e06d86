---
ancestor: null
releases:
  0.1.0:
    changes:
      release_summary: >-
        The first release. It builds, scales, rolls and destroys the OpenStack side of Kubernetes clusters, and converts
        CAPO, Gardener and kOps files into cluster definitions.
    modules:
      - description: Drain, remove or wait for the Kubernetes nodes of OpenStack machines.
        name: kube_node
        namespace: ""
      - description: Manage a cluster's SSH bastion on OpenStack.
        name: os_bastion
        namespace: ""
      - description: Manage the network, security groups and API endpoint of a Kubernetes cluster on OpenStack.
        name: os_capo_cluster
        namespace: ""
      - description: Describe the clusters and machines in an OpenStack project.
        name: os_capo_info
        namespace: ""
      - description: Manage one OpenStack machine with its ports, volumes and floating IP.
        name: os_capo_instance
        namespace: ""
      - description: Hold or release a cluster's lease across tasks.
        name: os_capo_lease
        namespace: ""
      - description: Check a cluster definition and say what it would change.
        name: os_capo_plan
        namespace: ""
      - description: Manage a pool of OpenStack machines and their Nova server group.
        name: os_server_group
        namespace: ""
    plugins:
      filter:
        - description: List the Cinder volumes behind Kubernetes PersistentVolumes.
          name: cinder_volume_ids
          namespace: null
        - description: Turn a cluster into hosts for add_host.
          name: cluster_hosts
          namespace: null
        - description: Turn Cluster API manifests for OpenStack into a cluster definition.
          name: from_capo
          namespace: null
        - description: Turn Gardener machine classes into a cluster definition.
          name: from_gardener
          namespace: null
        - description: Turn a kOps cluster into a cluster definition.
          name: from_kops
          namespace: null
        - description: Read the id of a Nova server from a Kubernetes provider id.
          name: server_id
          namespace: null
        - description: Turn a CAPO, Gardener or kOps file into the text of a variables file.
          name: to_variables_file
          namespace: null
      inventory:
        - description: The machines of clusters that capo.infra built.
          name: cluster
          namespace: null
      lookup:
        - description: Module arguments from the capo_cluster variables.
          name: arguments
          namespace: null
    release_date: "2026-12-25"
