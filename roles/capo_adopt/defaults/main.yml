---
capo_adopt_dest:
capo_adopt_pools:
capo_adopt_bastion:
capo_adopt_network: false
capo_adopt_undo: false
