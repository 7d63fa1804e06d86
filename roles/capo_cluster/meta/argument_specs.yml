---
argument_specs:
  main:
    short_description: Build a cluster, or bring it in line with its definition
    description:
      - It never replaces a machine. Options are typed C(raw) because M(capo.infra.os_capo_plan) checks them all
        together, and takes blanks as unset.
    author: capo.infra contributors (@capo-infra)
    options: &definition
      capo_cluster_name:
        description: The cluster's name. It is the cluster's identity within the project.
        type: str
        required: true
      capo_cluster_connection:
        description: A mapping of connection options, such as C(cloud). Unset, the SDK's own defaults apply.
        type: raw
      capo_cluster_ssh_public_key:
        description: One OpenSSH public key for every machine.
        type: raw
      capo_cluster_machine_defaults:
        description: Machine options that every pool inherits, and the bastion in part.
        type: raw
      capo_cluster_image:
        description: Overrides the image in O(capo_cluster_machine_defaults), for surveys.
        type: raw
      capo_cluster_flavor:
        description: Overrides the flavor in O(capo_cluster_machine_defaults), for surveys.
        type: raw
      capo_cluster_network:
        description: The C(network) mapping of M(capo.infra.os_capo_cluster).
        type: raw
      capo_cluster_api:
        description: The C(api) mapping of M(capo.infra.os_capo_cluster).
        type: raw
      capo_cluster_security:
        description: The C(security) mapping of M(capo.infra.os_capo_cluster).
        type: raw
      capo_cluster_tags:
        description: A list of tags for all of the cluster's resources.
        type: raw
      capo_cluster_protected:
        description: If true, destroy refuses until a run sets it to false. It is stored in the cloud.
        type: raw
      capo_cluster_bastion:
        description: Options of M(capo.infra.os_bastion), and C(enabled). Unset, any bastion is left alone.
        type: raw
      capo_cluster_pools:
        description: A list of pools, each with the options of M(capo.infra.os_server_group).
        type: raw
      capo_cluster_pool_sizes:
        description: Sizes by pool name, overriding those in the list. So does C(capo_cluster_<pool>_size).
        type: raw
      capo_cluster_generation:
        description: A number. Raising it makes every machine need an update.
        type: raw
      capo_cluster_kubeconfig:
        description: Path of a kubeconfig, with which nodes are drained and checked.
        type: raw
      capo_cluster_kube_context:
        description: The kubeconfig's context, if not its current one.
        type: raw
      capo_cluster_kubectl:
        description: Path of kubectl, if it is not on PATH.
        type: raw
      capo_cluster_node_timeout:
        description: Seconds for which a drain, or the wait for a Ready node, may last.
        type: raw
        default: 900
      capo_cluster_drain_unmanaged_pods:
        description: Whether a drain may delete pods that no controller would make again.
        type: raw
        default: false
      capo_cluster_before_delete:
        description: A task file to run before nodes are deleted. It gets the list C(capo_machines).
        type: raw
      capo_cluster_after_create:
        description: A task file to run after nodes are made. It gets the list C(capo_machines).
        type: raw
      capo_cluster_cloud_only:
        description: Allows live nodes to be replaced or removed with nothing drained or checked.
        type: raw
        default: false
      capo_cluster_force:
        description: Allows shrinking the control plane, and a roll that loses its quorum.
        type: raw
        default: false
      capo_cluster_only_pools:
        description: Limits a rolling update to these pools; V(bastion) counts as one.
        type: raw
      capo_cluster_replace_machines:
        description: Makes a rolling update replace just these machines, outdated or not.
        type: raw
      capo_cluster_reuse_volumes:
        description: Lets a new cluster take the kept volumes of an earlier one of its name.
        type: raw
        default: false
      capo_cluster_purge_volumes:
        description: Deletes the kept volumes of whatever is destroyed or removed.
        type: raw
        default: false
      capo_cluster_prune:
        description: Deletes orphans, which are marked parts of no wanted machine.
        type: raw
        default: false
      capo_cluster_on_failure:
        description: V(rollback) undoes a machine that fails; V(keep) leaves it for inspection.
        type: raw
        default: rollback
      capo_cluster_timeout:
        description: Seconds that each module call may take.
        type: raw
        default: 1800
      capo_cluster_concurrency:
        description: The most requests that are in flight at once.
        type: raw
        default: 10
      capo_cluster_add_hosts:
        description: Whether the machines are added to the in-memory inventory for later plays.
        type: raw
        default: true
      capo_cluster_ssh_user:
        description: The login name for the hosts that are added.
        type: raw
  rolling_update:
    short_description: Replace outdated machines
    description:
      - The bastion goes first, then the control plane one at a time, then the workers.
    author: capo.infra contributors (@capo-infra)
    options: *definition
  status:
    short_description: Show pools, machines and orphans
    description:
      - Given the whole definition, it also shows which machines are outdated.
    author: capo.infra contributors (@capo-infra)
    options: *definition
  destroy:
    short_description: Remove a cluster
    description:
      - Kept volumes stay unless they are purged.
    author: capo.infra contributors (@capo-infra)
    options:
      capo_cluster_name:
        description: The cluster's name. It is the cluster's identity within the project.
        type: str
        required: true
      capo_cluster_connection:
        description: A mapping of connection options, such as C(cloud). Unset, the SDK's own defaults apply.
        type: raw
      capo_cluster_purge_volumes:
        description: Deletes the kept volumes of whatever is destroyed or removed.
        type: raw
        default: false
      capo_cluster_timeout:
        description: Seconds that each module call may take.
        type: raw
        default: 1800
      capo_cluster_concurrency:
        description: The most requests that are in flight at once.
        type: raw
        default: 10
