---
# Written by `make generate` from the declarations in plugins/. A blank value means unset.
capo_cluster_network:
capo_cluster_api:
capo_cluster_security:
capo_cluster_tags:
capo_cluster_protected:
capo_cluster_machine_defaults:
capo_cluster_ssh_public_key:
capo_cluster_image:
capo_cluster_flavor:
capo_cluster_bastion:
capo_cluster_pools:
capo_cluster_pool_sizes:
capo_cluster_generation:
capo_cluster_kubernetes:
capo_cluster_kubernetes_version:
capo_cluster_kubeconfig_dest:
capo_cluster_ssh_user:
capo_cluster_ssh_private_key_file:
capo_cluster_node_timeout: 900
capo_cluster_drain_unmanaged_pods: false
capo_cluster_kubeconfig:
capo_cluster_before_delete:
capo_cluster_after_create:
capo_cluster_cloud_only: false
capo_cluster_only_pools:
capo_cluster_replace_machines:
capo_cluster_force: false
capo_cluster_reuse_volumes: false
capo_cluster_purge_volumes: false
capo_cluster_prune: false
capo_cluster_timeout: 1800
capo_cluster_concurrency: 10
capo_cluster_on_failure: rollback
capo_cluster_connection:
capo_cluster_kube_context:
capo_cluster_kubectl:
capo_cluster_add_hosts: true
