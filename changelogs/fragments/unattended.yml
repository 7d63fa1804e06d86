---
major_changes:
  - >-
    playbooks - ``maintain`` heals machines, scales pools that have ``autoscale``, renews certificates, defragments etcd and
    backs up, in one pass that is made to run from a timer. It can write metrics for Prometheus.
  - >-
    roles - ``capo_cluster_backups`` keeps backups in S3, Swift or a folder, encrypted with age, read back and thinned.
    ``rolling_update`` then takes one before an upgrade or a rotation, and ``status`` names one that is overdue.
  - playbooks - ``rehearse`` tries a backup and an upgrade on a throwaway copy, through the module ``os_capo_rehearsal``.
minor_changes:
  - awx - has the templates ``capo maintain``, with a schedule, and ``capo rehearse``. The execution environment has rclone and age.
  - destroy - notes on a cluster with Kubernetes that it has begun, and clears what a killed rehearsal has left.
  - os_capo_kubernetes - takes the actions ``store``, ``defragment``, ``reboot``, ``fence``, ``release`` and ``note``.
  - backup - no longer needs room for a second copy of the snapshot on the controller.
