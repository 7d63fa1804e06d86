---
capo_bastion_replace: false
capo_bastion_ssh_config_path: ~/.ssh/capo/{{ capo_cluster_name }}.conf
capo_bastion_wait_for_ssh: false
capo_bastion_ssh_timeout: 300
