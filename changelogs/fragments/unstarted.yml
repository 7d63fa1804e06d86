---
bugfixes:
  - rolling_update playbook - a control plane of one or two machines that never started can be replaced, as with corrected user data.
    It was refused for a quorum that did not exist.
  - roles - where ``capo_cluster_kubernetes`` is given for machines that stand, no server is deleted until the control plane has
    been seen to hold no other cluster. If SSH did not reach it, its nodes went undrained.
