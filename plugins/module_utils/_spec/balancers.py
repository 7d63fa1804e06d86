# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Load balancers in front of pools, and the options that they share with the API's."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

from .fields import Fields, repeated, to_cidr, to_flag_or_address, to_label
from .options import FLAG, TEXT, Spec, choice, integer, list_of, mappings, option, scalar
from .references import Ref, reference

MOST_BALANCERS, MOST_LISTENERS = 50, 100
PORT = integer(1, 65535)


@dataclass(frozen=True)
class OctaviaSpec(Spec):
    where: str = ""
    provider: str | None = option(TEXT, "The Octavia provider. By default the cloud's. It cannot change later.")
    flavor: Ref | None = option(
        reference(), "A reference to the Octavia flavor. By default the provider's. It cannot change later."
    )
    availability_zone: str | None = option(TEXT, "The name of the Octavia zone. It cannot change later.")
    idle_timeout: int | None = option(
        integer(1, 2_000_000),
        "Seconds for which the load balancer keeps a silent connection; V(3600) for a new listener.",
    )


@dataclass(frozen=True)
class ListenerSpec(Spec):
    port: int = option(PORT, "The TCP port to which clients connect.", default=0, required=True)
    target_port: int | None = option(
        PORT, "The port on the machines, such as a node port. If omitted, it stays, and is the same for a new listener."
    )

    def is_usable(self) -> bool:
        return bool(self.port)


@dataclass(frozen=True)
class BalancerSpec(OctaviaSpec):
    name: str = option(
        scalar(to_label), "The balancer is named C(<cluster>-<name>). V(api) is refused.", default="", required=True
    )
    state: str = option(choice("present", "absent"), "V(absent) removes it, with its floating IP.", default="present")
    pools: tuple[str, ...] = option(
        list_of(scalar(to_label)), "The pools whose machines are its members. Needed unless it is absent.", default=()
    )
    ports: tuple[ListenerSpec, ...] = option(
        mappings(ListenerSpec, MOST_LISTENERS), "One entry for each listener. Needed unless it is absent.", default=()
    )
    floating_ip: bool | str | None = option(
        scalar(to_flag_or_address, "raw"),
        "V(true), V(false), or an IPv4 address that the project holds. If omitted, a new balancer gets one where the "
        "subnet has a way out, and any other stays as it is.",
    )
    allowed_cidrs: tuple[str, ...] | None = option(
        list_of(scalar(to_cidr)),
        "Who may connect, beside the cluster's subnet and its router. If omitted, that stays as it is, and a new "
        "balancer admits everyone. Only V(0.0.0.0/0) opens one that admits some.",
    )
    proxy_protocol: bool | None = option(
        FLAG,
        "Tell the members each client's address with the PROXY protocol, which they must expect. If omitted, that "
        "stays as it is, and is off for a new balancer.",
    )

    @property
    def present(self) -> bool:
        return self.state == "present"

    def checked(self, fields: Fields) -> Self:
        if self.name.lower() == "api":
            fields.refuse("name", "'api' is kept for the API's balancer; choose another")
        for key in ("pools", "ports") if self.present else ():
            if not getattr(self, key) and not fields.is_faulty(key):
                fields.refuse(key, "needs at least one entry")
        for port in repeated(str(each.port) for each in self.ports):
            fields.refuse("ports", f"has the port {port} twice")
        return self

    def is_usable(self) -> bool:
        return self.name.lower() not in ("", "api") and bool(not self.present or (self.pools and self.ports))
