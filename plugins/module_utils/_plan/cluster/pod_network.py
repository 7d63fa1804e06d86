# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The address ranges of pods and Services, which the anchor records."""

from __future__ import annotations

from collections.abc import Iterable
from ipaddress import IPv4Network

from ..._model.marks import Note
from ..._model.pods import SMALLEST_NODE_RANGE, node_prefix
from ..._spec.kubernetes import ROUTED, PodNetworkSpec
from ..common.context import Context
from ..common.infrastructure import Infrastructure
from ..common.shared_networks import check_address_pairs
from .network import NetworkChoice

_SERVICE_CIDRS = ("10.96.0.0/12", "172.30.0.0/16", "192.168.128.0/17")
_LARGEST_ROUTED_SUBNET = 16


def pod_network_notes(
    ctx: Context, spec: PodNetworkSpec | None, infra: Infrastructure, network: NetworkChoice
) -> dict[str, str | None]:
    """An omitted setting stays as it is."""
    if not spec:
        return {}
    cidrs = network.cidrs or [each["cidr"] for each in network.own_subnets]
    if not cidrs or ":" in cidrs[0]:
        if not ctx.plan.problems.touch("network"):
            ctx.plan.refuse("network", "Kubernetes needs an IPv4 subnet: give cidr, or your own network")
        return {}
    nodes = IPv4Network(cidrs[0])
    kind = _settled(ctx, infra, "network", Note.POD_NETWORK, spec.network) or ROUTED
    pods = _settled(ctx, infra, "pod_cidr", Note.POD_CIDR, spec.pod_cidr)
    services = _settled(ctx, infra, "service_cidr", Note.SERVICE_CIDR, spec.service_cidr)
    pods = pods or _first_free(_pod_cidrs(nodes), nodes, services)
    services = services or _first_free(_SERVICE_CIDRS, nodes, pods)
    for key, cidr in (("pod_cidr", pods), ("service_cidr", services)):
        if nodes.overlaps(IPv4Network(cidr)):
            ctx.plan.refuse(f"kubernetes.{key}", f"{cidr} overlaps the nodes' subnet, {nodes}")
    if IPv4Network(pods).overlaps(IPv4Network(services)):
        ctx.plan.refuse("kubernetes.service_cidr", f"{services} overlaps pod_cidr, {pods}")
    if kind == ROUTED:
        _check_routed(ctx, network, nodes, IPv4Network(pods))
    return {Note.POD_NETWORK: kind, Note.POD_CIDR: pods, Note.SERVICE_CIDR: services}


def _settled(ctx: Context, infra: Infrastructure, key: str, note: Note, given: str | None) -> str | None:
    noted = infra.note(note)
    if given and noted and given != noted and infra.note(Note.INITIALISED):
        ctx.plan.refuse(f"kubernetes.{key}", f"the cluster has {noted}, and that cannot change")
        return noted
    return given or noted or None


def _pod_cidrs(nodes: IPv4Network) -> list[str]:
    """Each gives a node a /24, as far as there is room."""
    wanted = min(nodes.prefixlen - 8, 16)
    places = (("10.244.0.0", 14), ("100.64.0.0", 10), ("10.128.0.0", 10))
    return [f"{start}/{max(wanted, most)}" for start, most in places if wanted >= most or most == 10]


def _first_free(candidates: Iterable[str], nodes: IPv4Network, other: str | None) -> str:
    """With none free, the first, which is then refused."""
    taken = [nodes, *([IPv4Network(other)] if other else [])]
    return min(candidates, key=lambda each: any(map(IPv4Network(each).overlaps, taken)))


def _check_routed(ctx: Context, network: NetworkChoice, nodes: IPv4Network, pods: IPv4Network) -> None:
    way_out = "or set network: none and bring a pod network as an add-on"
    if nodes.prefixlen < _LARGEST_ROUTED_SUBNET:
        ctx.plan.refuse(
            "kubernetes.network", f"routed takes a node subnet of at most /16, not {nodes}: use one, {way_out}"
        )
    elif node_prefix(nodes, pods) > SMALLEST_NODE_RANGE:
        needed = SMALLEST_NODE_RANGE - (32 - nodes.prefixlen)
        ctx.plan.refuse(
            "kubernetes.pod_cidr",
            f"{pods} is too small for the nodes' subnet {nodes}, each address of which gets a range of its own: "
            f"give a /{needed} or larger, {way_out}",
        )
    own = network.own_network
    if own and own.get("port_security_enabled") is not False:
        check_address_pairs(ctx, "kubernetes.network", own, f"Use a network of this project, {way_out}")
