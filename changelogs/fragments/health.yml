---
major_changes:
  - >-
    roles - with ``capo_cluster_kubernetes``, a node passes its gate only once a pod on it resolves a name, and reaches a
    Service and another node. A run ends only when the control plane's components, kube-proxy and CoreDNS have rolled.
  - playbooks - ``verify`` tries pods, DNS, Services, the pod network, logs and exec on every node. AWX has a template for it.
minor_changes:
  - modules - a machine has ``health`` and ``health_reason``, and a pool counts its ``working`` machines.
  - os_capo_kubernetes - takes the actions ``components``, ``workloads`` and ``verify``. The first two run by default.
  - os_capo_plan - takes ``kubectl`` and ``kube_context``, and with ``kubeconfig`` reads the nodes before it takes one down.
  - os_capo_cluster - returns ``leftovers`` from a destroy.
  - status - reports the control plane's components, DNS, kube-proxy, add-ons, cordons, pressure, blocking taints, what it could not read, and a run that is at work.
  - rolling_update - ends by saying what it leaves for the playbook ``cluster``.
  - roles - CoreDNS is kept on two nodes. The first run on a standing cluster may move one of its pods.
  - roles - a wait says what it waits for, and a failure gives the kubelet's or the runtime's own reason.
breaking_changes:
  - >-
    rolling_update, os_server_group - machines that are off, not Ready, cordoned or under pressure count against
    ``max_unavailable``, and a roll with no room left is refused. Mend them, name them in ``replace_machines``, or raise
    ``max_unavailable``.
  - >-
    roles - a shrink removes sick machines before the highest. To choose for yourself, use ``remove_machines``.
  - >-
    roles - with ``capo_cluster_kubeconfig``, a roll or a shrink of running workers is refused if that cannot be read,
    also in check mode, and ``status`` reports it. Give the controller the kubeconfig and kubectl.
  - >-
    cluster - fails if an add-on's workloads do not become ready. Give such an add-on ``wait: false``.
  - >-
    roles - with ``cloud_controller``, no node passes its gate until a cloud controller has initialised it. The collection
    installs one, so list your own as an add-on if you want that one, and do not install it after the run.
  - >-
    roles - the gate starts a pod in ``kube-system``. If a network or admission policy of yours covers that namespace, let
    the label ``capo.infra/probe`` through.
  - >-
    roles - a new machine whose cloud-init failed, or whose ``mounts`` are not mounted, is not joined. Correct its user data.
bugfixes:
  - rolling_update - drained a pool's only Ready worker while a sick one stood beside it.
  - rolling_update - stripped the labels and taints of a pool that was marked absent, when it replaced a lone control plane.
  - os_capo_kubernetes - refuses a machine that the cluster does not have, where it used to succeed.
  - roles - a plan marks a server as destroying data only where its disk holds the only copy, and shows each line under the stage that does it.
