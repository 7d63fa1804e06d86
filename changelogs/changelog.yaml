---
ancestor: null
releases:
  0.1.0:
    changes:
      release_summary: The first release. It builds, scales, rolls and destroys the
        OpenStack side of Kubernetes clusters, and converts CAPO, Gardener and kOps
        files into cluster definitions.
    modules:
      - description: Drain, remove or wait for the Kubernetes nodes of OpenStack machines.
        name: kube_node
        namespace: ''
      - description: Manage a cluster's SSH bastion on OpenStack.
        name: os_bastion
        namespace: ''
      - description: Manage the network, security groups and API endpoint of a Kubernetes
          cluster on OpenStack.
        name: os_capo_cluster
        namespace: ''
      - description: Describe the clusters and machines in an OpenStack project.
        name: os_capo_info
        namespace: ''
      - description: Manage one OpenStack machine with its ports, volumes and floating
          IP.
        name: os_capo_instance
        namespace: ''
      - description: Hold or release a cluster's lease across tasks.
        name: os_capo_lease
        namespace: ''
      - description: Check a cluster definition and say what it would change.
        name: os_capo_plan
        namespace: ''
      - description: Manage a pool of OpenStack machines and their Nova server group.
        name: os_server_group
        namespace: ''
    plugins:
      filter:
        - description: List the Cinder volumes behind Kubernetes PersistentVolumes.
          name: cinder_volume_ids
          namespace: null
        - description: Turn a cluster into hosts for add_host.
          name: cluster_hosts
          namespace: null
        - description: Turn Cluster API manifests for OpenStack into a cluster definition.
          name: from_capo
          namespace: null
        - description: Turn Gardener machine classes into a cluster definition.
          name: from_gardener
          namespace: null
        - description: Turn a kOps cluster into a cluster definition.
          name: from_kops
          namespace: null
        - description: Read the id of a Nova server from a Kubernetes provider id.
          name: server_id
          namespace: null
        - description: Turn a CAPO, Gardener or kOps file into the text of a variables
            file.
          name: to_variables_file
          namespace: null
      inventory:
        - description: The machines of clusters that capo.infra built.
          name: cluster
          namespace: null
      lookup:
        - description: Module arguments from the capo_cluster variables.
          name: arguments
          namespace: null
    release_date: '2026-12-25'
  0.2.0:
    changes:
      breaking_changes:
        - backup - earlier archives at the same path pile up. Delete those that you
          no longer need.
        - 'cluster - an object that leaves an add-on''s manifests is deleted, but
          for claims, volumes, namespaces and CRDs. An add-on that leaves the list
          is a finding until you list it with ``state: absent``.'
        - 'cluster - fails if an add-on''s workloads do not become ready. Give such
          an add-on ``wait: false``.'
        - cluster - with ``cloud_controller``, Cinder CSI is installed unless you
          have your own. Set ``cloud_controller.storage`` to false to do without.
        - destroy - deletes the load balancers that the cloud controller made under
          the cluster's name, without ``purge_services``. To keep a Service's address,
          delete the Service first, with the cloud controller's annotation for that.
        - machines - a data volume that leaves the list is no longer detached from
          a running server. Run ``rolling_update``.
        - machines - another project's community image is not found by its name. Give
          its id.
        - modules - a run is refused if a volume or port is attached under the name
          that ours would have, but lacks our mark. A blank one would take its place.
          Put the mark back as the message says, or detach it.
        - os_capo_cluster - an empty or omitted ``allowed_cidrs`` no longer opens
          the API or a balancer. Write ``0.0.0.0/0``.
        - 'os_capo_cluster - the rules of a key that ``security`` omits stay. To remove
          them, write ``rules: []``, ``ssh_cidrs: []``, ``cni: none`` or ``allow_all_in_cluster:
          false``.'
        - playbooks - a file that the collection did not write for this cluster is
          neither replaced nor deleted. Give the kubeconfig, the SSH config, the report
          and ``capo_convert_dest`` paths of their own.
        - playbooks - a fleet refuses ``-e capo_cluster_name``. Choose its clusters
          with ``--limit``.
        - playbooks - an unknown variable that starts with ``capo_cluster_``, ``capo_bastion_``,
          ``capo_pool_``, ``capo_adopt_`` or ``capo_convert_`` is refused. List those
          that are your own in ``capo_cluster_own_variables``.
        - roles - ``kubeadm_config`` refuses unknown keys, ``localAPIEndpoint``, ``bootstrapTokens``,
          ``certificateKey``, and one machine's own name or address, which every node
          would get. Correct or delete what the message names.
        - roles - a new cluster needs the images of metrics-server and kube-network-policies.
          Add them to your ``image_repository``, or set ``metrics`` and ``network_policy``
          to false. If its pods need the metadata service, set ``block_metadata``
          to false.
        - 'roles - a new cluster refuses privileged pods outside ``kube-system``.
          Give an add-on that needs them ``pod_security: privileged``, or set ``kubernetes.pod_security``
          to ``privileged``.'
        - roles - a new machine whose cloud-init failed, or whose ``mounts`` are not
          mounted, is not joined. Correct its user data.
        - roles - a node that gets Kubernetes 1.35 runs upstream's containerd if its
          own is older than 1.7. In a closed network, set ``kubernetes.containerd.download_url``,
          or keep the old one by naming it in ``kubernetes.containerd.version``.
        - roles - a node that holds the data of a claim is not deleted. Move the data,
          or set ``discard_local_volumes``.
        - roles - a shrink removes sick machines before the highest. To choose for
          yourself, use ``remove_machines``.
        - roles - an upgrade to Kubernetes 1.34 first gives etcd the release 3.5.32.
          If you mirror the images, add ``etcd:3.5.32-0``.
        - roles - no host key is trusted on first use. If a console no longer shows
          its machine's key, run ``cluster`` once on a controller that has worked
          on the cluster, or once with ``trust_first_host_key``.
        - roles - the gate starts a pod in ``kube-system``. If a network or admission
          policy of yours covers that namespace, let the label ``capo.infra/probe``
          through.
        - roles - with ``capo_cluster_kubeconfig``, a roll or a shrink of running
          workers is refused if that cannot be read, also in check mode, and ``status``
          reports it. Give the controller the kubeconfig and kubectl.
        - roles - with ``cloud_controller``, no node passes its gate until a cloud
          controller has initialised it. The collection installs one, so list your
          own as an add-on if you want that one, and do not install it after the run.
        - roles - with no kubeconfig, a roll needs both ``before_delete`` and ``after_create``,
          and a shrink needs ``before_delete``. Add the one that is missing.
        - 'roles, kube_node - a run stops if etcd cannot be asked. Where etcd runs
          in no pods, give a ``before_delete`` that deals with it, or give kube_node
          ``require_etcd: false``.'
        - roles, modules - ``force`` no longer lets a run break etcd's quorum. Give
          ``ignore_quorum`` for that.
        - roles, modules - a run is refused if it omits what a pool or a cluster was
          built with, such as ``user_data``, a hook or ``kubeadm_config``. Give it
          again, or write ``false`` or ``[]`` as the message says.
        - roles, modules - an empty ``only_pools``, ``replace_machines``, ``members``
          or ``parts`` selects nothing, and ``cluster`` keeps to ``only_pools``. Leave
          them out to select all.
        - rolling_update - a run on all pools applies the add-ons. Give ``capo_cluster_only_pools``
          to leave them alone.
        - rolling_update - the next run on all pools hardens a standing cluster, which
          drains and restarts its control plane. Take a new backup afterwards. The
          status has a finding until you set ``pod_security``, ``block_metadata``,
          ``reserve``, ``network_policy`` and ``metrics``.
        - rolling_update, os_server_group - machines that are off, not Ready, cordoned
          or under pressure count against ``max_unavailable``, and a roll with no
          room left is refused. Mend them, name them in ``replace_machines``, or raise
          ``max_unavailable``.
      bugfixes:
        - A control-plane node whose Node object was deleted gets its role label back.
        - A new control-plane node has its taints as it registers. Before, ordinary
          pods could be placed there in the seconds until kubeadm set them, and stayed.
          Look for such pods with ``kubectl get pods -A -o wide``, and delete them.
        - adopt - never merges two clusters of one name, and keeps device tags, the
          old tool's ``cloud-config`` and the user's own API address.
        - capo_cluster role - a second cluster in one play reaches the inventory.
          Kubespray's groups keep only the first.
        - cluster and rolling_update playbooks - a hook's delegated task runs on the
          host that it names, not on the controller.
        - convert - a value that the cluster role would refuse is refused with its
          line and path, or left out with a warning.
        - convert - placeholders, repeats and malformed fields in objects that are
          not converted no longer cause a refusal.
        - convert - references to the network, subnet, router and security groups
          of the old cluster lead to the new cluster's.
        - destroy - a Service's load balancer that would keep the network from going
          is named before anything is deleted.
        - destroy - refuses a definition with ``protected``, also before a run has
          stored that.
        - from_capo - ``controlPlaneAvailabilityZones`` holds even with ``controlPlaneOmitAvailabilityZone``,
          as in CAPO.
        - from_capo - a bastion's user data that is gzip in base64 is unpacked.
        - from_capo - the easystack fork's ``disableFloatingIP`` takes the floating
          IP from the bastion, and not from the API.
        - from_kops - ``loadbalancer.provider`` no longer sets the API's provider,
          since kOps uses it only for Services.
        - from_kops - a root volume no longer gets the default sizes and the type
          that kOps uses only on other clouds.
        - from_kops - of several existing subnets one is kept, and subnets that kOps
          made in an existing network are not used.
        - machines - a list of references may be text with commas, and a fault in
          ``machine_defaults`` is told once.
        - machines - a server that was resized or rebuilt by hand shows as drift.
        - machines - address pairs on another project's network, and the quota of
          the default volume type, are checked first.
        - machines - multiattach volumes can be attached, and a failed delete or detach
          is reported at once.
        - modules - a ``run_id`` that starts with ``planned-`` no longer skips the
          quota check.
        - modules - a replacement keeps a data volume that Nova was told to delete
          with its server.
        - modules - a write that the cloud accepts without effect fails the call.
        - modules - scheduler hints and new ports are checked before a replacement
          deletes the old server.
        - modules - wait for a load balancer or a data volume that the cloud is still
          deleting, and then make it anew. The run used to fail.
        - os_capo_cluster - a balancer that Octavia rejects leaves no port, and one
          in ERROR stops only the runs that change it.
        - os_capo_cluster - a destroy removes routes through the cluster's subnet,
          and needs Octavia only where there is a balancer.
        - os_capo_cluster - a lone control-plane machine on another network keeps
          the API's floating IP.
        - os_capo_cluster - where the API is on a VIP, the control plane's security
          group admits VRRP from its own machines. Without that, each keepalived took
          the address. The next run adds the rule to an existing cluster.
        - os_capo_cluster - works where Octavia's default provider is OVN, also with
          ``api.allowed_cidrs``.
        - os_capo_kubernetes - refuses a machine that the cluster does not have, where
          it used to succeed.
        - os_capo_lease - a run that keeps losing the race for the lease waits for
          its whole ``timeout``.
        - os_server_group - ``members`` replaces an outdated machine also if a stopped
          roll made it.
        - playbooks - a slice of a fleet that has no host succeeds.
        - roles - ``kubectl logs`` works with ``serverTLSBootstrap``.
        - roles - ``timeout`` no longer cuts a drain short that ``node_timeout`` allows.
        - roles - a DaemonSet's rollout over many nodes no longer runs into ``node_timeout``
          while it advances.
        - roles - a ``cluster`` run no longer erases a failed health gate.
        - roles - a chart whose upgrade failed is upgraded again when its earlier
          values come back, and one with no ``version`` keeps the one it has.
        - roles - a plan marks a server as destroying data only where its disk holds
          the only copy, and shows each line under the stage that does it.
        - roles - a roll that replaces the bastion waits for the new one before it
          drains a node.
        - roles - a roll to another ``ssh_public_key`` is refused if it would lock
          the controller out.
        - roles - a surge machine that a stopped roll left is drained before it goes,
          or kept if the pool has grown.
        - roles - an add-on's Job that changes is made anew, and an autoscaler keeps
          the replicas that it set.
        - roles - an image's own containerd settings are kept, and its sysctl files
          no longer turn forwarding off.
        - roles - on ansible-core 2.18, a run with work to do failed with ``name is
          required``.
        - roles - the cluster's own traffic never goes to a proxy that the image sets,
          and Helm needs no forwarding of a node's sshd.
        - roles - the routed pod network comes back by itself after a reconfigured
          link or a lost carrier. The next run of ``cluster`` or ``rolling_update``
          gives standing nodes that service, and restarts no pod.
        - roles - where ``capo_cluster_kubernetes`` is given for machines that stand,
          no server is deleted until the control plane has been seen to hold no other
          cluster. If SSH did not reach it, its nodes went undrained.
        - 'roles - with ``network: none`` and neither ``security.cni`` nor rules of
          your own, the nodes admit each other''s traffic.'
        - rolling_update - a bastion that keeps the run from the nodes is replaced
          first.
        - rolling_update - a control plane of one or two machines that never started
          can be replaced, as with corrected user data. It was refused for a quorum
          that did not exist.
        - rolling_update - drained a pool's only Ready worker while a sick one stood
          beside it.
        - rolling_update - puts the last machine back into a balancer of an older
          OVN provider.
        - rolling_update - refuses to change ``etcd.local.dataDir``, which started
          an empty cluster.
        - rolling_update - refuses to drop a flag or a mount that only an adopted
          static pod's file has.
        - rolling_update - stripped the labels and taints of a pool that was marked
          absent, when it replaced a lone control plane.
        - rolling_update - with ``capo_cluster_kubeconfig`` and no ``after_create``
          hook, it waits for the node of the new server. It waited for that of the
          deleted one until its timeout, and let a machine that it had just added
          pass without a node.
        - rolling_update - with kube-proxy in the mode ``nftables``, an upgrade could
          leave a node whose pods did not reach the API. kube-proxy now rolls after
          the last restart of an API server.
      major_changes:
        - adopt - the playbook ``adopt``, the role ``capo_adopt`` and the module ``os_capo_adopt``
          take over a running cluster from CAPO, kOps or Terraform, and can give it
          back.
        - playbooks - ``backup`` writes a cluster's control plane to one archive,
          and ``restore`` brings it back.
        - playbooks - ``maintain`` heals machines, scales pools that have ``autoscale``,
          renews certificates, defragments etcd and backs up, in one pass that is
          made to run from a timer. It can write metrics for Prometheus.
        - playbooks - ``rehearse`` tries a backup and an upgrade on a throwaway copy,
          through the module ``os_capo_rehearsal``.
        - playbooks - ``verify`` tries pods, DNS, Services, the pod network, logs
          and exec on every node. AWX has a template for it.
        - restore - proves the archive before it stops anything, clears the alarms
          that it carries, and is undone if the new control plane does not serve.
        - roles - ``--check --diff`` shows each resource with its old and new values
          under its stage, with a total. Runs print plain tables, and end with what
          changed and what to do next.
        - roles - ``capo_cluster_backups`` keeps backups in S3, Swift or a folder,
          encrypted with age, read back and thinned. ``rolling_update`` then takes
          one before an upgrade or a rotation, and ``status`` names one that is overdue.
        - roles - ``capo_cluster_load_balancers`` puts load balancers in front of
          pools. Their members follow scaling and rolls.
        - 'roles - ``cloud_controller: {}`` installs OpenStack''s cloud controller,
          Cinder CSI and a default StorageClass, with a restricted credential that
          the collection makes and deletes.'
        - roles - ``cluster`` and ``rolling_update`` print the stages of their plan
          and then do just that. All that adds or repairs comes before all that removes,
          and no booted server is deleted that the plan did not name.
        - roles - a new cluster has encrypted Secrets, an audit log, Pod Security,
          enforced NetworkPolicy, signed kubelets, room for the system, no metadata
          service for pods, and metrics-server.
        - roles - a new machine is unproven until its ``after_create`` hook and, with
          a kubeconfig, its wait for Ready have passed. Unproven machines are replaced
          and removed first, and do not count towards etcd's quorum.
        - roles - an omitted, blank or misspelt key no longer costs data or opens
          a source. The run keeps what stands, or is refused.
        - roles - with ``capo_cluster_kubernetes``, ``cluster`` installs Kubernetes
          with kubeadm, and ends with Ready nodes and a kubeconfig. The new module
          ``os_capo_kubernetes`` and the role ``capo_kubernetes`` do that work.
        - roles - with ``capo_cluster_kubernetes``, a node passes its gate only once
          a pod on it resolves a name, and reaches a Service and another node. A run
          ends only when the control plane's components, kube-proxy and CoreDNS have
          rolled.
        - rolling_update - replaces control-plane machines without losing etcd's quorum,
          upgrades Kubernetes, rolls out changes to ``kubeadm_config``, and renews
          certificates.
        - rolling_update - tries new settings before a node is drained, and puts the
          old kubelet or component back if the new one does not start.
      minor_changes:
        - AWX - ``awx/machines.capo.yml`` is an inventory source.
        - AWX - the surveys ask for a Kubernetes version, and the execution environment
          holds Helm.
        - awx - has the templates ``capo adopt`` and ``capo bastion``.
        - awx - has the templates ``capo maintain``, with a schedule, and ``capo rehearse``.
          The execution environment has rclone and age.
        - backup - keeps the earlier archive under a name with its time, and with
          ``force`` backs up an etcd that does not run.
        - backup - no longer needs room for a second copy of the snapshot on the controller.
        - capo_cluster role - a control plane shrinks by one machine at a time.
        - cluster inventory - hosts of a cluster with Kubernetes have ``capo_node_name``,
          ``capo_pod_cidr``, ``capo_service_cidr`` and ``capo_kubeconfig``.
        - cluster_hosts filter - ``only_unknown`` leaves out the hosts that the inventory
          has, and ``by_name`` gives arguments for ``add_host``.
        - convert - for a ClusterClass or a Shoot, the error gives the command that
          exports the right objects. The export of a cluster with a topology converts
          as it is.
        - destroy - for a name that does not exist, it lists those that do.
        - destroy - notes on a cluster with Kubernetes that it has begun, and clears
          what a killed rehearsal has left.
        - docs - each job has a page of its own, and one page says what is protected
          against whom. The option reference is no longer shipped as files. ``ansible-doc``
          prints it, and ``make docs`` builds it with the manual into a site.
        - from_capo - a KubeadmControlPlane also gives ``capo_cluster_kubernetes``.
          That needs SSH, so a bastion is added where the file has none. Warnings
          name what else is lacking. Remove the variable to build only the machines.
        - from_capo - a control plane of any provider that names a machine template
          becomes a pool.
        - kube_node - takes ``ignore_quorum`` and ``require_etcd``.
        - kube_node - takes the states ``etcd_removable`` and ``etcd_removed``.
        - machines - ``user_data`` may be binary, and text that is too long for Nova
          is compressed.
        - machines - a data volume takes ``tag``, and a machine has ``host_key``.
        - machines - an image's name also finds hidden images, and an ambiguous name
          lists what differs.
        - modules - a machine has ``adopted``, and ``slot``, the name that its replacement
          gets.
        - modules - a machine has ``health`` and ``health_reason``, and a pool counts
          its ``working`` machines.
        - modules - a machine has ``proven``, and a pool has ``unproven``.
        - modules - lists have limits, which are 500 pools, 5000 machines, 100 ports
          for a machine, and otherwise 5000 entries.
        - modules - planning takes time in proportion to the number of rules, pools
          and machines.
        - modules - the documentation shows each option's type, choices and suboptions.
        - modules - the lease of a standing cluster needs no quota.
        - modules - the option ``stage`` ties a call to a plan, for the roles.
        - modules - variables, hooks, add-ons and backups have stated limits of size
          and nesting.
        - modules - warn of an API address that changes, a bastion with no key, and
          ``purge_volumes`` in a replacement.
        - modules, cluster inventory - a machine has ``image`` and ``image_id``.
        - os_capo_cluster - ``purge_services`` lets a destroy delete the load balancers
          of the cluster's Services.
        - os_capo_cluster - returns ``leftovers`` from a destroy.
        - os_capo_cluster - returns ``location``, as does the report.
        - os_capo_cluster - takes ``api.flavor`` and ``api.availability_zone``, and
          returns ``load_balancers``.
        - os_capo_cluster - takes and returns ``kubernetes``, and takes ``api.dns_name``.
        - os_capo_info - returns ``faults``, the failures that the cloud shows, and
          ``status`` prints them.
        - os_capo_kubernetes - takes the actions ``components``, ``workloads`` and
          ``verify``. The first two run by default.
        - os_capo_kubernetes - takes the actions ``store``, ``defragment``, ``reboot``,
          ``fence``, ``release`` and ``note``.
        - os_capo_lease - returns ``run_id``.
        - os_capo_plan - pools take ``labels`` and ``taints``, and the plan says what
          each node would get.
        - os_capo_plan - returns ``changes``, ``findings`` and ``exists``.
        - os_capo_plan - returns ``stages``, ``stage_lines`` and ``gated``.
        - os_capo_plan - takes ``kubectl`` and ``kube_context``, and with ``kubeconfig``
          reads the nodes before it takes one down.
        - os_capo_plan, os_server_group - refuse a renamed control-plane pool.
        - playbooks - ``capo.infra.patch`` upgrades the machines' packages, and drains
          and reboots those that need it, or all with ``capo_cluster_reboot``. It
          has an AWX template.
        - roles - CoreDNS is kept on two nodes. The first run on a standing cluster
          may move one of its pods.
        - roles - Kubernetes 1.36 and 1.37 are accepted, and ``kubernetes.allow_untested_version``
          tries a newer one. An upgrade meets their needs on the way, and the status
          notes a release that has left support.
        - roles - ``capo_cluster_ssh_authorized_keys``, a pool's ``kubelet``, and
          ``proxy``, ``trusted_cas``, ``registries``, ``files`` and ``containerd``
          in ``capo_cluster_kubernetes`` are new, and all change in place.
        - roles - ``oidc`` and ``access`` give people logins and rights, and ``capo.infra.kubeconfig``
          writes one. It has an AWX template.
        - roles - ``report_path`` writes a playbook's plan and result as JSON.
        - roles - a control plane boots its servers in turn, so that they get hosts
          of their own, and ``status`` names a shared one.
        - roles - a control-plane flavor that kubeadm would refuse is refused in the
          plan.
        - roles - a list of nodes or pods is trimmed on the control plane, before
          it crosses the bastion.
        - roles - a roll waits for a drained node's volumes to detach.
        - roles - a wait says what it waits for, and a failure gives the kubelet's
          or the runtime's own reason.
        - roles - add-ons take ``state``, ``purge`` and ``pod_security``, inline objects
          and kustomize folders, and charts take ``values_files``, ``username`` and
          ``password``.
        - roles - all faults in ``kubeadm_config`` are named at once, before any write.
          It takes numbers and booleans as text, flags as ``--name=value``, and the
          format v1beta3.
        - roles - an add-on whose source is out of reach no longer holds up a repair
          or a restore.
        - roles - take ``ignore_quorum``, ``discard_local_volumes``, ``trust_first_host_key``
          and ``own_variables``.
        - roles - the SSH config that a run writes has the run's key, and outlives
          a roll by another controller.
        - roles - the kubelet waits for the disks that it needs. The next run sets
          that up on a standing control plane, and restarts nothing.
        - roles - the machines are added to the inventory in one step, through the
          module ``add_hosts``.
        - roles - with a kubeconfig, a control-plane machine of a kubeadm cluster
          leaves etcd before its server is deleted.
        - roles, os_server_group - ``remove_machines`` chooses who goes when a pool
          shrinks.
        - rolling_update - ``capo_cluster_rotate`` replaces the authorities, the service
          accounts' key, the encryption key and the cloud's credential.
        - rolling_update - all nodes download the new version while the first is upgraded,
          and kube-proxy rolls once.
        - rolling_update - ends by saying what it leaves for the playbook ``cluster``.
        - status - reports the control plane's components, DNS, kube-proxy, add-ons,
          cordons, pressure, blocking taints, what it could not read, and a run that
          is at work.
        - status - shows images, balancers, all that would change, and the rules that
          others added. ``fail_on_drift`` makes it fail.
        - verify - tries metrics, a claim, a load balancer and a NetworkPolicy, and
          holds the cluster against the CIS benchmark.
      release_summary: The collection now installs Kubernetes, hardened and with its
        add-ons, and sees every node work. It upgrades, patches, heals, scales, backs
        up and restores a cluster, and adopts those of other tools. Clusters of earlier
        releases stay as they are, and no server is outdated. Read the porting guide
        before the first run.
      removed_features:
        - arguments lookup - the term ``hooks``. The term ``plan`` has the same paths.
        - os_capo_instance - the option ``force``. Give ``ignore_quorum``.
        - os_capo_lease - the option ``keep_alive`` and the result ``kept_alive``.
          Use the roles, which renew the lease by themselves, or call the module again
          within 45 seconds.
        - os_capo_plan - the result ``work``. Use the roles, or walk ``stages``.
      security_fixes:
        - convert - writes its file with mode 0600, since user data may hold secrets.
        - os_capo_cluster - with a load balancer, ``api.allowed_cidrs`` now also guards
          the control plane's own addresses, which admitted everyone. The next run
          narrows that rule on an existing cluster.
        - roles - a login in an add-on's ``helm.repo`` stays off Helm's command line.
        - roles - host keys are kept in the servers' metadata, so that a new controller,
          such as an AWX job, can check them.
    fragments:
      - adoption.yml
      - being-deleted.yml
      - clouds.yml
      - complete.yml
      - control-plane-taint.yml
      - daily-work.yml
      - health.yml
      - importers.yml
      - kubernetes.yml
      - lost-marks.yml
      - manual.yml
      - new-server-ids.yml
      - nodes.yml
      - oldest.yml
      - one-loop.yml
      - proxy-roll.yml
      - safe-defaults.yml
      - speed.yml
      - unattended.yml
      - unstarted.yml
      - vrrp.yml
    modules:
      - description: Add a cluster's machines to the in-memory inventory
        name: add_hosts
        namespace: ''
      - description: Take over a running cluster that another tool built
        name: os_capo_adopt
        namespace: ''
      - description: Install, upgrade, verify, back up and restore Kubernetes on a
          cluster's machines
        name: os_capo_kubernetes
        namespace: ''
      - description: Try a backup and an upgrade on a throwaway copy of a cluster
        name: os_capo_rehearsal
        namespace: ''
      - description: End a run of the collection's roles
        name: report
        namespace: ''
    release_date: '2027-01-02'
