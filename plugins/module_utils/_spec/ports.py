# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""A machine's `networks` and `ports`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from .fields import Fields, to_address, to_cidr, to_label, to_tag, to_text
from .references import SUBNET_FILTERS, Ref, read_ref, read_refs

_NETWORK_OPTIONS = ("network", "subnets", "fixed_ip", "pod_network")
_PORT_OPTIONS = (
    *("network", "name_suffix", "description", "fixed_ips", "security_groups", "allowed_address_pairs"),
    *("port_security", "trunk", "vnic_type", "mac_address", "admin_state_up", "host_id", "profile", "tags"),
    "pod_network",
)


@dataclass(frozen=True)
class NetworkSpec:
    where: str
    network: Ref | None
    subnets: tuple[Ref, ...]
    fixed_ip: str | None
    pod_network: bool


@dataclass(frozen=True)
class FixedIp:
    subnet: Ref | None
    ip_address: str | None


@dataclass(frozen=True)
class PortSpec:
    where: str
    network: Ref | None = None
    name_suffix: str | None = None
    description: str | None = None
    fixed_ips: tuple[FixedIp, ...] = ()
    security_groups: tuple[Ref, ...] | None = None
    allowed_address_pairs: tuple[str, ...] | None = None
    port_security: bool | None = None
    trunk: bool | None = None
    vnic_type: str | None = None
    mac_address: str | None = None
    admin_state_up: bool | None = None
    host_id: str | None = None
    profile: Mapping[str, Any] = field(default_factory=dict)
    tags: tuple[str, ...] | None = None
    pod_network: bool = False


def pair_text(address: str, mac: str | None = None) -> str:
    """One spelling for an address pair. The port's own MAC is left out."""
    bare = address.removesuffix("/128" if ":" in address else "/32")
    return f"{bare} {mac.lower()}" if mac else bare


def read_networks(fields: Fields) -> tuple[NetworkSpec, ...] | None:
    return fields.each("networks", _NETWORK_OPTIONS, _read_network)


def read_ports(fields: Fields) -> tuple[PortSpec, ...] | None:
    ports = fields.each("ports", _PORT_OPTIONS, _read_port)
    suffixes = [port.name_suffix for port in ports or () if port.name_suffix]
    for suffix in {suffix for suffix in suffixes if suffixes.count(suffix) > 1}:
        fields.refuse("ports", f"two ports have the name_suffix {suffix!r}; each needs its own")
    return ports


def _read_network(fields: Fields) -> NetworkSpec | None:
    if not fields.given("network") and not fields.raw.get("subnets"):
        fields.problems.add(fields.where, "needs network or subnets")
    spec = NetworkSpec(
        where=fields.where,
        network=read_ref(fields, "network"),
        subnets=read_refs(fields, "subnets", SUBNET_FILTERS) or (),
        fixed_ip=fields.value("fixed_ip", to_address),
        pod_network=bool(fields.flag("pod_network")),
    )
    return spec if spec.network or spec.subnets else None


def _read_port(fields: Fields) -> PortSpec:
    port = PortSpec(
        where=fields.where,
        network=read_ref(fields, "network"),
        name_suffix=fields.value("name_suffix", to_label),
        description=fields.text("description"),
        fixed_ips=fields.each("fixed_ips", ("subnet", "ip_address"), _read_fixed_ip) or (),
        security_groups=read_refs(fields, "security_groups"),
        allowed_address_pairs=fields.each("allowed_address_pairs", ("ip_address", "mac_address"), _read_pair),
        port_security=fields.flag("port_security"),
        trunk=fields.flag("trunk"),
        vnic_type=fields.text("vnic_type"),
        mac_address=fields.value("mac_address", _to_mac),
        admin_state_up=fields.flag("admin_state_up"),
        host_id=fields.text("host_id"),
        profile=fields.section("profile", None).raw,
        tags=fields.values("tags", to_tag),
        pod_network=bool(fields.flag("pod_network")),
    )
    for key in ("security_groups", "allowed_address_pairs"):
        if port.port_security is False and getattr(port, key):
            fields.refuse(key, "cannot go with port_security: false; drop one of the two")
    return port


def _read_fixed_ip(fields: Fields) -> FixedIp | None:
    if not fields.raw:
        fields.problems.add(fields.where, "needs subnet or ip_address")
    fixed = FixedIp(read_ref(fields, "subnet", SUBNET_FILTERS), fields.value("ip_address", to_address))
    return fixed if fixed.subnet or fixed.ip_address else None


def _read_pair(fields: Fields) -> str | None:
    fields.require("ip_address")
    address, mac = fields.value("ip_address", to_cidr), fields.value("mac_address", _to_mac)
    return pair_text(address, mac) if address else None


def _to_mac(value: Any) -> str:
    mac = to_text(value).lower().replace("-", ":")
    if not re.fullmatch(r"[0-9a-f]{2}(:[0-9a-f]{2}){5}", mac):
        raise ValueError(f"{value!r} is not a MAC address, such as fa:16:3e:00:00:01")
    return mac
