---
capo_pool_replace: false
