---
capo_awx_job_templates:
  - name: capo create
    description: Build a cluster, or complete one.
    playbook: playbooks/cluster.yml
    inventory: capo clusters
    survey:
      - &name
        variable: capo_cluster_name
        question_name: Cluster name
        type: text
        required: true
      - &image
        variable: capo_cluster_image
        question_name: Image
        question_description: Its name or ID. Machines with another image count as outdated.
        type: text
        required: true
      - &flavor
        variable: capo_cluster_flavor
        question_name: Flavor
        question_description: Its name or ID. Machines with another flavor count as outdated.
        type: text
        required: true
      - variable: capo_cluster_cp_size
        question_name: Control-plane machines
        type: multiplechoice
        choices: ["1", "3", "5"]
        default: "3"
        required: true
      - &workers
        variable: capo_cluster_worker_size
        question_name: Workers
        type: integer
        min: 0
        max: 1000
        required: true
      - &version
        variable: capo_cluster_kubernetes_version
        question_name: Kubernetes version
        question_description: Such as 1.36.4, which needs a Machine credential. Leave it blank for servers alone.
        type: text
        required: false

  - name: capo scale
    description: Change the number of workers.
    playbook: playbooks/cluster.yml
    inventory: capo clusters
    survey:
      - *name
      - *image
      - *flavor
      - *workers
      - *version
      - variable: capo_cluster_remove_machines
        question_name: Which machines go?
        question_description: With fewer workers, their names joined by commas. Leave it blank for the highest.
        type: text
        required: false
      - &cloud_only
        variable: capo_cluster_cloud_only
        question_name: Delete nodes without draining them?
        question_description: If not, a job that deletes nodes needs a Kubernetes version or a kubeconfig credential.
        type: multiplechoice
        choices: ["false", "true"]
        default: "false"
        required: true

  - name: capo rolling update
    description: Upgrade Kubernetes, renew its certificates, and replace outdated machines.
    playbook: playbooks/rolling_update.yml
    inventory: capo clusters
    survey:
      - *name
      - *image
      - *flavor
      - *version
      - *cloud_only
      - variable: capo_cluster_rotate
        question_name: Keys to rotate
        question_description: Any of authorities, service_account_key, encryption_key and cloud_credential, with commas.
        type: text
        required: false

  - name: capo status
    description: Show a cluster, and all that is missing, outdated or unhealthy.
    playbook: playbooks/status.yml
    inventory: capo clusters
    survey:
      - *name
      - *image
      - *flavor
      - *version
      - variable: capo_cluster_fail_on_drift
        question_name: Fail if anything is amiss?
        type: multiplechoice
        choices: ["false", "true"]
        default: "false"
        required: true

  - name: capo backup
    description: Write a cluster's etcd and keys to its store, or to one archive.
    playbook: playbooks/backup.yml
    inventory: capo clusters
    survey:
      - *name
      - *image
      - *flavor
      - &running_version
        variable: capo_cluster_kubernetes_version
        question_name: Kubernetes version
        question_description: The one that the cluster runs, such as 1.36.4.
        type: text
        required: true
      - &archive
        variable: capo_cluster_backup_path
        question_name: Archive
        question_description: A file on a volume that outlasts the job. Leave it blank for the definition's store.
        type: text
        required: false

  - name: capo verify
    description: Try all that a cluster should be able to do, on every node.
    playbook: playbooks/verify.yml
    inventory: capo clusters
    survey:
      - *name
      - *image
      - *flavor
      - *running_version

  - name: capo kubeconfig
    description: Write a login for a person, whose rights come from the definition's access.
    playbook: playbooks/kubeconfig.yml
    inventory: capo clusters
    survey:
      - *name
      - *image
      - *flavor
      - *running_version
      - variable: capo_login_user
        question_name: User
        question_description: As the definition's access names them.
        type: text
        required: true
      - variable: capo_login_dest
        question_name: File
        question_description: A file on a volume that outlasts the job, such as /logins/demo.yaml.
        type: text
        required: true
      - variable: capo_login_hours
        question_name: Hours
        type: integer
        default: 24
        min: 1
        max: 8760
        required: true

  - name: capo patch
    description: Upgrade the machines' packages, and drain and reboot those that need it.
    playbook: playbooks/patch.yml
    inventory: capo clusters
    survey:
      - *name
      - *image
      - *flavor
      - *running_version
      - variable: capo_cluster_reboot
        question_name: Reboot every machine?
        question_description: If not, only those reboot that need it.
        type: multiplechoice
        choices: ["false", "true"]
        default: "false"
        required: true

  - name: capo restore
    description: Bring a cluster's control plane back from a backup.
    playbook: playbooks/restore.yml
    inventory: capo clusters
    survey:
      - *name
      - *image
      - *flavor
      - *running_version
      - *archive
      - &stored
        variable: capo_cluster_restore_from
        question_name: Backup in the store
        question_description: Its name. Leave this and the archive blank for the latest.
        type: text
        required: false
      - variable: capo_cluster_force
        question_name: Restore even if the control plane is healthy?
        question_description: All that has happened in Kubernetes since the backup is undone.
        type: multiplechoice
        choices: ["false", "true"]
        default: "false"
        required: true

  - name: capo rehearse
    description: Try a backup and an upgrade on a throwaway copy.
    playbook: playbooks/rehearse.yml
    inventory: capo clusters
    survey:
      - *name
      - *image
      - *flavor
      - variable: capo_cluster_kubernetes_version
        question_name: Kubernetes version
        question_description: The one to upgrade to. With the one that the cluster runs, only the backup is tried.
        type: text
        required: true
      - *archive
      - *stored

  - name: capo bastion
    description: Build or repair a cluster's bastion alone.
    playbook: playbooks/bastion.yml
    inventory: capo clusters
    survey:
      - *name
      - *image
      - *flavor
      - variable: capo_bastion_replace
        question_name: Replace it if it is outdated?
        type: multiplechoice
        choices: ["false", "true"]
        default: "false"
        required: true

  - name: capo adopt
    description: Take over a running cluster that another tool built. Launch it as a check first.
    playbook: playbooks/adopt.yml
    inventory: capo clusters
    survey:
      - *name
      - variable: capo_adopt_dest
        question_name: Definition
        question_description: The file to write, on a volume that outlasts the job, such as /clusters/prod.yml.
        type: text
        required: true
      - variable: capo_cluster_ssh_user
        question_name: Login
        question_description: With it and a Machine credential, a kubeadm cluster's Kubernetes is adopted too.
        type: text
        required: false
      - variable: capo_adopt_network
        question_name: Adopt the network, the router and the security groups too?
        type: multiplechoice
        choices: ["false", "true"]
        default: "false"
        required: true
      - variable: capo_adopt_undo
        question_name: Give the cluster back?
        question_description: This takes the collection's marks off again.
        type: multiplechoice
        choices: ["false", "true"]
        default: "false"
        required: true

  - name: capo destroy
    description: Remove a cluster.
    playbook: playbooks/destroy.yml
    inventory: capo clusters
    survey:
      - *name
      - variable: capo_cluster_purge_volumes
        question_name: Delete kept volumes too?
        type: multiplechoice
        choices: ["false", "true"]
        default: "false"
        required: true

  - name: capo fleet
    description: Build every cluster of the fleet, or bring it in line.
    playbook: playbooks/cluster.yml
    inventory: capo fleet
    job_slice_count: 2
    survey: []

  - name: capo maintain
    description: Heal, scale and back up every cluster of the fleet, in one pass.
    playbook: playbooks/maintain.yml
    inventory: capo fleet
    survey: []
