---
# See ../config.yml.
scenario:
  name: capo_bastion
