---
major_changes:
  - roles - an omitted, blank or misspelt key no longer costs data or opens a source. The run keeps what stands, or is refused.
  - >-
    rolling_update - tries new settings before a node is drained, and puts the old kubelet or component back if the new one
    does not start.
  - >-
    restore - proves the archive before it stops anything, clears the alarms that it carries, and is undone if the new
    control plane does not serve.
minor_changes:
  - roles - take ``ignore_quorum``, ``discard_local_volumes``, ``trust_first_host_key`` and ``own_variables``.
  - roles - the kubelet waits for the disks that it needs. The next run sets that up on a standing control plane, and restarts nothing.
  - roles - an add-on whose source is out of reach no longer holds up a repair or a restore.
  - roles - a control plane boots its servers in turn, so that they get hosts of their own, and ``status`` names a shared one.
  - backup - keeps the earlier archive under a name with its time, and with ``force`` backs up an etcd that does not run.
  - machines - a data volume takes ``tag``, and a machine has ``host_key``.
  - os_capo_cluster - returns ``location``, as does the report.
  - kube_node - takes ``ignore_quorum`` and ``require_etcd``.
  - modules - the lease of a standing cluster needs no quota.
  - modules - variables, hooks, add-ons and backups have stated limits of size and nesting.
breaking_changes:
  - >-
    playbooks - an unknown variable that starts with ``capo_cluster_``, ``capo_bastion_``, ``capo_pool_``, ``capo_adopt_``
    or ``capo_convert_`` is refused. List those that are your own in ``capo_cluster_own_variables``.
  - >-
    roles, modules - ``force`` no longer lets a run break etcd's quorum. Give ``ignore_quorum`` for that.
  - >-
    roles, kube_node - a run stops if etcd cannot be asked. Where etcd runs in no pods, give a ``before_delete`` that deals
    with it, or give kube_node ``require_etcd: false``.
  - >-
    roles - with no kubeconfig, a roll needs both ``before_delete`` and ``after_create``, and a shrink needs ``before_delete``.
    Add the one that is missing.
  - >-
    roles, modules - a run is refused if it omits what a pool or a cluster was built with, such as ``user_data``, a hook or
    ``kubeadm_config``. Give it again, or write ``false`` or ``[]`` as the message says.
  - >-
    os_capo_cluster - an empty or omitted ``allowed_cidrs`` no longer opens the API or a balancer. Write ``0.0.0.0/0``.
  - >-
    os_capo_cluster - the rules of a key that ``security`` omits stay. To remove them, write ``rules: []``, ``ssh_cidrs: []``,
    ``cni: none`` or ``allow_all_in_cluster: false``.
  - >-
    machines - a data volume that leaves the list is no longer detached from a running server. Run ``rolling_update``.
  - >-
    roles, modules - an empty ``only_pools``, ``replace_machines``, ``members`` or ``parts`` selects nothing, and ``cluster``
    keeps to ``only_pools``. Leave them out to select all.
  - roles - a node that holds the data of a claim is not deleted. Move the data, or set ``discard_local_volumes``.
  - >-
    roles - no host key is trusted on first use. If a console no longer shows its machine's key, run ``cluster`` once on a
    controller that has worked on the cluster, or once with ``trust_first_host_key``.
  - machines - another project's community image is not found by its name. Give its id.
  - >-
    playbooks - a file that the collection did not write for this cluster is neither replaced nor deleted. Give the
    kubeconfig, the SSH config, the report and ``capo_convert_dest`` paths of their own.
  - backup - earlier archives at the same path pile up. Delete those that you no longer need.
  - playbooks - a fleet refuses ``-e capo_cluster_name``. Choose its clusters with ``--limit``.
removed_features:
  - os_capo_plan - the result ``work``. Use the roles, or walk ``stages``.
  - >-
    os_capo_lease - the option ``keep_alive`` and the result ``kept_alive``. Use the roles, which renew the lease by
    themselves, or call the module again within 45 seconds.
  - os_capo_instance - the option ``force``. Give ``ignore_quorum``.
  - arguments lookup - the term ``hooks``. The term ``plan`` has the same paths.
security_fixes:
  - convert - writes its file with mode 0600, since user data may hold secrets.
  - roles - a login in an add-on's ``helm.repo`` stays off Helm's command line.
  - roles - host keys are kept in the servers' metadata, so that a new controller, such as an AWX job, can check them.
bugfixes:
  - destroy - refuses a definition with ``protected``, also before a run has stored that.
  - rolling_update - refuses to change ``etcd.local.dataDir``, which started an empty cluster.
  - rolling_update - puts the last machine back into a balancer of an older OVN provider.
  - roles - ``timeout`` no longer cuts a drain short that ``node_timeout`` allows.
  - adopt - never merges two clusters of one name, and keeps device tags, the old tool's ``cloud-config`` and the user's own API address.
  - rolling_update - refuses to drop a flag or a mount that only an adopted static pod's file has.
