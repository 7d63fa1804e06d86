---
# Written by `make generate` from the declarations in plugins/. A blank value means unset.
argument_specs:
  main:
    short_description: Build a cluster, or bring it in line with its definition
    description:
      - It never replaces a machine.
      - Variables that are not text are declared C(raw), because Ansible's own check would refuse a survey's blank
        answer. M(capo.infra.os_capo_plan) checks them all together, and its page shows their types and keys.
    author: capo.infra contributors (@capo-infra)
    options: &id001
      capo_cluster_name:
        description:
          - The cluster's name, of letters, digits, dots, dashes and underscores. It is the cluster's identity within
            the project, and starts the name of each resource.
        type: str
        required: true
      capo_cluster_network:
        description:
          - Give C(cidr) to have a network made, or C(network) or C(subnets) to use your own. An omitted key leaves
            things as they are.
          - It is a mapping with the keys of O(capo.infra.os_capo_plan#module:network).
        type: raw
      capo_cluster_api:
        description:
          - The Kubernetes API's endpoint, which is a load balancer, a reserved port (VIP), or the address of the
            one control-plane machine.
          - By default it is the machine's address if the control plane is known to have just one, and otherwise
            a VIP. Once in use, the kind cannot change.
          - It is a mapping with the keys of O(capo.infra.os_capo_plan#module:api).
        type: raw
      capo_cluster_security:
        description:
          - The control plane's and the workers' security groups. The rules of an omitted key stay, and a rule that
            a given key no longer asks for goes. Rules that others added stay.
          - The groups always admit the API's ports, etcd within the control plane, the kubelet between nodes, and
            node ports from the cluster's subnets, and let all traffic out. With a VIP, they admit VRRP within the
            control plane.
          - It is a mapping with the keys of O(capo.infra.os_capo_plan#module:security).
        type: raw
      capo_cluster_tags:
        description:
          - Tags for the cluster's network resources, load balancer and machines. If omitted, they stay as they
            are.
          - It is a list.
        type: raw
      capo_cluster_protected:
        description:
          - Stored in the cloud; while it is set, the cluster cannot be destroyed. If omitted, it stays as it is.
          - It is a boolean.
        type: raw
      capo_cluster_load_balancers:
        description:
          - Load balancers in front of pools, as for an ingress controller. Their members follow the pools, and
            the managed groups admit their traffic.
          - One that has left the list is only reported; C(state=absent) removes it.
          - It is a list with the keys of O(capo.infra.os_capo_plan#module:load_balancers).
        type: raw
      capo_cluster_machine_defaults:
        description:
          - Machine options that lie under each pool's C(template). C(metadata), C(root_volume) and C(scheduler_hints)
            merge by key; any other option is taken whole.
          - The bastion inherits only C(image), C(flavor), C(key_name), C(ssh_public_key), C(root_volume), C(config_drive),
            C(metadata), C(tags), C(availability_zone), C(provider_id_style), C(ignore_drift).
          - It is a mapping with the keys of O(capo.infra.os_capo_plan#module:machine_defaults).
        type: raw
      capo_cluster_ssh_public_key:
        description:
          - One OpenSSH public key, for machines that are given no other key.
        type: str
      capo_cluster_image:
        description:
          - A reference that overrides C(image) in C(machine_defaults), but not in a pool's template.
        type: raw
      capo_cluster_flavor:
        description:
          - A reference that overrides C(flavor) in C(machine_defaults), but not in a pool's template.
        type: raw
      capo_cluster_bastion:
        description:
          - The bastion. An empty mapping makes one from the defaults. If omitted, any bastion is left alone.
          - It is a mapping with the keys of O(capo.infra.os_capo_plan#module:bastion).
        type: raw
      capo_cluster_pools:
        description:
          - The pools. Here C(role) is V(worker) by default. A pool that has left the list is only reported; C(state=absent)
            removes it.
          - It is a list with the keys of O(capo.infra.os_capo_plan#module:pools).
        type: raw
      capo_cluster_pool_sizes:
        description:
          - Sizes by pool name, which override those in C(pools).
          - It is a mapping.
        type: raw
      capo_cluster_generation:
        description:
          - Raise it to outdate every machine. It is V(0) by default.
          - It is a whole number.
        type: raw
      capo_cluster_kubernetes:
        description:
          - Install Kubernetes on the pools, with kubeadm over SSH. If omitted, nothing connects to a machine.
          - It is a mapping with the keys of O(capo.infra.os_capo_plan#module:kubernetes).
        type: raw
      capo_cluster_kubernetes_version:
        description:
          - Overrides C(version) in C(kubernetes), for surveys. Alone, it also installs Kubernetes.
        type: str
      capo_cluster_kubeconfig_dest:
        description:
          - Where the admin's kubeconfig is written. By default C(~/.kube/capo/NAME.yaml), or a file beside it if
            that is another cluster's. Nothing depends on it.
        type: str
      capo_cluster_ssh_user:
        description:
          - The login name on the machines. By default the bastion's C(ssh_user).
        type: str
      capo_cluster_ssh_private_key_file:
        description:
          - The key with which Kubernetes is installed. The roles take it from C(--private-key) by default. The
            agent and C(~/.ssh) are tried too.
        type: str
      capo_cluster_ssh_authorized_keys:
        description:
          - OpenSSH public keys that admit C(ssh_user) on every machine, the bastion too. It needs C(kubernetes).
            They change in place, and a key that leaves the list is removed, unless the run could then no longer
            log in.
          - It is a list.
        type: raw
      capo_cluster_trust_first_host_key:
        description:
          - Trust the first host key that a machine offers, where neither the cloud, its console log nor C(known_hosts)
            has one. Whoever sits between the controller and the machine at that moment could get the cluster's
            keys.
          - It is a boolean.
        type: raw
        default: false
      capo_cluster_node_timeout:
        description:
          - Seconds for which a drain, or the wait for a machine, a working node or an add-on, may last.
          - It is a whole number.
        type: raw
        default: 900
      capo_cluster_drain_unmanaged_pods:
        description:
          - Whether a drain may delete pods that no controller would make again.
          - It is a boolean.
        type: raw
        default: false
      capo_cluster_backup_path:
        description:
          - The archive that the playbook C(backup) writes and C(restore) reads. Replacing a lone control-plane
            machine writes it too.
        type: str
      capo_cluster_backups:
        description:
          - Encrypted backups in a store. The playbooks C(backup) and C(maintain) write them, and so does C(rolling_update)
            before an upgrade or a rotation.
          - It is a mapping with the keys of O(capo.infra.os_capo_plan#module:backups).
        type: raw
      capo_cluster_restore_from:
        description:
          - 'The backup in that store which C(restore) and C(rehearse) read: its name, or V(latest). Unset, they
            read C(backup_path), or with none the latest.'
        type: str
      capo_cluster_backup_identity_file:
        description:
          - The file with the private key that opens those backups, as C(age-keygen) writes it.
        type: str
      capo_cluster_healing:
        description:
          - How the playbook C(maintain) heals sick machines. It does, unless this is V(false).
          - It is a mapping with the keys of O(capo.infra.os_capo_plan#module:healing).
        type: raw
      capo_cluster_renew_certificates:
        description:
          - Makes a rolling update renew all certificates. Unasked, it does that once one has under 60 days left.
          - It is a boolean.
        type: raw
        default: false
      capo_cluster_rotate:
        description:
          - Makes a rolling update replace these, so that the old ones stop working. Each run with it rotates them
            anew.
          - It is a list.
        type: raw
      capo_cluster_reboot:
        description:
          - Makes the playbook C(patch) reboot every machine, and not only those that need it.
          - It is a boolean.
        type: raw
        default: false
      capo_cluster_remove_machines:
        description:
          - The machines that go when their pool shrinks, in place of the highest. Lower the pool's size by as many,
            unless it has none.
          - The gap stays until the pool grows again. Growing passes over the names that are still given.
          - It is a list.
        type: raw
      capo_cluster_kubeconfig:
        description:
          - Path of the kubeconfig with which the roles drain and check nodes.
          - A plan that takes down a live node needs this or C(before_delete) to drain it, and this or C(after_create)
            to prove its successor. With C(kubernetes), this one is not used.
          - A pool whose machines were built with one of these three keeps needing it, until it is given as V(false).
        type: str
      capo_cluster_kube_context:
        description:
          - The kubeconfig's context, if not its current one.
        type: str
      capo_cluster_kubectl:
        description:
          - Path of kubectl, if it is not on PATH.
        type: str
      capo_cluster_before_delete:
        description:
          - Path of a task file that the roles run before they take nodes down. It gets the list C(capo_machines).
        type: str
      capo_cluster_after_create:
        description:
          - Path of a task file that the roles run after new nodes are up. It gets the list C(capo_machines).
        type: str
      capo_cluster_cloud_only:
        description:
          - Accept that nodes are taken down with nothing drained or checked. Also accept unproven machines whose
            gate is no longer given.
          - It is a boolean.
        type: raw
        default: false
      capo_cluster_discard_local_volumes:
        description:
          - Allow deleting a server whose node holds the data of a claim, as a local volume does.
          - It is a boolean.
        type: raw
        default: false
      capo_cluster_only_pools:
        description:
          - Limits a run to these pools; V(bastion) counts as one. An empty list selects none.
          - It is a list.
        type: raw
      capo_cluster_replace_machines:
        description:
          - Makes a rolling update replace just these machines, outdated or not. An empty list selects none.
          - It is a list.
        type: raw
      capo_cluster_force:
        description:
          - Allow removing control-plane machines.
          - With C(kubernetes), also allow replacing a lone control-plane machine, restoring over a healthy control
            plane, and a backup of one that has lost its quorum.
          - It is a boolean.
        type: raw
        default: false
      capo_cluster_ignore_quorum:
        description:
          - Take a control-plane machine down although etcd would lose its quorum, or cannot be asked. It has no
            effect on a Kubernetes that the collection manages.
          - It is a boolean.
        type: raw
        default: false
      capo_cluster_reuse_volumes:
        description:
          - Lets a machine take the data volumes kept from an earlier cluster of the same name. Otherwise the run
            is refused, so that old etcd data never returns unasked.
          - It is a boolean.
        type: raw
        default: false
      capo_cluster_purge_volumes:
        description:
          - When machines are removed, also delete the volumes that would be kept.
          - It is a boolean.
        type: raw
        default: false
      capo_cluster_prune:
        description:
          - Delete orphans, which are the ports, floating IPs and volumes of machines that have no server. Kept
            volumes are not orphans.
          - It is a boolean.
        type: raw
        default: false
      capo_cluster_timeout:
        description:
          - Seconds for each module call. A timeout undoes nothing; the next call goes on from there.
          - It is a whole number.
        type: raw
        default: 1800
      capo_cluster_concurrency:
        description:
          - The most requests in flight at once.
          - It is a whole number.
        type: raw
        default: 10
      capo_cluster_on_failure:
        description:
          - What becomes of a machine that fails to come up. V(rollback) deletes what this run made for it. V(keep)
            leaves that for inspection, and the next run makes the server again.
        type: raw
        default: rollback
      capo_cluster_purge_services:
        description:
          - When the cluster is destroyed, also delete the load balancers that a cloud controller made under another
            cluster name, and their floating IPs. Those with the cluster's own name always go. One goes only if
            it is on the cluster's subnet and all its members are the cluster's machines.
          - It is a boolean.
        type: raw
        default: false
      capo_cluster_connection:
        description:
          - The modules' connection options, such as C(cloud). Unset, the SDK's own defaults apply.
          - It is a mapping.
        type: raw
      capo_cluster_add_hosts:
        description:
          - Whether the machines are added to the in-memory inventory for later plays.
          - It is a boolean.
        type: raw
        default: true
      capo_cluster_fail_on_drift:
        description:
          - Makes C(status) fail if anything is missing, outdated, unhealthy or would be changed.
          - It is a boolean.
        type: raw
        default: false
      capo_cluster_own_variables:
        description:
          - Your own variables that start like the collection's. C(*) stands for any text.
          - It is a list.
        type: raw
      capo_cluster_report_path:
        description:
          - Where the playbook writes its plan and its result as JSON, on the controller.
        type: str
      capo_cluster_metrics_path:
        description:
          - Where C(maintain) writes metrics in Prometheus's text format, on the controller.
        type: str
  rolling_update:
    short_description: Replace outdated machines, upgrade Kubernetes and renew its certificates
    description:
      - The bastion goes first, then the control plane one at a time, then the workers.
      - Variables that are not text are declared C(raw), because Ansible's own check would refuse a survey's blank
        answer. M(capo.infra.os_capo_plan) checks them all together, and its page shows their types and keys.
    author: capo.infra contributors (@capo-infra)
    options: *id001
  patch:
    short_description: Upgrade the distribution's packages, and drain and reboot the machines that need it
    description:
      - It needs C(kubernetes), and moves neither that nor containerd.
      - Variables that are not text are declared C(raw), because Ansible's own check would refuse a survey's blank
        answer. M(capo.infra.os_capo_plan) checks them all together, and its page shows their types and keys.
    author: capo.infra contributors (@capo-infra)
    options: *id001
  status:
    short_description: Show the cluster
    description:
      - Given the whole definition, it also shows all that is missing or outdated.
      - Variables that are not text are declared C(raw), because Ansible's own check would refuse a survey's blank
        answer. M(capo.infra.os_capo_plan) checks them all together, and its page shows their types and keys.
    author: capo.infra contributors (@capo-infra)
    options: *id001
  verify:
    short_description: Try all that a cluster's Kubernetes should be able to do
    description:
      - It needs C(kubernetes).
      - Variables that are not text are declared C(raw), because Ansible's own check would refuse a survey's blank
        answer. M(capo.infra.os_capo_plan) checks them all together, and its page shows their types and keys.
    author: capo.infra contributors (@capo-infra)
    options: *id001
  kubeconfig:
    short_description: Write a login to a cluster's Kubernetes for a person
    description:
      - It needs C(kubernetes), C(capo_login_user) and C(capo_login_dest).
      - Variables that are not text are declared C(raw), because Ansible's own check would refuse a survey's blank
        answer. M(capo.infra.os_capo_plan) checks them all together, and its page shows their types and keys.
    author: capo.infra contributors (@capo-infra)
    options:
      capo_cluster_name:
        description:
          - The cluster's name, of letters, digits, dots, dashes and underscores. It is the cluster's identity within
            the project, and starts the name of each resource.
        type: str
        required: true
      capo_cluster_network:
        description:
          - Give C(cidr) to have a network made, or C(network) or C(subnets) to use your own. An omitted key leaves
            things as they are.
          - It is a mapping with the keys of O(capo.infra.os_capo_plan#module:network).
        type: raw
      capo_cluster_api:
        description:
          - The Kubernetes API's endpoint, which is a load balancer, a reserved port (VIP), or the address of the
            one control-plane machine.
          - By default it is the machine's address if the control plane is known to have just one, and otherwise
            a VIP. Once in use, the kind cannot change.
          - It is a mapping with the keys of O(capo.infra.os_capo_plan#module:api).
        type: raw
      capo_cluster_security:
        description:
          - The control plane's and the workers' security groups. The rules of an omitted key stay, and a rule that
            a given key no longer asks for goes. Rules that others added stay.
          - The groups always admit the API's ports, etcd within the control plane, the kubelet between nodes, and
            node ports from the cluster's subnets, and let all traffic out. With a VIP, they admit VRRP within the
            control plane.
          - It is a mapping with the keys of O(capo.infra.os_capo_plan#module:security).
        type: raw
      capo_cluster_tags:
        description:
          - Tags for the cluster's network resources, load balancer and machines. If omitted, they stay as they
            are.
          - It is a list.
        type: raw
      capo_cluster_protected:
        description:
          - Stored in the cloud; while it is set, the cluster cannot be destroyed. If omitted, it stays as it is.
          - It is a boolean.
        type: raw
      capo_cluster_load_balancers:
        description:
          - Load balancers in front of pools, as for an ingress controller. Their members follow the pools, and
            the managed groups admit their traffic.
          - One that has left the list is only reported; C(state=absent) removes it.
          - It is a list with the keys of O(capo.infra.os_capo_plan#module:load_balancers).
        type: raw
      capo_cluster_machine_defaults:
        description:
          - Machine options that lie under each pool's C(template). C(metadata), C(root_volume) and C(scheduler_hints)
            merge by key; any other option is taken whole.
          - The bastion inherits only C(image), C(flavor), C(key_name), C(ssh_public_key), C(root_volume), C(config_drive),
            C(metadata), C(tags), C(availability_zone), C(provider_id_style), C(ignore_drift).
          - It is a mapping with the keys of O(capo.infra.os_capo_plan#module:machine_defaults).
        type: raw
      capo_cluster_ssh_public_key:
        description:
          - One OpenSSH public key, for machines that are given no other key.
        type: str
      capo_cluster_image:
        description:
          - A reference that overrides C(image) in C(machine_defaults), but not in a pool's template.
        type: raw
      capo_cluster_flavor:
        description:
          - A reference that overrides C(flavor) in C(machine_defaults), but not in a pool's template.
        type: raw
      capo_cluster_bastion:
        description:
          - The bastion. An empty mapping makes one from the defaults. If omitted, any bastion is left alone.
          - It is a mapping with the keys of O(capo.infra.os_capo_plan#module:bastion).
        type: raw
      capo_cluster_pools:
        description:
          - The pools. Here C(role) is V(worker) by default. A pool that has left the list is only reported; C(state=absent)
            removes it.
          - It is a list with the keys of O(capo.infra.os_capo_plan#module:pools).
        type: raw
      capo_cluster_pool_sizes:
        description:
          - Sizes by pool name, which override those in C(pools).
          - It is a mapping.
        type: raw
      capo_cluster_generation:
        description:
          - Raise it to outdate every machine. It is V(0) by default.
          - It is a whole number.
        type: raw
      capo_cluster_kubernetes:
        description:
          - Install Kubernetes on the pools, with kubeadm over SSH. If omitted, nothing connects to a machine.
          - It is a mapping with the keys of O(capo.infra.os_capo_plan#module:kubernetes).
        type: raw
      capo_cluster_kubernetes_version:
        description:
          - Overrides C(version) in C(kubernetes), for surveys. Alone, it also installs Kubernetes.
        type: str
      capo_cluster_kubeconfig_dest:
        description:
          - Where the admin's kubeconfig is written. By default C(~/.kube/capo/NAME.yaml), or a file beside it if
            that is another cluster's. Nothing depends on it.
        type: str
      capo_cluster_ssh_user:
        description:
          - The login name on the machines. By default the bastion's C(ssh_user).
        type: str
      capo_cluster_ssh_private_key_file:
        description:
          - The key with which Kubernetes is installed. The roles take it from C(--private-key) by default. The
            agent and C(~/.ssh) are tried too.
        type: str
      capo_cluster_ssh_authorized_keys:
        description:
          - OpenSSH public keys that admit C(ssh_user) on every machine, the bastion too. It needs C(kubernetes).
            They change in place, and a key that leaves the list is removed, unless the run could then no longer
            log in.
          - It is a list.
        type: raw
      capo_cluster_trust_first_host_key:
        description:
          - Trust the first host key that a machine offers, where neither the cloud, its console log nor C(known_hosts)
            has one. Whoever sits between the controller and the machine at that moment could get the cluster's
            keys.
          - It is a boolean.
        type: raw
        default: false
      capo_cluster_node_timeout:
        description:
          - Seconds for which a drain, or the wait for a machine, a working node or an add-on, may last.
          - It is a whole number.
        type: raw
        default: 900
      capo_cluster_drain_unmanaged_pods:
        description:
          - Whether a drain may delete pods that no controller would make again.
          - It is a boolean.
        type: raw
        default: false
      capo_cluster_backup_path:
        description:
          - The archive that the playbook C(backup) writes and C(restore) reads. Replacing a lone control-plane
            machine writes it too.
        type: str
      capo_cluster_backups:
        description:
          - Encrypted backups in a store. The playbooks C(backup) and C(maintain) write them, and so does C(rolling_update)
            before an upgrade or a rotation.
          - It is a mapping with the keys of O(capo.infra.os_capo_plan#module:backups).
        type: raw
      capo_cluster_restore_from:
        description:
          - 'The backup in that store which C(restore) and C(rehearse) read: its name, or V(latest). Unset, they
            read C(backup_path), or with none the latest.'
        type: str
      capo_cluster_backup_identity_file:
        description:
          - The file with the private key that opens those backups, as C(age-keygen) writes it.
        type: str
      capo_cluster_healing:
        description:
          - How the playbook C(maintain) heals sick machines. It does, unless this is V(false).
          - It is a mapping with the keys of O(capo.infra.os_capo_plan#module:healing).
        type: raw
      capo_cluster_renew_certificates:
        description:
          - Makes a rolling update renew all certificates. Unasked, it does that once one has under 60 days left.
          - It is a boolean.
        type: raw
        default: false
      capo_cluster_rotate:
        description:
          - Makes a rolling update replace these, so that the old ones stop working. Each run with it rotates them
            anew.
          - It is a list.
        type: raw
      capo_cluster_reboot:
        description:
          - Makes the playbook C(patch) reboot every machine, and not only those that need it.
          - It is a boolean.
        type: raw
        default: false
      capo_cluster_remove_machines:
        description:
          - The machines that go when their pool shrinks, in place of the highest. Lower the pool's size by as many,
            unless it has none.
          - The gap stays until the pool grows again. Growing passes over the names that are still given.
          - It is a list.
        type: raw
      capo_cluster_kubeconfig:
        description:
          - Path of the kubeconfig with which the roles drain and check nodes.
          - A plan that takes down a live node needs this or C(before_delete) to drain it, and this or C(after_create)
            to prove its successor. With C(kubernetes), this one is not used.
          - A pool whose machines were built with one of these three keeps needing it, until it is given as V(false).
        type: str
      capo_cluster_kube_context:
        description:
          - The kubeconfig's context, if not its current one.
        type: str
      capo_cluster_kubectl:
        description:
          - Path of kubectl, if it is not on PATH.
        type: str
      capo_cluster_before_delete:
        description:
          - Path of a task file that the roles run before they take nodes down. It gets the list C(capo_machines).
        type: str
      capo_cluster_after_create:
        description:
          - Path of a task file that the roles run after new nodes are up. It gets the list C(capo_machines).
        type: str
      capo_cluster_cloud_only:
        description:
          - Accept that nodes are taken down with nothing drained or checked. Also accept unproven machines whose
            gate is no longer given.
          - It is a boolean.
        type: raw
        default: false
      capo_cluster_discard_local_volumes:
        description:
          - Allow deleting a server whose node holds the data of a claim, as a local volume does.
          - It is a boolean.
        type: raw
        default: false
      capo_cluster_only_pools:
        description:
          - Limits a run to these pools; V(bastion) counts as one. An empty list selects none.
          - It is a list.
        type: raw
      capo_cluster_replace_machines:
        description:
          - Makes a rolling update replace just these machines, outdated or not. An empty list selects none.
          - It is a list.
        type: raw
      capo_cluster_force:
        description:
          - Allow removing control-plane machines.
          - With C(kubernetes), also allow replacing a lone control-plane machine, restoring over a healthy control
            plane, and a backup of one that has lost its quorum.
          - It is a boolean.
        type: raw
        default: false
      capo_cluster_ignore_quorum:
        description:
          - Take a control-plane machine down although etcd would lose its quorum, or cannot be asked. It has no
            effect on a Kubernetes that the collection manages.
          - It is a boolean.
        type: raw
        default: false
      capo_cluster_reuse_volumes:
        description:
          - Lets a machine take the data volumes kept from an earlier cluster of the same name. Otherwise the run
            is refused, so that old etcd data never returns unasked.
          - It is a boolean.
        type: raw
        default: false
      capo_cluster_purge_volumes:
        description:
          - When machines are removed, also delete the volumes that would be kept.
          - It is a boolean.
        type: raw
        default: false
      capo_cluster_prune:
        description:
          - Delete orphans, which are the ports, floating IPs and volumes of machines that have no server. Kept
            volumes are not orphans.
          - It is a boolean.
        type: raw
        default: false
      capo_cluster_timeout:
        description:
          - Seconds for each module call. A timeout undoes nothing; the next call goes on from there.
          - It is a whole number.
        type: raw
        default: 1800
      capo_cluster_concurrency:
        description:
          - The most requests in flight at once.
          - It is a whole number.
        type: raw
        default: 10
      capo_cluster_on_failure:
        description:
          - What becomes of a machine that fails to come up. V(rollback) deletes what this run made for it. V(keep)
            leaves that for inspection, and the next run makes the server again.
        type: raw
        default: rollback
      capo_cluster_purge_services:
        description:
          - When the cluster is destroyed, also delete the load balancers that a cloud controller made under another
            cluster name, and their floating IPs. Those with the cluster's own name always go. One goes only if
            it is on the cluster's subnet and all its members are the cluster's machines.
          - It is a boolean.
        type: raw
        default: false
      capo_cluster_connection:
        description:
          - The modules' connection options, such as C(cloud). Unset, the SDK's own defaults apply.
          - It is a mapping.
        type: raw
      capo_cluster_add_hosts:
        description:
          - Whether the machines are added to the in-memory inventory for later plays.
          - It is a boolean.
        type: raw
        default: true
      capo_cluster_fail_on_drift:
        description:
          - Makes C(status) fail if anything is missing, outdated, unhealthy or would be changed.
          - It is a boolean.
        type: raw
        default: false
      capo_cluster_own_variables:
        description:
          - Your own variables that start like the collection's. C(*) stands for any text.
          - It is a list.
        type: raw
      capo_cluster_report_path:
        description:
          - Where the playbook writes its plan and its result as JSON, on the controller.
        type: str
      capo_cluster_metrics_path:
        description:
          - Where C(maintain) writes metrics in Prometheus's text format, on the controller.
        type: str
      capo_login_user:
        description:
          - For the action V(login), the user. Their rights come from C(access).
        type: raw
        default: ''
      capo_login_dest:
        description:
          - Where that user's kubeconfig is written.
        type: raw
        default: ''
      capo_login_hours:
        description:
          - For how long it holds.
          - It is a whole number.
        type: raw
        default: 24
  backup:
    short_description: Write a backup of a cluster's Kubernetes
    description:
      - It needs C(kubernetes), and C(backups) or C(backup_path).
      - Variables that are not text are declared C(raw), because Ansible's own check would refuse a survey's blank
        answer. M(capo.infra.os_capo_plan) checks them all together, and its page shows their types and keys.
    author: capo.infra contributors (@capo-infra)
    options: *id001
  maintain:
    short_description: Heal, scale, renew certificates, defragment etcd and back up, in one pass
    description:
      - It needs C(kubernetes), and is made to run every minute or few.
      - Variables that are not text are declared C(raw), because Ansible's own check would refuse a survey's blank
        answer. M(capo.infra.os_capo_plan) checks them all together, and its page shows their types and keys.
    author: capo.infra contributors (@capo-infra)
    options: *id001
  rehearse:
    short_description: Try a backup and an upgrade on a throwaway copy
    description:
      - It needs C(kubernetes), and C(backups) or C(backup_path).
      - Variables that are not text are declared C(raw), because Ansible's own check would refuse a survey's blank
        answer. M(capo.infra.os_capo_plan) checks them all together, and its page shows their types and keys.
    author: capo.infra contributors (@capo-infra)
    options: *id001
  restore:
    short_description: Bring a cluster's Kubernetes back from a backup
    description:
      - It first makes whatever the cloud lacks.
      - Variables that are not text are declared C(raw), because Ansible's own check would refuse a survey's blank
        answer. M(capo.infra.os_capo_plan) checks them all together, and its page shows their types and keys.
    author: capo.infra contributors (@capo-infra)
    options: *id001
  destroy:
    short_description: Remove a cluster
    description:
      - Kept volumes stay unless they are purged.
      - Variables that are not text are declared C(raw), because Ansible's own check would refuse a survey's blank
        answer. M(capo.infra.os_capo_plan) checks them all together, and its page shows their types and keys.
    author: capo.infra contributors (@capo-infra)
    options:
      capo_cluster_name:
        description:
          - The cluster's name, of letters, digits, dots, dashes and underscores. It is the cluster's identity within
            the project, and starts the name of each resource.
        type: str
        required: true
      capo_cluster_connection:
        description:
          - The modules' connection options, such as C(cloud). Unset, the SDK's own defaults apply.
          - It is a mapping.
        type: raw
      capo_cluster_timeout:
        description:
          - Seconds for each module call. A timeout undoes nothing; the next call goes on from there.
          - It is a whole number.
        type: raw
        default: 1800
      capo_cluster_concurrency:
        description:
          - The most requests in flight at once.
          - It is a whole number.
        type: raw
        default: 10
      capo_cluster_protected:
        description:
          - Stored in the cloud; while it is set, the cluster cannot be destroyed. If omitted, it stays as it is.
          - It is a boolean.
        type: raw
      capo_cluster_purge_volumes:
        description:
          - When machines are removed, also delete the volumes that would be kept.
          - It is a boolean.
        type: raw
        default: false
      capo_cluster_purge_services:
        description:
          - When the cluster is destroyed, also delete the load balancers that a cloud controller made under another
            cluster name, and their floating IPs. Those with the cluster's own name always go. One goes only if
            it is on the cluster's subnet and all its members are the cluster's machines.
          - It is a boolean.
        type: raw
        default: false
      capo_cluster_report_path:
        description:
          - Where the playbook writes its plan and its result as JSON, on the controller.
        type: str
