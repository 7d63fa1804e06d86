---
galaxy_info:
  author: capo.infra contributors
  description: Takes over a running cluster that another tool built.
  license: GPL-3.0-or-later
  min_ansible_version: '2.18'
  galaxy_tags:
    - openstack
    - kubernetes
dependencies: []
