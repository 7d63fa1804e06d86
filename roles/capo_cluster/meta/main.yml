---
galaxy_info:
  author: capo.infra contributors
  description: Builds, rolls, shows and destroys the OpenStack side of a Kubernetes cluster.
  license: GPL-3.0-or-later
  min_ansible_version: '2.18'
  galaxy_tags:
    - openstack
    - kubernetes
dependencies: []
