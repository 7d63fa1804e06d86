---
bugfixes:
  - >-
    os_capo_cluster - where the API is on a VIP, the control plane's security group admits VRRP from its own machines.
    Without that, each keepalived took the address. The next run adds the rule to an existing cluster.
