---
major_changes:
  - >-
    adopt - the playbook ``adopt``, the role ``capo_adopt`` and the module ``os_capo_adopt`` take over a running cluster
    from CAPO, kOps or Terraform, and can give it back.
minor_changes:
  - modules - a machine has ``adopted``, and ``slot``, the name that its replacement gets.
bugfixes:
  - modules - a replacement keeps a data volume that Nova was told to delete with its server.
