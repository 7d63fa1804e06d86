---
- name: Destroy the cluster and say what is left
  block:
    - name: Destroy the cluster
      capo.infra.os_capo_cluster:
        state: absent
      module_defaults:
        capo.infra.os_capo_cluster: "{{ lookup('capo.infra.arguments', 'destroy') }}"
      register: __capo_cluster_destroyed
      diff: false  # the next task shows it
  always:
    - name: Say what is left
      capo.infra.report:
        name: "{{ capo_cluster_name | default('') }}"
        playbook: destroy
        result: "{{ __capo_cluster_destroyed | default({}) }}"
        path: "{{ capo_cluster_report_path }}"
        ssh_config_path: "{{ __capo_cluster_ssh_config }}"
