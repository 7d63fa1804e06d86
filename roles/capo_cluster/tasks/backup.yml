---
- name: Write the backup and say where it is
  block:
    - name: Write the backup
      capo.infra.os_capo_kubernetes:
        actions: [backup]
        only_pools:
      module_defaults:
        capo.infra.os_capo_kubernetes: "{{ lookup('capo.infra.arguments', 'kubernetes') }}"
      register: __capo_cluster_backup
  always:
    - name: Say where it is
      capo.infra.report:
        name: "{{ capo_cluster_name | default('') }}"
        playbook: backup
        result: "{{ __capo_cluster_backup | default({}) }}"
        path: "{{ capo_cluster_report_path }}"
