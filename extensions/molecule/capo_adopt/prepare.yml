---
- name: Prepare
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Build a cluster as Kubespray's Terraform does
      ansible.builtin.command:
        argv: "{{ project_tool + ['foreign', project.name, capo_cluster_name] }}"
      changed_when: true
