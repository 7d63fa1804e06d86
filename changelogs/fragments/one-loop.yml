---
major_changes:
  - >-
    roles - ``cluster`` and ``rolling_update`` print the stages of their plan and then do just that. All that adds or
    repairs comes before all that removes, and no booted server is deleted that the plan did not name.
  - >-
    roles - a new machine is unproven until its ``after_create`` hook and, with a kubeconfig, its wait for Ready have
    passed. Unproven machines are replaced and removed first, and do not count towards etcd's quorum.
minor_changes:
  - os_capo_plan - returns ``stages``, ``stage_lines`` and ``gated``.
  - os_capo_lease - returns ``run_id``.
  - modules - a machine has ``proven``, and a pool has ``unproven``.
  - modules - the option ``stage`` ties a call to a plan, for the roles.
  - modules - the documentation shows each option's type, choices and suboptions.
  - modules - lists have limits, which are 500 pools, 5000 machines, 100 ports for a machine, and otherwise 5000 entries.
  - modules - planning takes time in proportion to the number of rules, pools and machines.
  - cluster_hosts filter - ``only_unknown`` leaves out the hosts that the inventory has, and ``by_name`` gives arguments for ``add_host``.
  - capo_cluster role - a control plane shrinks by one machine at a time.
  - os_capo_plan, os_server_group - refuse a renamed control-plane pool.
bugfixes:
  - cluster and rolling_update playbooks - a hook's delegated task runs on the host that it names, not on the controller.
  - roles - a ``cluster`` run no longer erases a failed health gate.
  - roles - a surge machine that a stopped roll left is drained before it goes, or kept if the pool has grown.
  - capo_cluster role - a second cluster in one play reaches the inventory. Kubespray's groups keep only the first.
  - modules - a write that the cloud accepts without effect fails the call.
  - modules - scheduler hints and new ports are checked before a replacement deletes the old server.
  - modules - a replacement is refused if an attached volume or port has lost its mark.
  - modules - a ``run_id`` that starts with ``planned-`` no longer skips the quota check.
  - os_server_group - ``members`` replaces an outdated machine also if a stopped roll made it.
  - os_capo_lease - a run that keeps losing the race for the lease waits for its whole ``timeout``.
