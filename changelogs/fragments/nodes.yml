---
minor_changes:
  - >-
    roles - all faults in ``kubeadm_config`` are named at once, before any write. It takes numbers and booleans as text,
    flags as ``--name=value``, and the format v1beta3.
  - roles - a control-plane flavor that kubeadm would refuse is refused in the plan.
  - >-
    roles - Kubernetes 1.36 and 1.37 are accepted, and ``kubernetes.allow_untested_version`` tries a newer one. An upgrade
    meets their needs on the way, and the status notes a release that has left support.
  - >-
    roles - ``capo_cluster_ssh_authorized_keys``, a pool's ``kubelet``, and ``proxy``, ``trusted_cas``, ``registries``,
    ``files`` and ``containerd`` in ``capo_cluster_kubernetes`` are new, and all change in place.
  - >-
    playbooks - ``capo.infra.patch`` upgrades the machines' packages, and drains and reboots those that need it, or all
    with ``capo_cluster_reboot``. It has an AWX template.
  - roles - the SSH config that a run writes has the run's key, and outlives a roll by another controller.
bugfixes:
  - >-
    roles - the routed pod network comes back by itself after a reconfigured link or a lost carrier. The next run of
    ``cluster`` or ``rolling_update`` gives standing nodes that service, and restarts no pod.
  - roles - an image's own containerd settings are kept, and its sysctl files no longer turn forwarding off.
  - roles - the cluster's own traffic never goes to a proxy that the image sets, and Helm needs no forwarding of a node's sshd.
  - roles - a roll that replaces the bastion waits for the new one before it drains a node.
  - roles - a roll to another ``ssh_public_key`` is refused if it would lock the controller out.
breaking_changes:
  - >-
    roles - ``kubeadm_config`` refuses unknown keys, ``localAPIEndpoint``, ``bootstrapTokens``, ``certificateKey``, and one
    machine's own name or address, which every node would get. Correct or delete what the message names.
  - >-
    roles - a node that gets Kubernetes 1.35 runs upstream's containerd if its own is older than 1.7. In a closed network,
    set ``kubernetes.containerd.download_url``, or keep the old one by naming it in ``kubernetes.containerd.version``.
  - >-
    roles - an upgrade to Kubernetes 1.34 first gives etcd the release 3.5.32. If you mirror the images, add
    ``etcd:3.5.32-0``.
