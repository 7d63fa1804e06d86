---
# See ../config.yml.
ansible:
  playbooks:
    destroy: destroy.yml
scenario:
  name: capo_adopt
  test_sequence: [create, prepare, converge, idempotence, verify, destroy]
