---
bugfixes:
  - rolling_update playbook - with ``capo_cluster_kubeconfig`` and no ``after_create`` hook, it waits for the node of the new server.
    It waited for that of the deleted one until its timeout, and let a machine that it had just added pass without a node.
