---
major_changes:
  - roles - ``capo_cluster_load_balancers`` puts load balancers in front of pools. Their members follow scaling and rolls.
  - >-
    roles - ``--check --diff`` shows each resource with its old and new values under its stage, with a total. Runs print
    plain tables, and end with what changed and what to do next.
minor_changes:
  - status - shows images, balancers, all that would change, and the rules that others added. ``fail_on_drift`` makes it fail.
  - roles - ``report_path`` writes a playbook's plan and result as JSON.
  - roles, os_server_group - ``remove_machines`` chooses who goes when a pool shrinks.
  - os_capo_cluster - takes ``api.flavor`` and ``api.availability_zone``, and returns ``load_balancers``.
  - os_capo_plan - returns ``changes``, ``findings`` and ``exists``.
  - modules, cluster inventory - a machine has ``image`` and ``image_id``.
  - >-
    modules - warn of an API address that changes, a bastion with no key, and ``purge_volumes`` in a replacement.
  - destroy - for a name that does not exist, it lists those that do.
  - AWX - ``awx/machines.capo.yml`` is an inventory source.
bugfixes:
  - playbooks - a slice of a fleet that has no host succeeds.
