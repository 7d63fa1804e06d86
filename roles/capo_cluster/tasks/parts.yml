---
- name: "Network, security groups and API: {{ __capo_cluster_phase | lower }}"
  capo.infra.os_capo_cluster:
    wait: "{{ __capo_cluster_wait }}"
    # Only at the end, when every wanted machine has a server and so cannot pass for an orphan.
    prune: "{{ __capo_cluster_wait and capo_cluster_prune }}"
    run_id: "{{ __capo_cluster_run_id }}"
  module_defaults:
    capo.infra.os_capo_cluster: "{{ lookup('capo.infra.arguments', 'cluster') }}"
  when: __capo_cluster_plan.work.cluster

# Before the pools, or its requests would queue behind their boots.
- name: "Bastion: {{ __capo_cluster_phase | lower }}"
  capo.infra.os_bastion:
    wait: "{{ __capo_cluster_wait }}"
    run_id: "{{ __capo_cluster_run_id }}"
  module_defaults:
    capo.infra.os_bastion: "{{ lookup('capo.infra.arguments', 'bastion') }}"
  when: __capo_cluster_plan.work.bastion

- name: "Pools: {{ __capo_cluster_phase | lower }}"
  capo.infra.os_server_group:
    wait: "{{ __capo_cluster_wait }}"
    run_id: "{{ __capo_cluster_run_id }}"
  module_defaults:
    capo.infra.os_server_group: "{{ lookup('capo.infra.arguments', 'pool', pool=__capo_cluster_pool) }}"
  loop: "{{ __capo_cluster_plan.work.pools | map(attribute='name') | list }}"
  loop_control:
    loop_var: __capo_cluster_pool
  register: __capo_cluster_pools
