# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""A machine's `networks` and `ports`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from .fields import Fields, to_address, to_cidr, to_label, to_tag, to_text
from .options import FLAG, TEXT, Spec, any_mapping, list_of, mappings, option, scalar
from .references import SUBNET_FILTERS, Ref, reference, references

MOST_PORTS = 100  # a hypervisor takes about 25
_POD_NETWORK = "Whether the port gets the machine's C(pod_cidrs)."


def pair_text(address: str, mac: str | None = None) -> str:
    """One spelling for an address pair. The port's own MAC is left out."""
    bare = address.removesuffix("/128" if ":" in address else "/32")
    return f"{bare} {mac.lower()}" if mac else bare


def _to_mac(value: Any) -> str:
    mac = to_text(value).lower().replace("-", ":")
    if not re.fullmatch(r"[0-9a-f]{2}(:[0-9a-f]{2}){5}", mac):
        raise ValueError(f"{value!r} is not a MAC address, such as fa:16:3e:00:00:01")
    return mac


@dataclass(frozen=True)
class NetworkSpec(Spec):
    where: str
    network: Ref | None = option(reference(), "A reference. Needed unless C(subnets) is given.")
    subnets: tuple[Ref, ...] = option(references(SUBNET_FILTERS), "References to subnets.", default=())
    fixed_ip: str | None = option(
        scalar(to_address), "The port's address. It must lie in just one of the matched subnets."
    )
    pod_network: bool = option(FLAG, _POD_NETWORK, default=False)

    def checked(self, fields: Fields) -> Self:
        if not fields.given("network") and not fields.raw.get("subnets"):
            fields.problems.add(fields.where, "needs network or subnets")
        return self

    def is_usable(self) -> bool:
        return bool(self.network or self.subnets)


@dataclass(frozen=True)
class FixedIp(Spec):
    subnet: Ref | None = option(reference(SUBNET_FILTERS), "A reference.")
    ip_address: str | None = option(scalar(to_address), "The address. By default Neutron chooses.")

    def checked(self, fields: Fields) -> Self:
        if not fields.raw:
            fields.problems.add(fields.where, "needs subnet or ip_address")
        return self

    def is_usable(self) -> bool:
        return bool(self.subnet or self.ip_address)


@dataclass(frozen=True)
class AddressPair(Spec):
    ip_address: str = option(scalar(to_cidr), "An address or a CIDR.", default="", required=True)
    mac_address: str | None = option(scalar(_to_mac), "By default the port's own.")

    def is_usable(self) -> bool:
        return bool(self.ip_address)


@dataclass(frozen=True)
class PortSpec(Spec):
    where: str
    network: Ref | None = option(
        reference(), "A reference. By default the network of the port's subnets, or else the cluster's."
    )
    name_suffix: str | None = option(
        scalar(to_label), "The port is named C(<machine>-<name_suffix>). By default its position, from 0."
    )
    description: str | None = option(
        TEXT, "Text that stands before the collection's mark. The two share 255 characters."
    )
    fixed_ips: tuple[FixedIp, ...] = option(
        mappings(FixedIp), "The port's addresses. Each needs at least one of the two keys.", default=()
    )
    security_groups: tuple[Ref, ...] | None = option(
        references(), "References that take the place of the machine's C(security_groups) on this port."
    )
    allowed_address_pairs: tuple[AddressPair, ...] | None = option(
        mappings(AddressPair), "Further addresses that the port may use."
    )
    port_security: bool | None = option(
        FLAG, "By default as on the network. With V(false) the port has no groups and no address pairs."
    )
    trunk: bool | None = option(FLAG, "Takes the place of the machine's C(trunk) on this port.")
    vnic_type: str | None = option(TEXT, "Neutron's C(binding:vnic_type), such as V(direct).")
    mac_address: str | None = option(scalar(_to_mac), "The port's MAC address. By default Neutron chooses.")
    admin_state_up: bool | None = option(FLAG, "Whether the port is enabled. A new one is.")
    host_id: str | None = option(TEXT, "Neutron's C(binding:host_id). Most clouds let only an admin set it.")
    profile: Mapping[str, Any] | None = option(
        any_mapping(), "Neutron's C(binding:profile). Most clouds let only an admin set it."
    )
    tags: tuple[str, ...] | None = option(list_of(scalar(to_tag)), "Tags beside the machine's and the cluster's.")
    pod_network: bool = option(FLAG, _POD_NETWORK, default=False)

    def checked(self, fields: Fields) -> Self:
        for key in ("security_groups", "allowed_address_pairs"):
            if self.port_security is False and getattr(self, key):
                fields.refuse(key, "cannot go with port_security: false; drop one of the two")
        return self

    @property
    def pair_texts(self) -> list[str] | None:
        if self.allowed_address_pairs is None:
            return None
        return [pair_text(pair.ip_address, pair.mac_address) for pair in self.allowed_address_pairs]
