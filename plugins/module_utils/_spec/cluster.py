# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What a cluster's machines share: network, API endpoint and security groups."""

from __future__ import annotations

import ipaddress
from dataclasses import dataclass

from .fields import Fields, to_address, to_cidr, to_flag_or_address, to_port_number, to_tag
from .references import SUBNET_FILTERS, Ref, read_ref, read_refs
from .rules import RULE_OPTIONS, RuleSpec, read_rule

CLUSTER_OPTIONS = ("network", "api", "security", "tags", "protected")
CNIS = ("calico", "cilium", "flannel", "none")
_NETWORK_OPTIONS = ("cidr", "dns_nameservers", "mtu", "external_network", "network", "subnets", "router")
_API_OPTIONS = (
    *("load_balancer", "vip", "floating_ip", "fixed_ip", "port", "additional_ports", "allowed_cidrs"),
    *("provider", "idle_timeout"),
)
_SECURITY_OPTIONS = ("managed", "cni", "allow_all_in_cluster", "ssh_cidrs", "rules")


@dataclass(frozen=True)
class ClusterNetworkSpec:
    cidrs: tuple[str, ...] = ()
    dns_nameservers: tuple[str, ...] | None = None
    mtu: int | None = None
    external_network: Ref | None = None
    isolated: bool = False
    network: Ref | None = None
    subnets: tuple[Ref, ...] = ()
    router: Ref | None = None


@dataclass(frozen=True)
class ApiSpec:
    given: bool = False
    load_balancer: bool | None = None
    vip: bool | None = None
    floating_ip: bool | str | None = None
    fixed_ip: str | None = None
    port: int | None = None
    additional_ports: tuple[int, ...] | None = None
    allowed_cidrs: tuple[str, ...] | None = None
    provider: str | None = None
    idle_timeout: int | None = None


@dataclass(frozen=True)
class SecuritySpec:
    """When given, it is the whole truth: a rule that it no longer asks for goes."""

    managed: bool = True
    cni: str = "none"
    allow_all_in_cluster: bool = False
    ssh_cidrs: tuple[str, ...] = ()
    rules: tuple[RuleSpec, ...] = ()


@dataclass(frozen=True)
class ClusterSpec:
    network: ClusterNetworkSpec
    api: ApiSpec
    security: SecuritySpec | None
    tags: tuple[str, ...] | None
    protected: bool | None
    control_plane_size: int | None


def read_cluster(fields: Fields) -> ClusterSpec:
    return ClusterSpec(
        network=_read_network(fields.section("network", _NETWORK_OPTIONS)),
        api=_read_api(fields.section("api", _API_OPTIONS)),
        security=_read_security(fields.section("security", _SECURITY_OPTIONS)) if fields.given("security") else None,
        tags=fields.values("tags", to_tag),
        protected=fields.flag("protected"),
        control_plane_size=fields.integer("control_plane_size", 0, 10**6),
    )


def _read_network(fields: Fields) -> ClusterNetworkSpec:
    if fields.given("network") or fields.raw.get("subnets"):
        for key in ("cidr", "dns_nameservers", "mtu"):
            if fields.raw.get(key):
                fields.refuse(key, "is for a network that the collection makes; it cannot go with network or subnets")
    cidrs = sorted(fields.values("cidr", to_cidr) or (), key=lambda cidr: ":" in cidr)
    if len({":" in cidr for cidr in cidrs}) < len(cidrs):
        fields.refuse("cidr", "takes one IPv4 CIDR, one IPv6 CIDR, or one of each")
    for cidr in cidrs:
        if ipaddress.ip_network(cidr).num_addresses < 8 or cidr.endswith("/0"):
            fields.refuse("cidr", f"{cidr} cannot hold a subnet; try a /24, or a /64 for IPv6")
    servers = fields.values("dns_nameservers", to_address)
    for server in servers if servers and cidrs and not fields.problems.touch(fields.at("cidr")) else ():
        if all((":" in server) != (":" in cidr) for cidr in cidrs):
            fields.refuse("dns_nameservers", f"{server} would go unused: cidr has no subnet of its address family")
    isolated = str(fields.raw.get("external_network")).lower() == "false"
    return ClusterNetworkSpec(
        cidrs=tuple(cidrs),
        dns_nameservers=servers,
        mtu=fields.integer("mtu", 1280 if any(":" in cidr for cidr in cidrs) else 68, 65535),
        external_network=None if isolated else read_ref(fields, "external_network"),
        isolated=isolated,
        network=read_ref(fields, "network"),
        subnets=read_refs(fields, "subnets", SUBNET_FILTERS) or (),
        router=read_ref(fields, "router"),
    )


def _read_api(fields: Fields) -> ApiSpec:
    api = ApiSpec(
        given=bool(fields.raw),
        load_balancer=fields.flag("load_balancer"),
        vip=fields.flag("vip"),
        floating_ip=fields.value("floating_ip", to_flag_or_address),
        fixed_ip=fields.value("fixed_ip", to_address),
        port=fields.value("port", to_port_number),
        additional_ports=fields.values("additional_ports", to_port_number),
        allowed_cidrs=fields.values("allowed_cidrs", to_cidr),
        provider=fields.text("provider"),
        idle_timeout=fields.integer("idle_timeout", 1, 2_000_000),
    )
    if api.load_balancer and api.vip:
        fields.refuse("vip", "cannot go with load_balancer: give only one")
    return api


def _read_security(fields: Fields) -> SecuritySpec:
    security = SecuritySpec(
        managed=fields.flag("managed") is not False,
        cni=fields.choice("cni", CNIS) or "none",
        allow_all_in_cluster=bool(fields.flag("allow_all_in_cluster")),
        ssh_cidrs=fields.values("ssh_cidrs", to_cidr) or (),
        rules=fields.each("rules", RULE_OPTIONS, read_rule) or (),
    )
    if not security.managed and security != SecuritySpec(managed=False):
        fields.refuse("managed", "is false, so cni, allow_all_in_cluster, ssh_cidrs and rules would do nothing")
    return security
