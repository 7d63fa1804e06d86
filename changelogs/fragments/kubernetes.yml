---
major_changes:
  - >-
    roles - with ``capo_cluster_kubernetes``, ``cluster`` installs Kubernetes with kubeadm, and ends with Ready nodes and
    a kubeconfig. The new module ``os_capo_kubernetes`` and the role ``capo_kubernetes`` do that work.
  - >-
    rolling_update - replaces control-plane machines without losing etcd's quorum, upgrades Kubernetes, rolls out changes
    to ``kubeadm_config``, and renews certificates.
  - playbooks - ``backup`` writes a cluster's control plane to one archive, and ``restore`` brings it back.
minor_changes:
  - roles - with a kubeconfig, a control-plane machine of a kubeadm cluster leaves etcd before its server is deleted.
  - kube_node - takes the states ``etcd_removable`` and ``etcd_removed``.
  - os_capo_plan - pools take ``labels`` and ``taints``, and the plan says what each node would get.
  - os_capo_cluster - takes and returns ``kubernetes``, and takes ``api.dns_name``.
  - cluster inventory - hosts of a cluster with Kubernetes have ``capo_node_name``, ``capo_pod_cidr``, ``capo_service_cidr`` and ``capo_kubeconfig``.
  - AWX - the surveys ask for a Kubernetes version, and the execution environment holds Helm.
