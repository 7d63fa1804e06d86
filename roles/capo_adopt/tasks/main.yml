---
- name: Adopt the cluster and say what that means
  block:
    - name: Adopt the cluster
      capo.infra.os_capo_adopt:
        dest: "{{ capo_adopt_dest }}"
        pools: "{{ capo_adopt_pools }}"
        bastion: "{{ capo_adopt_bastion }}"
        network: "{{ capo_adopt_network }}"
        undo: "{{ capo_adopt_undo }}"
      module_defaults:
        capo.infra.os_capo_adopt: "{{ lookup('capo.infra.arguments', 'adopt') }}"
      register: __capo_adopt_result
  always:
    - name: Say what is ours
      capo.infra.report:
        name: "{{ capo_cluster_name | default('') }}"
        playbook: adopt
        result: "{{ __capo_adopt_result | default({}) }}"
        path: "{{ capo_cluster_report_path | default(none) }}"
        dest: "{{ capo_adopt_dest }}"
