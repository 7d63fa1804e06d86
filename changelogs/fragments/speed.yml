---
release_summary: >-
  The collection now installs Kubernetes, hardened and with its add-ons, and sees every node work. It upgrades, patches,
  heals, scales, backs up and restores a cluster, and adopts those of other tools. Clusters of earlier releases stay as
  they are, and no server is outdated. Read the porting guide before the first run.
minor_changes:
  - roles - the machines are added to the inventory in one step, through the module ``add_hosts``.
  - rolling_update - all nodes download the new version while the first is upgraded, and kube-proxy rolls once.
  - roles - a list of nodes or pods is trimmed on the control plane, before it crosses the bastion.
bugfixes:
  - roles - a DaemonSet's rollout over many nodes no longer runs into ``node_timeout`` while it advances.
