# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""References to what the old tool made for the old cluster become references to what is made for the new one."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from .definition import Definition, Options, Reference, options
from .fields import origin


@dataclass(frozen=True)
class Known:
    """How a file can point at one resource of the old cluster."""

    name: str  # a regular expression
    ids: tuple[str, ...] = ()
    description: str | None = None  # a regular expression
    tags: tuple[str, ...] = ()
    cidr: str | None = None

    def clue(self, reference: Reference | None) -> str | None:
        """The value that shows that the reference means this resource."""
        if not isinstance(reference, dict):
            return reference if reference and (reference in self.ids or re.fullmatch(self.name, reference)) else None
        if "name" in reference:
            return self.clue(reference["name"])
        if "description" in reference:
            described = self.description and re.fullmatch(self.description, reference["description"])
            return reference["description"] if described else None
        if "cidr" in reference:
            return reference["cidr"] if reference["cidr"] == self.cidr else None
        tags = reference.get("tags", [])
        return tags[0] if tags and list(reference) == ["tags"] and set(tags) <= set(self.tags) else None


@dataclass
class Generated:
    network: Known | None = None
    subnets: list[Known] = field(default_factory=list)  # in the order of the definition's CIDRs
    router: Known | None = None
    groups: dict[str, Known] = field(default_factory=dict)  # by role


def redirect(definition: Definition, old: Generated) -> None:
    mapper = _Mapper(definition, old)
    if mapper.means(old.router, definition.network.get("router"), "router"):
        del definition.network["router"]
    roles = {pool["name"]: pool["role"] for pool in definition.pools}
    for name, machine in definition.machines().items():
        mapper.move_networks(machine)
        for port in machine.get("ports", ()):
            mapper.move_port(port)
        if subnet := mapper.new_subnet(machine.get("access_subnet")):
            machine["access_subnet"] = subnet
        for holder in (machine, *machine.get("ports", ())):
            mapper.drop_groups(holder, roles.get(name, "bastion"))
        if machine.get("security_groups") == []:  # on a port, an empty list still keeps the machine's groups off
            del machine["security_groups"]
    for rule in definition.security.get("rules", ()):
        for role, group in old.groups.items():
            if mapper.means(group, rule.get("remote_group"), "security group"):
                del rule["remote_group"]
                rule["remote_roles"] = [role]


@dataclass
class _Mapper:
    definition: Definition
    old: Generated

    def means(self, known: Known | None, reference: Reference | None, what: str) -> bool:
        clue = known.clue(reference) if known else None
        if clue:
            message = f"names the old cluster's {what}, so the new cluster's own takes its place"
            self.definition.manifest.warn(origin(clue), message)
        return bool(clue)

    def new_subnet(self, reference: Reference | None) -> str | None:
        pairs = zip(self.old.subnets, self.definition.subnet_names, strict=False)
        return next((name for known, name in pairs if self.means(known, reference, "subnet")), None)

    def move_networks(self, machine: Options) -> None:
        """Only a port can ask for a network that is yet to be made. Later entries follow, to keep their order."""
        entries = machine.get("networks", [])
        first = next((index for index, entry in enumerate(entries) if self._is_old(entry)), None)
        if first is not None:
            ports = [port for entry in entries[first:] for port in _as_ports(entry)]
            machine["ports"] = ports + machine.get("ports", [])
            del entries[first:]
            if not entries:
                del machine["networks"]

    def _is_old(self, entry: Options) -> bool:
        if "network" in entry:
            return bool(self.old.network and self.old.network.clue(entry["network"]))
        return any(known.clue(subnet) for known in self.old.subnets for subnet in entry.get("subnets", ()))

    def move_port(self, port: Options) -> None:
        on_old_network = self.means(self.old.network, port.get("network"), "network")
        if on_old_network:
            del port["network"]
        if "network" in port:
            return
        for fixed in (each for each in port.get("fixed_ips", ()) if "subnet" in each):
            subnet = self.new_subnet(fixed["subnet"])
            if subnet or on_old_network:  # whichever way it is named, a subnet there is the old cluster's
                fixed["subnet"] = subnet or self.definition.subnet_names[0]

    def drop_groups(self, holder: Options, role: str) -> None:
        """The managed group of a machine's role is added anyway."""
        for group in list(holder.get("security_groups", ())):
            owners = {owner: clue for owner, known in self.old.groups.items() if (clue := known.clue(group))}
            if role in owners:
                self.means(self.old.groups[role], group, "security group")
            elif owners:
                message = "names the old cluster's security group of another role, and is left out"
                self.definition.manifest.warn(origin(next(iter(owners.values()))), message)
            if owners:
                holder["security_groups"].remove(group)


def _as_ports(entry: Options) -> list[Options]:
    places = [options(subnet=subnet, ip_address=entry.get("fixed_ip")) for subnet in entry.get("subnets", [None])]
    return [
        options(network=entry.get("network"), fixed_ips=[place] if place else [], pod_network=entry.get("pod_network"))
        for place in places
    ]
