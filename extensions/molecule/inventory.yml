---
all:
  hosts:
    localhost:
      ansible_connection: local
      ansible_python_interpreter: "{{ ansible_playbook_python }}"
  vars:
    scratch: "{{ lookup('ansible.builtin.env', 'MOLECULE_EPHEMERAL_DIRECTORY') }}"
    project_file: "{{ scratch }}/project.json"
    project: "{{ lookup('ansible.builtin.file', project_file) | from_json }}"
    project_tool: ["{{ ansible_playbook_python }}", "{{ inventory_dir }}/common/project.py"]

    capo_cluster_name: mol
    capo_cluster_connection: {auth: "{{ project.auth }}"}
    capo_cluster_ssh_public_key: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIPWWe0grCP0vitYcFWX4W9Xdv3g48nP+bDDwGDJs8DjH tests
    capo_cluster_machine_defaults: {image: ubuntu-24.04, flavor: m1.small}
    capo_cluster_network: {cidr: 10.6.0.0/24}
    capo_bastion_ssh_config_path: "{{ scratch }}/ssh.conf"
