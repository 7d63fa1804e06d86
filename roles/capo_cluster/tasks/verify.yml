---
- name: Try the cluster and show the result
  block:
    - name: Try the cluster
      capo.infra.os_capo_kubernetes:
        actions: [verify]
        only_pools:
      module_defaults:
        capo.infra.os_capo_kubernetes: "{{ lookup('capo.infra.arguments', 'kubernetes') }}"
      register: __capo_cluster_verified
  always:
    - name: Show the checks
      capo.infra.report:
        name: "{{ capo_cluster_name | default('') }}"
        playbook: verify
        result: "{{ __capo_cluster_verified | default({}) }}"
        path: "{{ capo_cluster_report_path }}"
