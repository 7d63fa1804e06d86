---
__capo_cluster_ssh_config: "{{ capo_bastion_ssh_config_path | default('~/.ssh/capo/' ~ capo_cluster_name | default('') ~ '.conf') }}"
