---
namespace: capo
name: infra
version: 0.2.0
readme: README.md
authors:
  - The capo.infra contributors
description: Builds and keeps Kubernetes clusters on OpenStack, with no management cluster and no state file.
license:
  - GPL-3.0-or-later
tags: [cloud, infrastructure, openstack, kubernetes]
# Galaxy demands an address; this placeholder stands until the project has a public home.
repository: https://example.org/capo.infra
build_ignore:
  - ".*"
  - "*.tar.gz"
  - Makefile
  - awx
  - changelogs/.plugin-cache.yaml
  - extensions
  - playbooks/collections
  - pyproject.toml
  - tests
