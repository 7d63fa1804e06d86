# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Which ports a machine is to have: one for each match of `networks`, then `ports`, or else one on the cluster."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from ..._model.marks import digest
from ..._model.resources import Resource
from ..._model.snapshot import Record
from ..._spec.fields import repeated
from ..._spec.machine import MachineSpec
from ..._spec.ports import NetworkSpec, PortSpec
from ..common.addresses import subnet_holding
from ..common.context import Context
from ..common.infrastructure import Infrastructure
from ..common.lookup import Lookup, shown

# pylint: disable-next=unsupported-binary-operation
Fixed = tuple[tuple[Record, str | None], ...]  # subnets, each with a chosen address or none


@dataclass(frozen=True)
class DesiredPort:
    suffix: str
    network: Record
    fixed: Fixed
    spec: PortSpec

    def fits(self, port: Resource) -> bool:
        """Whether an existing port can serve. All else about a port can change in place."""
        record, spec = port.record, self.spec
        for subnet, address in self.fixed:
            there = [fixed["ip_address"] for fixed in record["fixed_ips"] if fixed["subnet_id"] == subnet["id"]]
            if not there or address not in (None, *there):
                return False
        profile = spec.profile or {}
        same_profile = profile.items() <= record.get("binding:profile", profile).items()
        return (
            record["network_id"] == self.network["id"]
            and spec.mac_address in (None, record["mac_address"])
            and spec.vnic_type in (None, record.get("binding:vnic_type"))
            and same_profile
        )


def layout_digest(ports: list[DesiredPort]) -> str:
    return digest([[port.suffix, port.network["id"]] for port in ports])


def subnets_of(ctx: Context, network_id: str) -> list[Record]:
    subnets = {subnet["id"]: subnet for subnet in ctx.snapshot.all("subnet")} | ctx.subnets
    return [subnet for subnet in subnets.values() if subnet["network_id"] == network_id]


def as_they_are(ctx: Context, spec: MachineSpec, ports: list[Resource]) -> list[DesiredPort]:
    """For a machine whose definition is silent on its ports."""
    return [
        DesiredPort(port.label, _network(ctx, port.record["network_id"]), (), PortSpec(spec.at("ports")))
        for port in ports
    ]


def desired_ports(ctx: Context, lookup: Lookup, infra: Infrastructure, spec: MachineSpec) -> list[DesiredPort] | None:
    """None if a reference does not resolve."""
    ctx.owned.need("network", "subnet")
    found = [each for entry in spec.networks or () for each in _from_networks(ctx, lookup, entry)]
    found += [_from_port(ctx, lookup, infra, port) for port in spec.ports or ()]
    if not spec.networks and not spec.ports:
        found = [_from_port(ctx, lookup, infra, PortSpec(spec.at("networks")))]
    if not all(found):
        return None
    ports = [
        DesiredPort(port.name_suffix or str(index), network, fixed, port)
        for index, (network, fixed, port) in enumerate(filter(None, found))
    ]
    for suffix in repeated(port.suffix for port in ports):
        ctx.plan.refuse(spec.at("ports"), f"the name_suffix {suffix!r} is also the number of another port")
    return ports


def _network(ctx: Context, network_id: str) -> Record:
    return next((each for each in ctx.snapshot.all("network") if each["id"] == network_id), {"id": network_id})


def _from_networks(ctx: Context, lookup: Lookup, entry: NetworkSpec) -> Iterator[tuple[Record, Fixed, PortSpec] | None]:
    networks = lookup.many("network", entry.network) if entry.network else []
    ids = {network["id"] for network in networks}
    if entry.network and not networks:
        yield None
        return
    places: list[tuple[Record, list[Record], bool]] = [(each, subnets_of(ctx, each["id"]), False) for each in networks]
    if entry.subnets:
        matches = [
            lookup.many("subnet", ref, lambda each: not ids or each["network_id"] in ids) for ref in entry.subnets
        ]
        subnets = {subnet["id"]: subnet for found in matches for subnet in found}
        places = [(_network(ctx, each["network_id"]), [each], True) for each in subnets.values() if all(matches)]
    if entry.fixed_ip and places:
        fitting = [place for place in places if subnet_holding(entry.fixed_ip, place[1])]
        if len(fitting) != 1:
            cidrs = ", ".join(subnet["cidr"] for place in places for subnet in place[1]) or "none"
            lookup.refuse(f"{entry.where}.fixed_ip", f"{entry.fixed_ip} must lie in just one of the subnets {cidrs}")
            places = []
    if not places:
        yield None
    for network, candidates, named in places:
        holder = subnet_holding(entry.fixed_ip, candidates) if entry.fixed_ip else None
        fixed: Fixed = ((holder, entry.fixed_ip),) if holder else ((candidates[0], None),) if named else ()
        yield network, fixed, PortSpec(entry.where, pod_network=entry.pod_network)


def _from_port(
    ctx: Context, lookup: Lookup, infra: Infrastructure, port: PortSpec
) -> tuple[Record, Fixed, PortSpec] | None:
    network = lookup.one("network", port.network) if port.network else None
    if port.network and not network:
        return None
    chosen: list[tuple[Record | None, str | None]] = []
    for fixed in port.fixed_ips:
        subnet = None
        if fixed.subnet:
            planned = (each for each in ctx.subnets.values() if fixed.subnet.matches(each) and not network)
            on_network = network["id"] if network else None
            subnet = next(planned, None) or lookup.one("subnet", fixed.subnet, _on(on_network))
            if not subnet:
                return None
            on_cluster = infra.network and infra.network["id"] == subnet["network_id"]
            network = network or (infra.network if on_cluster else _network(ctx, subnet["network_id"]))
        chosen.append((subnet, fixed.ip_address))
    if not network and not infra.network:
        lookup.refuse(port.where, _no_network(ctx, infra))
        return None
    if not network and not chosen:
        chosen = [(subnet, None) for subnet in infra.subnets]
    return _with_subnets(ctx, lookup, network or infra.network or {}, chosen, port)


def _on(network_id: str | None) -> Callable[[Record], bool]:
    return lambda subnet: network_id in (None, subnet["network_id"])


def _with_subnets(
    ctx: Context, lookup: Lookup, network: Record, chosen: list[tuple[Record | None, str | None]], port: PortSpec
) -> tuple[Record, Fixed, PortSpec] | None:
    fixed = []
    for named, address in chosen:
        candidates = [named] if named else subnets_of(ctx, network["id"])
        subnet = subnet_holding(address, candidates) if address else named
        if not subnet:
            cidrs = " or ".join(each["cidr"] for each in candidates) or f"any subnet of {shown(network)}"
            lookup.refuse(f"{port.where}.fixed_ips", f"{address} is not in {cidrs}")
            return None
        fixed.append((subnet, address))
    return network, tuple(fixed), port


def _no_network(ctx: Context, infra: Infrastructure) -> str:
    if not ctx.cluster:
        return "a machine outside a cluster needs a network: give networks, or ports with a network"
    if infra.anchor:
        return f"the cluster {ctx.cluster} has no network: give it a network.cidr, or name a network here"
    return f"there is no cluster {ctx.cluster} in this project: make it with os_capo_cluster, or name a network here"
