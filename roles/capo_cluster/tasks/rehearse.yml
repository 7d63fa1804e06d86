---
- name: Rehearse and show the result
  block:
    - name: Restore and upgrade a copy
      capo.infra.os_capo_rehearsal:
      module_defaults:
        capo.infra.os_capo_rehearsal: "{{ lookup('capo.infra.arguments', 'kubernetes') }}"
      register: __capo_cluster_rehearsed
      diff: false
  always:
    - name: Show the checks
      capo.infra.report:
        name: "{{ capo_cluster_name | default('') }}"
        playbook: rehearse
        result: "{{ __capo_cluster_rehearsed | default({}) }}"
        path: "{{ capo_cluster_report_path }}"
