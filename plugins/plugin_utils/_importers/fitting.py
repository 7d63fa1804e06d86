# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What the planner would refuse in any cloud, in a definition whose options are valid one by one."""

from __future__ import annotations

from collections.abc import Iterator
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network

from .definition import Definition
from .fields import origin

Networks = list[IPv4Network | IPv6Network]


def fit(definition: Definition) -> None:
    networks = [ip_network(cidr) for cidr in definition.cidrs]
    has_ipv4 = any(network.version == 4 for network in networks)
    isolated = definition.network.get("external_network") is False and "router" not in definition.network
    if networks and (isolated or not has_ipv4):
        _drop_floating_ips(definition)
    if definition.api.get("load_balancer"):
        _fit_api_sources(definition, networks)
    _check_addresses(definition, networks)
    _fit_volume_zones(definition)


def _drop_floating_ips(definition: Definition) -> None:
    for name, holder in [("the API", definition.api), *definition.machines().items()]:
        on_cluster_network = not holder.get("networks") and "network" not in holder.get("ports", [{}])[0]
        if on_cluster_network and holder.get("floating_ip", name == "bastion"):
            holder["floating_ip"] = False
            definition.manifest.note(f"{name} gets no floating IP, since the cluster's network has no IPv4 way out")


def _fit_api_sources(definition: Definition, networks: Networks) -> None:
    """A load balancer has one address, and admits only sources of that family."""
    sources = definition.api.get("allowed_cidrs", [])
    if not sources:
        return
    family = min(each.version for each in networks or map(ip_network, sources))
    kept = [cidr for cidr in sources if ip_network(cidr).version == family]
    for cidr in (cidr for cidr in sources if ip_network(cidr).version != family):
        problem = f"{cidr} is not IPv{family}, as the load balancer's address is"
        if not kept:  # with no source left, it would admit everyone
            raise origin(cidr).refusal(problem)
        definition.manifest.warn(origin(cidr), f"{problem}, so it is left out")
    definition.api["allowed_cidrs"] = kept


def _check_addresses(definition: Definition, networks: Networks) -> None:
    taken = set()
    for text in _cluster_addresses(definition):
        address = ip_address(text)
        network = next((each for each in networks if address in each), None)
        if networks and not network:
            raise origin(text).refusal(f"{text} is not in {' or '.join(definition.cidrs)}")
        if network and address in (network[0], network[1], network[-1]):
            raise origin(text).refusal(f"{text} is the network, gateway or broadcast address of {network}")
        if address in taken:
            raise origin(text).refusal(f"{text} is asked for twice")
        taken.add(address)
    floating = set()
    for holder in (definition.api, *definition.machines().values()):
        if isinstance(held := holder.get("floating_ip"), str):
            if held in floating:
                raise origin(held).refusal(f"{held} is asked for twice")
            floating.add(held)


def _cluster_addresses(definition: Definition) -> Iterator[str]:
    """The fixed addresses on the cluster's own network."""
    if "fixed_ip" in definition.api:
        yield definition.api["fixed_ip"]
    for machine in definition.machines().values():
        for port in machine.get("ports", ()):
            fixed = port.get("fixed_ips", ())
            elsewhere = any(each["subnet"] not in definition.subnet_names for each in fixed if "subnet" in each)
            if "network" not in port and not elsewhere:
                yield from (each["ip_address"] for each in fixed if "ip_address" in each)


def _fit_volume_zones(definition: Definition) -> None:
    zoned = {pool["name"] for pool in definition.pools if "availability_zones" in pool}
    for name, machine in definition.machines().items():
        if name in zoned or "availability_zone" in machine:
            continue
        for volume in (machine.get("root_volume", {}), *machine.get("data_volumes", ())):
            if volume.get("availability_zone") == "machine":
                del volume["availability_zone"]
                definition.manifest.note(f"{name} names no zone, so its volumes cannot insist on their machine's")
