# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Security-group rules: the user's own, and the one form in which all are compared."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from .fields import Fields, to_cidr, to_integer, to_text
from .options import TEXT, Spec, choice, integer, list_of, option, scalar
from .references import Ref, reference

NODE_ROLES = ("control_plane", "worker")
REMOTES = {"remote_ip_prefix", "remote_group", "remote_roles"}
MOST_RULES = 5000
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


def ether_type_of(cidr: str) -> str:
    return "IPv6" if ":" in cidr else "IPv4"


def _to_protocol(value: Any) -> str | None:
    """The protocol's number, or None for any."""
    word = to_text(value).lower()
    if word in ("any", "all", "0", "-1"):
        return None
    try:
        return str(_NUMBERS.get(word) or to_integer(word, 1, 255))
    except ValueError:
        raise ValueError(f"{value!r} is not any, a number up to 255, or one of {', '.join(_NUMBERS)}") from None


@dataclass(frozen=True)
class RuleSpec(Spec):
    """Stands for one rule on each role, for each source and address family."""

    protocol: str | None = option(
        scalar(_to_protocol), "A name, such as V(tcp), V(udp) or V(icmp), or a number. By default V(any)."
    )
    low: int | None = option(
        integer(-1, 65535),
        "The first port, or the ICMP type. Given alone, the only port. V(-1) means all.",
        name="port_range_min",
    )
    high: int | None = option(integer(-1, 65535), "The last port, or the ICMP code.", name="port_range_max")
    roles: tuple[str, ...] = option(list_of(choice(*NODE_ROLES)), "The groups that get the rule.", default=NODE_ROLES)
    remote_roles: tuple[str, ...] = option(
        list_of(choice(*NODE_ROLES, "bastion")), "The cluster's machines at the other end.", default=()
    )
    remote_ip_prefix: str | None = option(scalar(to_cidr), "The CIDR at the other end.")
    remote_group: Ref | None = option(reference(), "A reference to the security groups at the other end.")
    direction: str = option(choice("ingress", "egress"), "The direction of the traffic.", default="ingress")
    ether_type: str | None = option(
        choice("IPv4", "IPv6"),
        "By default what the prefix or protocol implies, or else each family of the cluster's subnets.",
    )
    description: str = option(TEXT, "Text that stands before the collection's mark.", default="")
    where: str = ""
    given: frozenset[str] = frozenset()  # the keys that the user wrote

    def checked(self, fields: Fields) -> Self:
        fields.exclusive("remote_ip_prefix", "remote_group", "remote_roles")
        if not fields.raw.keys() - {"description"}:
            fields.problems.add(fields.where, "is empty, which would admit everything; give a protocol or a source")
        if not fields.raw.keys() & REMOTES:
            for key in fields.blank & REMOTES:
                fields.refuse(key, "is blank, which would admit everyone; give a source, such as 0.0.0.0/0")
        if fields.given("remote_roles") and not self.remote_roles and not fields.is_faulty("remote_roles"):
            fields.refuse("remote_roles", "is empty, which would admit everyone; name a role")
        low, high = self._icmp_type_and_code(fields) if self.protocol in _ICMP else self._port_range(fields)
        return replace(self, low=low, high=high, ether_type=self._family(fields), given=frozenset(fields.raw))

    def _family(self, fields: Fields) -> str | None:
        implied = "IPv6" if self.protocol in _ONLY_IPV6 else None
        if self.remote_ip_prefix:
            if implied and ether_type_of(self.remote_ip_prefix) != implied:
                fields.refuse("protocol", f"exists only in IPv6, and {self.remote_ip_prefix} is IPv4")
            implied = ether_type_of(self.remote_ip_prefix)
        if self.ether_type and implied and self.ether_type != implied:
            fields.refuse("ether_type", f"is {self.ether_type}, but the rest of the rule is {implied}")
        return self.ether_type or implied

    def _icmp_type_and_code(self, fields: Fields) -> tuple[int | None, int | None]:
        low, high = (None if number == -1 else number for number in (self.low, self.high))
        for key, number in (("port_range_min", low), ("port_range_max", high)):
            if number and number > 255:
                fields.refuse(key, f"{number} is not an ICMP type or code, which go up to 255")
        if low is None and high is not None:
            fields.refuse("port_range_max", "is the ICMP code, and needs a type in port_range_min")
        return low, high

    def _port_range(self, fields: Fields) -> tuple[int | None, int | None]:
        low, high = (number if number and number > 0 else None for number in (self.low, self.high))
        if low is None and high is None:
            return None, None
        if self.protocol not in _WITH_PORTS and not fields.is_faulty("protocol"):
            fields.refuse("protocol", "must be tcp, udp, sctp, dccp or udplite for a rule with ports")
        if low and high and low > high:
            fields.refuse("port_range_min", f"{low} is above port_range_max, {high}")
        return low or (1 if fields.given("port_range_min") else high), high or low
