---
major_changes:
  - >-
    roles - with ``capo_cluster_kubernetes``, ``cluster`` installs Kubernetes with kubeadm, and ends with Ready nodes and
    a kubeconfig. The new module ``os_capo_kubernetes`` and the role ``capo_kubernetes`` do that work.
minor_changes:
  - os_capo_plan - pools take ``labels`` and ``taints``, and the plan says what each node would get.
  - os_capo_cluster - takes and returns ``kubernetes``, and takes ``api.dns_name``.
  - cluster inventory - hosts of a cluster with Kubernetes have ``capo_node_name``, ``capo_pod_cidr``, ``capo_service_cidr`` and ``capo_kubeconfig``.
  - AWX - the surveys ask for a Kubernetes version, and the execution environment holds Helm.
