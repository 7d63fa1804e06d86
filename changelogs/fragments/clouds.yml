---
security_fixes:
  - >-
    os_capo_cluster - with a load balancer, ``api.allowed_cidrs`` now also guards the control plane's own addresses,
    which admitted everyone. The next run narrows that rule on an existing cluster.
minor_changes:
  - os_capo_cluster - ``purge_services`` lets a destroy delete the load balancers of the cluster's Services.
  - os_capo_info - returns ``faults``, the failures that the cloud shows, and ``status`` prints them.
  - machines - ``user_data`` may be binary, and text that is too long for Nova is compressed.
  - machines - an image's name also finds hidden images, and an ambiguous name lists what differs.
bugfixes:
  - os_capo_cluster - works where Octavia's default provider is OVN, also with ``api.allowed_cidrs``.
  - os_capo_cluster - a destroy removes routes through the cluster's subnet, and needs Octavia only where there is a balancer.
  - os_capo_cluster - a balancer that Octavia rejects leaves no port, and one in ERROR stops only the runs that change it.
  - os_capo_cluster - a lone control-plane machine on another network keeps the API's floating IP.
  - machines - address pairs on another project's network, and the quota of the default volume type, are checked first.
  - machines - multiattach volumes can be attached, and a failed delete or detach is reported at once.
  - machines - a server that was resized or rebuilt by hand shows as drift.
  - machines - a list of references may be text with commas, and a fault in ``machine_defaults`` is told once.
