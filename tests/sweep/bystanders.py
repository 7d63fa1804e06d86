"""What stands beside the sweep's cluster, and how to tell the two apart in a census."""

from support.driver import KEY, SMALL
from support.runs import build
from sweep.cases import NAME

_CONFUSABLE = {
    "name": f"{NAME}-cp",
    "ssh_public_key": KEY,
    "network": {"cidr": "10.6.0.0/24"},
    "pools": [
        {
            "name": "0",
            "role": "control_plane",
            "size": 1,
            "template": SMALL | {"data_volumes": [{"name": "x", "size": 1}]},
        }
    ],
}


def set_up(op):
    """A cluster with a confusable name, and hand-made resources with the very names that ours will have."""
    build(op, _CONFUSABLE)
    sdk, network = op.sdk, op.network(NAME, "10.6.0.0/24")[0]
    sdk.network.create_port(name=f"{NAME}-cp-0-0", network_id=network.id)
    sdk.network.create_security_group(name=f"{NAME}-control-plane")
    sdk.network.create_router(name=NAME)
    sdk.network.create_ip(floating_network_id=sdk.network.find_network("public").id)
    sdk.compute.create_server_group(name=f"{NAME}-cp", policy="affinity")
    sdk.compute.create_keypair(name=f"capo-{NAME}", public_key=KEY)
    sdk.block_storage.wait_for_status(
        sdk.block_storage.create_volume(name=f"{NAME}-cp-0-etcd", size=1), "available", interval=0.3
    )
    return _by_id(op.project.census())


def _by_id(census):
    return {
        (kind, record.get("id") or record["name"]): record for kind, records in census.items() for record in records
    }


def ours(op, bystanders):
    """All else that the project holds, by kind. Fails if a bystander has changed in any field."""
    now = _by_id(op.project.census())
    for key, before in bystanders.items():
        assert key in now, f"{key} is gone"
        changed = {
            field: (value, now[key].get(field)) for field, value in before.items() if now[key].get(field) != value
        }
        assert not changed, f"{key} changed: {changed}"
    found = {}
    for key in now.keys() - bystanders.keys():
        found.setdefault(key[0], []).append(now[key])
    return found


def shape(op, held):
    """A cluster without its ids, addresses and times, so that two builds can be compared."""
    names = {record.get("id"): record.get("name") for records in held.values() for record in records}
    public = {address["floating_ip_address"] for address in held.get("floatingips", ())}
    public |= {
        ip["ip_address"]
        for each in held.get("routers", ())
        for ip in each["external_gateway_info"]["external_fixed_ips"]
    }
    addresses = {ip["ip_address"]: port["name"] for port in held.get("ports", ()) for ip in port["fixed_ips"]}

    def named(record_id):
        name = names.get(record_id, record_id)
        return "made by Octavia" if str(name).startswith(("octavia-lb-", "lb-")) else name

    def source(cidr):
        return "ours" if cidr[:-3] in public else cidr

    def balancer(record):
        listeners = [op.sdk.load_balancer.get_listener(each["id"]) for each in record["listeners"]]
        pools = [op.sdk.load_balancer.get_pool(each["id"]) for each in record["pools"]]
        members = [
            (each.name, addresses[each.address]) for pool in pools for each in op.sdk.load_balancer.members(pool)
        ]
        allowed = [sorted(map(source, each.allowed_cidrs or ())) for each in listeners]
        return record["provisioning_status"], allowed, members, [bool(pool.health_monitor_id) for pool in pools]

    def rule(each):
        return [
            *(each[key] for key in ("direction", "ethertype", "protocol", "port_range_min")),
            source(each["remote_ip_prefix"] or ""),
            named(each["remote_group_id"]),
        ]

    details = {
        "servers": lambda each: (each["status"], each["key_name"]),
        "server_groups": lambda each: [named(member) for member in each["members"]],
        "volumes": lambda each: (each["status"], [named(one["server_id"]) for one in each["attachments"]]),
        "ports": lambda each: (
            each["device_owner"].partition(":")[0],
            named(each["device_id"]),
            sorted(map(named, each["security_groups"])),
        ),
        "trunks": lambda each: named(each["port_id"]),
        "floatingips": lambda each: named(each["port_id"]),
        "security_groups": lambda each: sorted(map(str, map(rule, each["security_group_rules"]))),
        "loadbalancers": balancer,
    }
    return {
        kind: sorted(
            str(
                (
                    named(each.get("id")) or each.get("name"),
                    sorted(each.get("tags") or ()),
                    details.get(kind, bool)(each),
                )
            )
            for each in records
        )
        for kind, records in held.items()
    }
