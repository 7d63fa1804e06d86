"""What Neutron and Octavia hold about the networks that have guests."""

from dataclasses import dataclass
from ipaddress import ip_network
from typing import Any
from urllib.parse import urlencode

from ..direct import as_admin
from .places import BEHIND_A_PROXY, TO_THE_FRONT

Record = dict[str, Any]


@dataclass
class Network:
    id: str
    mtu: int
    subnets: list[Record]
    ports: list[Record]  # each with its groups' `rules`, in which `remotes` is a list of prefixes
    floating_ips: list[Record]
    balancers: list[Record]  # each with its `listeners`, and those with their `pool`, its `members` and `monitor`
    ovn_balancers: list[Record]
    is_behind_a_proxy: bool
    front_ports: list[int]


def is_ipv4(prefix: str) -> bool:
    return ip_network(prefix, strict=False).version == 4


def fixed_addresses(port: Record) -> list[str]:
    return [each["ip_address"] for each in port["fixed_ips"] if is_ipv4(each["ip_address"])]


def neutron(key: str, field: str, values: set[str]) -> list[Record]:
    query = urlencode({field: sorted(values)}, doseq=True)
    return as_admin().list("neutron", f"/v2.0/{key.replace('_', '-')}?{query}", key) if values else []


def octavia(path: str, key: str) -> list[Record]:
    found = as_admin().list("octavia", f"/v2/lbaas/{path}", key)
    return [each for each in found if each["admin_state_up"] and "DELETE" not in each["provisioning_status"]]


def add_rules(ports: list[Record]) -> None:
    rules = neutron(
        "security_group_rules", "security_group_id", {id_ for port in ports for id_ in port["security_groups"]}
    )
    rules = [rule for rule in rules if rule["ethertype"] == "IPv4"]
    named = {rule["remote_address_group_id"] for rule in rules} - {None}
    address_groups = {each["id"]: each["addresses"] for each in neutron("address_groups", "id", named)}
    for rule in rules:
        if group := rule["remote_group_id"]:  # as on OVN, it does not cover its ports' address pairs
            rule["remotes"] = [ip for port in ports if group in port["security_groups"] for ip in fixed_addresses(port)]
        elif group := rule["remote_address_group_id"]:
            rule["remotes"] = list(filter(is_ipv4, address_groups.get(group, ())))
        else:
            rule["remotes"] = [rule["remote_ip_prefix"] or "0.0.0.0/0"]
    for port in ports:
        port["rules"] = [rule for rule in rules if rule["security_group_id"] in port["security_groups"]]


def read_balancers(network_id: str) -> list[Record]:
    found = octavia(f"loadbalancers?vip_network_id={network_id}", "loadbalancers")
    balancers = [each for each in found if is_ipv4(each["vip_address"])]
    for balancer in balancers:
        pools = {each["id"]: each for each in octavia(f"pools?loadbalancer_id={balancer['id']}", "pools")}
        for id_, pool in pools.items():
            pool["members"] = octavia(f"pools/{id_}/members", "members")
            pool["monitor"] = next(iter(octavia(f"healthmonitors?pool_id={id_}", "healthmonitors")), None)
        listeners = octavia(f"listeners?loadbalancer_id={balancer['id']}", "listeners")
        balancer["listeners"] = [
            each | {"pool": pools[each["default_pool_id"]]}
            for each in listeners
            if each["default_pool_id"] in pools and each["protocol"] not in ("UDP", "SCTP")
        ]
    return balancers


def read(servers: set[str]) -> list[Network]:
    ids = {port["network_id"] for port in neutron("ports", "device_id", servers)}
    subnets, ports = neutron("subnets", "network_id", ids), neutron("ports", "network_id", ids)
    floating_ips = neutron("floatingips", "project_id", {port["project_id"] for port in ports})
    add_rules(ports)
    networks = []
    for record in neutron("networks", "id", ids):
        own = {port["id"]: port for port in ports if port["network_id"] == record["id"]}
        balanced = any(port["device_owner"] == "Octavia" for port in own.values())
        balancers = read_balancers(record["id"]) if balanced else []
        networks.append(
            Network(
                record["id"],
                record["mtu"],
                [each for each in subnets if each["network_id"] == record["id"] and each["ip_version"] == 4],
                list(own.values()),
                [each for each in floating_ips if each["port_id"] in own],
                [each for each in balancers if each["provider"] != "ovn"],
                [each for each in balancers if each["provider"] == "ovn"],
                BEHIND_A_PROXY in record["tags"],
                [int(tag.removeprefix(TO_THE_FRONT)) for tag in record["tags"] if tag.startswith(TO_THE_FRONT)],
            )
        )
    return networks
