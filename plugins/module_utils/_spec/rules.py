# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Security-group rules: the user's own, and the one form in which all are compared."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .fields import Fields, to_choice, to_cidr, to_integer, to_text
from .references import Ref, read_ref

NODE_ROLES = ("control_plane", "worker")
RULE_OPTIONS = (
    *("description", "roles", "direction", "protocol", "port_range_min", "port_range_max", "ether_type"),
    *("remote_ip_prefix", "remote_group", "remote_roles"),
)
_NUMBERS = {
    **{"icmp": 1, "igmp": 2, "ipip": 4, "tcp": 6, "egp": 8, "udp": 17, "dccp": 33, "ipv6-encap": 41},
    **{"ipv6-route": 43, "ipv6-frag": 44, "rsvp": 46, "gre": 47, "esp": 50, "ah": 51, "ipv6-icmp": 58, "icmpv6": 58},
    **{"ipv6-nonxt": 59, "ipv6-opts": 60, "ospf": 89, "vrrp": 112, "pgm": 113, "sctp": 132, "udplite": 136},
}
_SENT_BY_NAME = {"1": "icmp", "6": "tcp", "17": "udp", "58": "ipv6-icmp"}
_WITH_PORTS = ("6", "17", "33", "132", "136")
_ICMP = ("1", "58")
_ONLY_IPV6 = ("41", "43", "44", "58", "59", "60")  # Neutron refuses these in an IPv4 rule


@dataclass(frozen=True)
class Rule:
    """Two rules are equal here when Neutron takes them for duplicates."""

    direction: str
    ether_type: str
    protocol: str | None
    low: int | None
    high: int | None
    prefix: str | None
    group: str | None

    @classmethod
    def of(cls, record: Mapping[str, Any]) -> Rule:
        """From Neutron's own field names."""
        protocol = str(record.get("protocol") or "any").lower()
        number = None if protocol in ("any", "0") else str(_NUMBERS.get(protocol, protocol))
        ether_type = record.get("ethertype") or "IPv4"
        low, high = record.get("port_range_min"), record.get("port_range_max")
        if (low, high) == (1, 65535):
            low = high = None
        prefix = record.get("remote_ip_prefix")
        if prefix and "/" not in prefix:
            prefix += "/128" if ":" in prefix else "/32"
        return cls(
            direction=record.get("direction") or "ingress",
            ether_type=ether_type,
            protocol="58" if (number, ether_type) == ("1", "IPv6") else number,
            low=low,
            high=high,
            prefix=None if prefix in ("0.0.0.0/0", "::/0") else prefix,
            group=record.get("remote_group_id") or record.get("remote_address_group_id"),
        )

    def body(self) -> dict[str, Any]:
        body = {
            "direction": self.direction,
            "ethertype": self.ether_type,
            "protocol": _SENT_BY_NAME.get(self.protocol or "", self.protocol),
            "port_range_min": self.low,
            "port_range_max": self.high,
            "remote_ip_prefix": self.prefix,
            "remote_group_id": self.group,
        }
        return {key: value for key, value in body.items() if value is not None}


@dataclass(frozen=True)
class RuleSpec:
    """Stands for one rule on each role, for each source and address family."""

    protocol: str | None = None
    low: int | None = None
    high: int | None = None
    roles: tuple[str, ...] = NODE_ROLES
    remote_roles: tuple[str, ...] = ()
    remote_ip_prefix: str | None = None
    remote_group: Ref | None = None
    direction: str = "ingress"
    ether_type: str | None = None
    description: str = ""
    where: str = ""


def ether_type_of(cidr: str) -> str:
    return "IPv6" if ":" in cidr else "IPv4"


def read_rule(fields: Fields) -> RuleSpec:
    fields.exclusive("remote_ip_prefix", "remote_group", "remote_roles")
    protocol = fields.value("protocol", _to_protocol) or None
    low, high = _read_ports(fields, protocol)
    prefix = fields.value("remote_ip_prefix", to_cidr)
    ether_type = fields.choice("ether_type", ("IPv4", "IPv6"))
    implied = ether_type_of(prefix) if prefix else "IPv6" if protocol in _ONLY_IPV6 else None
    if protocol in _ONLY_IPV6 and implied == "IPv4":
        fields.refuse("protocol", f"exists only in IPv6, and {prefix} is IPv4")
    if ether_type and implied and ether_type != implied:
        fields.refuse("ether_type", f"is {ether_type}, but the rest of the rule is {implied}")
    remote_roles = fields.values("remote_roles", lambda value: to_choice(value, (*NODE_ROLES, "bastion")))
    if remote_roles == () and not fields.problems.touch(fields.at("remote_roles")):
        fields.refuse("remote_roles", "is empty, which would admit everyone; name a role or drop the option")
    roles = fields.values("roles", lambda value: to_choice(value, NODE_ROLES))
    return RuleSpec(
        protocol=protocol,
        low=low,
        high=high,
        roles=NODE_ROLES if roles is None else roles,
        remote_roles=remote_roles or (),
        remote_ip_prefix=prefix,
        remote_group=read_ref(fields, "remote_group"),
        direction=fields.choice("direction", ("ingress", "egress")) or "ingress",
        ether_type=ether_type or implied,
        description=fields.text("description") or "",
        where=fields.where,
    )


def _to_protocol(value: Any) -> str:
    """The protocol's number, or nothing for any."""
    word = to_text(value).lower()
    if word in ("any", "all", "0", "-1"):
        return ""
    try:
        return str(_NUMBERS.get(word) or to_integer(word, 1, 255))
    except ValueError:
        raise ValueError(f"{value!r} is not any, a number up to 255, or one of {', '.join(_NUMBERS)}") from None


def _read_ports(fields: Fields, protocol: str | None) -> tuple[int | None, int | None]:
    """For ICMP the two are its type and code; -1 means all."""
    icmp = protocol in _ICMP
    numbers = (fields.integer(key, -1, 255 if icmp else 65535) for key in ("port_range_min", "port_range_max"))
    low, high = (None if number is None or number < (0 if icmp else 1) else number for number in numbers)
    if icmp:
        if low is None and high is not None:
            fields.refuse("port_range_max", "is the ICMP code, and needs a type in port_range_min")
        return low, high
    if low is None and high is None:
        return None, None
    if protocol not in _WITH_PORTS and not fields.problems.touch(fields.at("protocol")):
        fields.refuse("protocol", "must be tcp, udp, sctp, dccp or udplite for a rule with ports")
    if low and high and low > high:
        fields.refuse("port_range_min", f"{low} is above port_range_max, {high}")
    return low or (1 if fields.given("port_range_min") else high), high or low
