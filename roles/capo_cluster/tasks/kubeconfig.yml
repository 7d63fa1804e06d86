---
- name: Write the login and say where it is
  block:
    - name: Write the login
      capo.infra.os_capo_kubernetes:
        actions: [login]
        only_pools:
        login_user: "{{ capo_login_user | default(none) }}"
        login_dest: "{{ capo_login_dest | default(none) }}"
        login_hours: "{{ capo_login_hours | default(none) }}"
      module_defaults:
        capo.infra.os_capo_kubernetes: "{{ lookup('capo.infra.arguments', 'kubernetes') }}"
      register: __capo_cluster_login
  always:
    - name: Say where it is
      capo.infra.report:
        name: "{{ capo_cluster_name | default('') }}"
        playbook: kubeconfig
        result: "{{ __capo_cluster_login | default({}) }}"
        path: "{{ capo_cluster_report_path }}"
