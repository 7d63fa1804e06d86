---
# The machines of every cluster in the project, as an inventory source. See docs/awx.md.
plugin: capo.infra.cluster
