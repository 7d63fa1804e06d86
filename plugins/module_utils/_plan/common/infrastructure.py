# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What a cluster offers its machines.

The cluster's settings are noted in the mark of its control-plane security group, the anchor.
That is how a pool learns of them with no definition at hand.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from ..._model.kinds import BALANCER
from ..._model.marks import Note, Slot
from ..._model.resources import CONTROL_PLANE, Resource
from ..._model.snapshot import Record
from ..._spec.kubernetes import ROUTED
from ..._spec.pool import BASTION
from .context import Context
from .ledger import OWN_TAGS, recorded_in

BALANCED, VIP, ON_MACHINE, EXTERNAL = "lb", "vip", "machine", "external"
PRIVATE, FLOATING, BY_NAME = "private", "floating", "name"  # how an adopted Kubernetes knows its API
API_PORT, API_ADDRESS = "api-port", "api-address"
DEFAULT_API_PORT = 6443
ID_START = 13  # characters of an id that a mark records


class Member(NamedTuple):
    name: str
    address: str
    port: int


@dataclass
class Balancer:
    """A load balancer as the plan so far leaves it. Its listeners and pools go by the listener's port."""

    resource: Resource
    ready: tuple[int, ...] = ()  # Octavia takes the next change only after these steps
    listeners: dict[int, Resource] | None = None
    pools: dict[int, Resource] | None = None
    members: dict[int, set[Member]] = field(default_factory=dict)
    earlier_ports: tuple[str, ...] = ()  # of the one that it succeeds, which may still hold its floating IP

    @property
    def label(self) -> str:
        """Its name in `load_balancers`; empty for the API's."""
        return self.resource.label

    @property
    def machine_pools(self) -> list[str]:
        return list(filter(None, self.resource.mark.note(Note.POOLS).split(",")))


@dataclass
class Infrastructure:
    anchor: Resource | None = None
    network: Record | None = None
    subnets: list[Record] = field(default_factory=list)
    groups: dict[str, Resource] = field(default_factory=dict)
    tags: tuple[str, ...] | None = None
    vip: Resource | None = None
    balancer: Balancer | None = None
    pool_balancers: dict[str, Balancer] = field(default_factory=dict)  # by label
    floating_ip: Record | None = None
    backends: dict[Slot, str] = field(default_factory=dict)  # the control plane's addresses

    def note(self, key: str) -> str:
        return self.anchor.mark.note(key) if self.anchor else ""

    @property
    def life(self) -> str:
        """Tells this cluster from an earlier one of the same name."""
        return self.anchor.id[:8] if self.anchor else ""

    @property
    def identity(self) -> str:
        """The life in which its Kubernetes was initialised."""
        return self.life if self.note(Note.INITIALISED) in ("", "1") else self.note(Note.INITIALISED)

    @property
    def api_mode(self) -> str:
        return self.note(Note.API_MODE)

    @property
    def api_ports(self) -> list[int]:
        return [int(port) for port in self.note(Note.API_PORTS).split(",") if port]

    @property
    def routed_pods(self) -> str | None:
        """The pods' CIDR, where their packets cross the network as they are."""
        return self.note(Note.POD_CIDR) if self.note(Note.POD_NETWORK) == ROUTED else None

    @property
    def api_subnet(self) -> Record | None:
        return self.subnets[0] if self.subnets else None

    @property
    def private_api_address(self) -> str | None:
        if self.balancer:
            return str(self.balancer.resource.record["vip_address"])
        if self.vip:
            return self.address_of(self.vip)
        if self.api_mode == ON_MACHINE:
            return self.note(Note.API_FIXED_IP) or next(iter(self.backends.values()), None)
        return None

    @property
    def balancers(self) -> list[Balancer]:
        return [*filter(None, [self.balancer]), *self.pool_balancers.values()]

    def balancers_of(self, pool: str) -> list[Balancer]:
        return [each for each in self.pool_balancers.values() if pool in each.machine_pools]

    @property
    def api_address(self) -> str | None:
        return str(self.floating_ip["floating_ip_address"]) if self.floating_ip else self.private_api_address

    def managed_group(self, role: str | None) -> str | None:
        group = self.groups.get(role or "")
        return group.id if group and (role == BASTION or not self.note(Note.UNMANAGED)) else None

    def address_of(self, port: Resource) -> str | None:
        """The port's address on the cluster's network, in the API's family."""
        if not self.network or not self.api_subnet or port.record["network_id"] != self.network["id"]:
            return None
        return port.record["ip"].get(str(self.api_subnet["ip_version"]))

    def management_port(self, ports: list[Resource]) -> Resource | None:
        """The first on the cluster's network, or else the first."""
        on_network = (port for port in ports if self.network and port.record["network_id"] == self.network["id"])
        return next(on_network, ports[0] if ports else None)

    def address_among(self, ports: list[Resource]) -> str | None:
        port = self.management_port(ports)
        return self.address_of(port) if port else None

    def enlist(self, slot: Slot, ports: list[Resource]) -> None:
        if address := self.address_among(ports):
            self.backends[slot] = address


def group_part(role: str) -> str:
    return f"group:{role}"


def read_infrastructure(ctx: Context) -> Infrastructure:
    """The cluster as it stands."""
    if not ctx.cluster:
        return Infrastructure()
    owned = ctx.owned
    owned.need("security_group", "network", "subnet", "port", "floating_ip")
    found = {role: owned.one("security_group", group_part(role)) for role in (CONTROL_PLANE, "worker", BASTION)}
    groups = {role: group for role, group in found.items() if group}
    infra = Infrastructure(anchor=groups.get(CONTROL_PLANE), groups=groups, vip=owned.one("port", API_PORT))
    if infra.note(Note.ADOPTING):
        ctx.plan.refuse(
            "", f"The adoption of {ctx.cluster}, or its undoing, was stopped. Run the playbook adopt again."
        )
    _read_network(ctx, infra)
    if infra.anchor:
        infra.tags = recorded_in(infra.note(OWN_TAGS), sorted(infra.anchor.record.get("tags") or ()))
    if infra.api_mode == BALANCED and BALANCER in ctx.snapshot.services:
        balancer = owned.one("load_balancer", "balancer")
        infra.balancer = Balancer(balancer) if balancer else None
    if infra.note(Note.HAS_BALANCERS) and BALANCER in ctx.snapshot.services:
        labelled = [each for each in owned.all("load_balancer") if each.label]
        owned.refuse_twins(labelled)
        infra.pool_balancers = {each.label: Balancer(each) for each in sorted(labelled, key=lambda each: each.label)}
    ours, own_address = owned.one("floating_ip", API_ADDRESS), infra.note(Note.API_FLOATING)
    users = (each for each in ctx.snapshot.all("floating_ip") if each["floating_ip_address"] == own_address)
    infra.floating_ip = next(users, ours.record if ours and own_address != "0" else None)
    for slot in dict.fromkeys(port.mark.slot for port in owned.all("port")):
        ports = sorted(owned.of("port", slot), key=lambda port: int(port.mark.note(Note.POSITION) or 0))
        if ports[0].mark.note(Note.ROLE) == CONTROL_PLANE:
            infra.enlist(slot, ports)
    return infra


def _read_network(ctx: Context, infra: Infrastructure) -> None:
    if start := infra.note(Note.NETWORK):
        infra.network = next((each for each in ctx.snapshot.all("network") if each["id"].startswith(start)), None)
        subnets = [each for each in ctx.snapshot.all("subnet") if each["network_id"].startswith(start)]
        starts = filter(None, infra.note(Note.SUBNETS).split(","))
        infra.subnets = [subnet for each in starts for subnet in subnets if subnet["id"].startswith(each)]
    elif network := ctx.owned.one("network", "network"):
        infra.network = network.record
        ours = (ctx.owned.one("subnet", f"subnet:{family}") for family in (4, 6))
        infra.subnets = [subnet.record for subnet in ours if subnet]
