# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What a cluster's machines share: network, API endpoint and security groups."""

from __future__ import annotations

import ipaddress
from dataclasses import dataclass, replace
from typing import Literal, Self

from .balancers import MOST_BALANCERS, PORT, BalancerSpec, OctaviaSpec
from .fields import Fields, is_false, repeated, to_address, to_cidr, to_flag_or_address, to_tag
from .kubernetes import PodNetworkSpec
from .nodes import to_dns_name
from .options import FLAG, TEXT, Spec, Type, choice, integer, list_of, mapping, mappings, option, scalar
from .references import SUBNET_FILTERS, Ref, reference, references
from .rules import MOST_RULES, RuleSpec

_CIDRS = list_of(scalar(to_cidr))
_LEAST_IPV6_MTU = 1280


def _read_external_network(fields: Fields, key: str) -> Ref | Literal[False] | None:
    return False if is_false(fields.raw[key]) else reference().read(fields, key)


@dataclass(frozen=True)
class ClusterNetworkSpec(Spec):
    cidrs: tuple[str, ...] = option(
        _CIDRS,
        "One IPv4 CIDR, one IPv6 CIDR, or one of each. A subnet can be added later, but cannot change or go.",
        default=(),
        name="cidr",
    )
    dns_nameservers: tuple[str, ...] | None = option(
        list_of(scalar(to_address)), "Name servers for the subnets that are made."
    )
    mtu: int | None = option(integer(68, 65535), "The MTU of the network that is made. By default Neutron chooses.")
    external_network: Ref | Literal[False] | None = option(
        Type("raw", _read_external_network),
        "A reference to the network for the router's gateway, or V(false) for no way out. By default the cloud's "
        "only external network.",
    )
    network: Ref | None = option(reference(), "A reference to your own network. It is never changed or deleted.")
    subnets: tuple[Ref, ...] = option(
        references(SUBNET_FILTERS),
        "References to your own subnets, at most one of each address family. By default those of C(network).",
        default=(),
    )
    router: Ref | None = option(
        reference(), "A reference to your own router. Subnets that are made are attached to it, and no router is made."
    )

    @property
    def isolated(self) -> bool:
        return self.external_network is False

    def checked(self, fields: Fields) -> Self:
        if fields.given("network") or fields.raw.get("subnets"):
            for key in ("cidr", "dns_nameservers", "mtu"):
                if fields.raw.get(key):
                    fields.refuse(
                        key, "is for a network that the collection makes; it cannot go with network or subnets"
                    )
        networks = sorted(map(ipaddress.ip_network, self.cidrs), key=lambda network: network.version)
        families = {network.version for network in networks}
        if len(families) < len(networks):
            fields.refuse("cidr", "takes one IPv4 CIDR, one IPv6 CIDR, or one of each")
        for network in networks:
            if network.num_addresses < 8 or network.prefixlen == 0:
                fields.refuse("cidr", f"{network} cannot hold a subnet; try a /24, or a /64 for IPv6")
        if families and not fields.is_faulty("cidr"):
            for server in self.dns_nameservers or ():
                if ipaddress.ip_address(server).version not in families:
                    fields.refuse(
                        "dns_nameservers", f"{server} would go unused: cidr has no subnet of its address family"
                    )
        if 6 in families and self.mtu and self.mtu < _LEAST_IPV6_MTU:
            fields.refuse("mtu", f"is {self.mtu}, and IPv6 needs {_LEAST_IPV6_MTU}")
        return replace(self, cidrs=tuple(map(str, networks)))


@dataclass(frozen=True)
class ApiSpec(OctaviaSpec):
    given: bool = False
    load_balancer: bool | None = option(FLAG, "Put an Octavia load balancer in front of the control plane.")
    vip: bool | None = option(
        FLAG,
        "V(true) reserves a port whose address the control-plane machines may use. Unless the collection installs "
        "Kubernetes, you run kube-vip or keepalived to hold it. V(false), "
        "with no load balancer, uses the one machine's address.",
    )
    floating_ip: bool | str | None = option(
        scalar(to_flag_or_address, "raw"),
        "V(true), V(false), or an IPv4 address that the project holds. By default V(true) where the IPv4 subnet has "
        "a way out.",
    )
    fixed_ip: str | None = option(scalar(to_address), "The endpoint's private address. It cannot change later.")
    port: int | None = option(PORT, "The API's port; V(6443) for a new cluster.")
    additional_ports: tuple[int, ...] | None = option(
        list_of(PORT), "Further TCP ports served like the API's. An empty list removes them."
    )
    allowed_cidrs: tuple[str, ...] | None = option(
        _CIDRS,
        "Who may reach the API. The cluster's subnets, its router and its bastion are always added. If omitted, that "
        "stays as it is, and a new cluster admits everyone. Only V(0.0.0.0/0) opens an API that admits some.",
    )
    dns_name: str | None = option(
        scalar(to_dns_name),
        "Your own name for the API, which you point at its address. With C(kubernetes), it goes into the "
        "certificate and the kubeconfig.",
    )

    def checked(self, fields: Fields) -> Self:
        if self.load_balancer and self.vip:
            fields.refuse("vip", "cannot go with load_balancer: give only one")
        return replace(self, given=bool(fields.raw))


@dataclass(frozen=True)
class SecuritySpec(Spec):
    managed: bool | None = option(
        FLAG,
        "With V(false) the nodes get no group from the collection, and the other keys are refused. A new cluster "
        "has V(true).",
    )
    cni: str | None = option(
        choice("calico", "cilium", "flannel", "none"), "Open what this network plugin needs between nodes."
    )
    allow_all_in_cluster: bool | None = option(FLAG, "Admit all traffic between nodes.")
    ssh_cidrs: tuple[str, ...] | None = option(
        _CIDRS, "Admit SSH to the nodes from these CIDRs. A bastion needs no entry."
    )
    rules: tuple[RuleSpec, ...] | None = option(
        mappings(RuleSpec, MOST_RULES),
        "Further rules. Each takes at most one of the three C(remote_*) keys; with none, it holds for any address.",
        "Leaving a key out never widens a rule that stands.",
    )

    @property
    def asks_for_rules(self) -> bool:
        return bool(self.cni not in (None, "none") or self.allow_all_in_cluster or self.ssh_cidrs or self.rules)

    def checked(self, fields: Fields) -> Self:
        if self.managed is False and self.asks_for_rules:
            fields.refuse("managed", "is false, so cni, allow_all_in_cluster, ssh_cidrs and rules would do nothing")
        return self


@dataclass(frozen=True)
class ClusterSpec(Spec):
    given_network: ClusterNetworkSpec | None = option(
        mapping(ClusterNetworkSpec),
        "Give C(cidr) to have a network made, or C(network) or C(subnets) to use your own. An omitted key leaves "
        "things as they are.",
        name="network",
    )
    given_api: ApiSpec | None = option(
        mapping(ApiSpec),
        "The Kubernetes API's endpoint, which is a load balancer, a reserved port (VIP), or the address of the one "
        "control-plane machine.",
        "By default it is the machine's address if the control plane is known to have just one, and otherwise a VIP. "
        "Once in use, the kind cannot change.",
        name="api",
    )
    security: SecuritySpec | None = option(
        mapping(SecuritySpec),
        "The control plane's and the workers' security groups. The rules of an omitted key stay, and a rule that a "
        "given key no longer asks for goes. Rules that others added stay.",
        "The groups always admit the API's ports, etcd within the control plane, the kubelet between nodes, and node "
        "ports from the cluster's subnets, and let all traffic out. With a VIP, they admit VRRP within the control "
        "plane.",
    )
    tags: tuple[str, ...] | None = option(
        list_of(scalar(to_tag)),
        "Tags for the cluster's network resources, load balancer and machines. If omitted, they stay as they are.",
    )
    protected: bool | None = option(
        FLAG, "Stored in the cloud; while it is set, the cluster cannot be destroyed. If omitted, it stays as it is."
    )
    control_plane_size: int | None = option(
        integer(0, 10**6),
        "How many control-plane machines there will be. It only chooses the endpoint of a new cluster where C(api) "
        "does not; V(1) means that machine's address, and V(0) with no C(api) means none.",
    )
    load_balancers: tuple[BalancerSpec, ...] | None = option(
        mappings(BalancerSpec, MOST_BALANCERS),
        "Load balancers in front of pools, as for an ingress controller. Their members follow the pools, and the "
        "managed groups admit their traffic.",
        "One that has left the list is only reported; C(state=absent) removes it.",
    )
    control_plane_pools: tuple[str, ...] = option(
        list_of(TEXT),
        "Which pools of C(load_balancers) are of the control plane. It is needed only before they have machines.",
        default=(),
    )
    kubernetes: PodNetworkSpec | None = option(
        mapping(PodNetworkSpec),
        "Set the cluster up for the Kubernetes that M(capo.infra.os_capo_kubernetes) installs. The address ranges are "
        "recorded, and for V(routed) the nodes' groups and ports let pods' traffic pass. If omitted, that stays as "
        "it is.",
    )

    @property
    def network(self) -> ClusterNetworkSpec:
        return self.given_network or ClusterNetworkSpec()

    @property
    def api(self) -> ApiSpec:
        return self.given_api or ApiSpec()

    def checked(self, fields: Fields) -> Self:
        for twice in repeated(each.name for each in self.load_balancers or ()):
            fields.refuse("load_balancers", f"two have the name {twice!r}; each needs its own")
        return self
