---
major_changes:
  - >-
    roles - a new cluster has encrypted Secrets, an audit log, Pod Security, enforced NetworkPolicy, signed kubelets, room for
    the system, no metadata service for pods, and metrics-server.
  - >-
    roles - ``cloud_controller: {}`` installs OpenStack's cloud controller, Cinder CSI and a default StorageClass, with a
    restricted credential that the collection makes and deletes.
minor_changes:
  - roles - ``oidc`` and ``access`` give people logins and rights, and ``capo.infra.kubeconfig`` writes one. It has an AWX template.
  - rolling_update - ``capo_cluster_rotate`` replaces the authorities, the service accounts' key, the encryption key and the cloud's credential.
  - >-
    roles - add-ons take ``state``, ``purge`` and ``pod_security``, inline objects and kustomize folders, and charts take
    ``values_files``, ``username`` and ``password``.
  - verify - tries metrics, a claim, a load balancer and a NetworkPolicy, and holds the cluster against the CIS benchmark.
  - roles - a roll waits for a drained node's volumes to detach.
breaking_changes:
  - >-
    roles - a new cluster refuses privileged pods outside ``kube-system``. Give an add-on that needs them
    ``pod_security: privileged``, or set ``kubernetes.pod_security`` to ``privileged``.
  - >-
    roles - a new cluster needs the images of metrics-server and kube-network-policies. Add them to your ``image_repository``,
    or set ``metrics`` and ``network_policy`` to false. If its pods need the metadata service, set ``block_metadata`` to false.
  - >-
    rolling_update - the next run on all pools hardens a standing cluster, which drains and restarts its control plane. Take a new backup
    afterwards. The status has a finding until you set ``pod_security``, ``block_metadata``, ``reserve``, ``network_policy`` and ``metrics``.
  - rolling_update - a run on all pools applies the add-ons. Give ``capo_cluster_only_pools`` to leave them alone.
  - >-
    cluster - an object that leaves an add-on's manifests is deleted, but for claims, volumes, namespaces and CRDs. An add-on
    that leaves the list is a finding until you list it with ``state: absent``.
  - >-
    cluster - with ``cloud_controller``, Cinder CSI is installed unless you have your own. Set ``cloud_controller.storage`` to false
    to do without.
  - >-
    destroy - deletes the load balancers that the cloud controller made under the cluster's name, without ``purge_services``.
    To keep a Service's address, delete the Service first, with the cloud controller's annotation for that.
bugfixes:
  - roles - a chart whose upgrade failed is upgraded again when its earlier values come back, and one with no ``version`` keeps the one it has.
  - roles - an add-on's Job that changes is made anew, and an autoscaler keeps the replicas that it set.
  - roles - ``kubectl logs`` works with ``serverTLSBootstrap``.
  - >-
    roles - with ``network: none`` and neither ``security.cni`` nor rules of your own, the nodes admit each other's traffic.
  - destroy - a Service's load balancer that would keep the network from going is named before anything is deleted.
  - rolling_update - a bastion that keeps the run from the nodes is replaced first.
