---
- name: Check that the lease still holds
  capo.infra.os_capo_lease:
    run_id: "{{ __capo_cluster_run_id }}"
  module_defaults:
    capo.infra.os_capo_lease: "{{ lookup('capo.infra.arguments', 'lease') }}"
  register: __capo_pool_lease

- name: Stop, since the plan may be out of date  # noqa: no-handler (it must stop the run at once)
  ansible.builtin.fail:
    msg: This run lost its lease for a while, so another may have changed the cluster. Run it again.
  when: __capo_pool_lease is changed
