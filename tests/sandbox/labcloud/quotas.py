"""The quotas that each service ships with, and where an admin sets them."""

STOCK = {
    "nova": {
        "instances": 10,
        "cores": 20,
        "ram": 51200,
        "key_pairs": 100,
        "metadata_items": 128,
        "server_groups": 10,
        "server_group_members": 10,
    },
    "neutron": {
        "network": 100,
        "subnet": 100,
        "port": 500,
        "router": 10,
        "floatingip": 50,
        "security_group": 10,
        "security_group_rule": 100,
        "trunk": -1,
    },
    "cinder": {"volumes": 10, "gigabytes": 1000, "snapshots": 10, "per_volume_gigabytes": -1},
    "octavia": {"load_balancer": -1, "listener": -1, "pool": -1, "member": -1, "health_monitor": -1},
}
# service: (path, key of the body, what lets a limit go below present use)
REQUESTS = {
    "nova": ("/os-quota-sets", "quota_set", {"force": True}),
    "neutron": ("/v2.0/quotas", "quota", {"force": True}),
    "cinder": ("/os-quota-sets", "quota_set", {}),
    "octavia": ("/v2/lbaas/quotas", "quota", {}),
}


def service_of(name: str) -> str:
    if name.startswith(("volumes_", "gigabytes_")):  # for one volume type
        return "cinder"
    for service, limits in STOCK.items():
        if name in limits:
            return service
    raise ValueError(f"unknown quota {name!r}")
