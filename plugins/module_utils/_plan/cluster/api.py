# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The API endpoint: a load balancer, a reserved VIP port, or the one control-plane machine's address."""

from __future__ import annotations

import ipaddress
from dataclasses import replace

from ..._model.marks import Note, Slot
from ..._model.resources import CONTROL_PLANE
from ..._model.steps import is_later
from ..._spec.balancers import OctaviaSpec
from ..._spec.cluster import ApiSpec, ClusterSpec
from ..._spec.pool import BASTION
from ..._spec.rules import NODE_ROLES, RuleSpec
from ..common import marked
from ..common.addresses import check_fixed_ip
from ..common.context import Context
from ..common.floating_ips import FloatingIpRequest, Target, plan_floating_ip
from ..common.infrastructure import API_ADDRESS, API_PORT, BALANCED, DEFAULT_API_PORT, ON_MACHINE, VIP, Infrastructure
from ..common.ledger import Sources
from ..common.shared_networks import check_address_pairs, warn_of_owners_rights
from .api_balancer import listed_sources, plan_api_balancer
from .network import NetworkChoice
from .octavia import OVN
from .security import api_rules, api_sources, check_emptied

_MODE_NAMES = {BALANCED: "a load balancer", VIP: "a VIP port", ON_MACHINE: "its control-plane machine's address"}


def api_notes(ctx: Context, spec: ClusterSpec, infra: Infrastructure, network: NetworkChoice) -> dict[str, str | None]:
    """The settings that the anchor records. An omitted one stays as it is."""
    api, mode = spec.api, _choose_mode(ctx, spec, infra, network)
    port = api.port or next(iter(infra.api_ports), DEFAULT_API_PORT)
    more = infra.api_ports[1:] if api.additional_ports is None else api.additional_ports
    floating = infra.note(Note.API_FLOATING)
    if api.floating_ip is not None:
        floating = api.floating_ip if isinstance(api.floating_ip, str) else str(int(api.floating_ip))
    elif mode and not floating:
        floating = str(int(network.has_way_out(ctx)))
    if api.fixed_ip and infra.private_api_address not in (None, api.fixed_ip):
        ctx.plan.refuse("api.fixed_ip", f"the API is at {infra.private_api_address}, and that cannot change")
    for key in OctaviaSpec.options() if mode != BALANCED else ():
        if getattr(api, key):
            ctx.plan.refuse(f"api.{key}", "needs load_balancer: true")
    if api.allowed_cidrs == ():
        check_emptied(ctx, "api.allowed_cidrs", is_open=bool(infra.api_mode and not infra.note(Note.API_RESTRICTED)))
    if api.allowed_cidrs is not None and mode != BALANCED and spec.security and spec.security.managed is False:
        ctx.plan.refuse("api.allowed_cidrs", "needs load_balancer: true, or managed security groups")
    return {
        Note.API_MODE: mode,
        Note.API_PORTS: ",".join(map(str, dict.fromkeys([port, *more]))),
        Note.API_FIXED_IP: api.fixed_ip,
        Note.API_FLOATING: floating,
        Note.API_RESTRICTED: None if api.allowed_cidrs is None else "1",
    }


def _choose_mode(ctx: Context, spec: ClusterSpec, infra: Infrastructure, network: NetworkChoice) -> str:
    api, current, size = spec.api, infra.api_mode, spec.control_plane_size
    if not network.cidrs and not network.own_subnets:
        asked = api.load_balancer or api.vip or api.floating_ip or api.fixed_ip
        if asked and not (spec.network.network or spec.network.subnets):
            ctx.plan.refuse("network", "an API endpoint needs a network: give cidr, or your own network")
        return current
    if api.load_balancer:
        mode = BALANCED
    elif api.vip is not None and not (current == BALANCED and api.load_balancer is None and not api.vip):
        mode = VIP if api.vip else ON_MACHINE
    elif current and (current != BALANCED or api.load_balancer is None):
        mode = current
    else:
        mode = ON_MACHINE if size == 1 else "" if size == 0 and not api.given else VIP
    in_use = infra.balancer or infra.vip or (current == ON_MACHINE and infra.backends)
    if current and mode != current and in_use:
        ctx.plan.refuse(
            "api",
            f"the cluster's API is on {_MODE_NAMES[current]}; moving it to {_MODE_NAMES.get(mode, 'nothing')} would "
            "change the address that every node and certificate knows. Keep the setting, or build a new cluster",
        )
    return mode


def host_cidr(address: str, family: str | int = 4) -> str:
    return f"{address}/{128 if str(family) == '6' else 32}"


def own_sources(infra: Infrastructure, outbound: list[str]) -> list[str]:
    """From where the cluster itself connects to an address on its first subnet."""
    if not (subnet := infra.api_subnet):
        return []
    family = subnet["ip_version"]
    return [subnet["cidr"], *(host_cidr(address, family) for address in outbound if _family(address) == family)]


def bastion_addresses(ctx: Context) -> list[str]:
    ports = {port.id for port in ctx.owned.of("port", Slot.in_pool(ctx.cluster, BASTION))}
    return [
        host_cidr(each["floating_ip_address"]) for each in ctx.snapshot.all("floating_ip") if each["port_id"] in ports
    ]


def plan_api(
    ctx: Context, api: ApiSpec, infra: Infrastructure, outbound: list[str], tags: Sources, attached_before: str
) -> list[RuleSpec]:
    """Returns the rules that open the API's ports."""
    subnet, mode = infra.api_subnet, infra.api_mode
    if not subnet or not mode:
        return api_rules(infra.api_ports, None)
    family = subnet["ip_version"]
    inside = own_sources(infra, outbound)
    inside += [each["cidr"] for each in infra.subnets[1:] if mode != BALANCED]
    if api.fixed_ip and not (infra.balancer or infra.vip or infra.backends):
        check_fixed_ip(ctx, "api.fixed_ip", api.fixed_ip, [subnet], "the API", ())
    if mode == BALANCED:
        for cidr in (cidr for cidr in api.allowed_cidrs or () if _family(cidr) != family):
            ctx.plan.refuse("api.allowed_cidrs", f"{cidr} is not IPv{family}, as the load balancer's address is")
        plan_api_balancer(ctx, api, infra, inside + (bastion_addresses(ctx) if family == 4 else []), tags)
    elif mode == VIP:
        _plan_vip(ctx, infra, tags)
    _plan_address(ctx, infra, tags, attached_before)
    if not infra.note(Note.API_RESTRICTED):
        return api_rules(infra.api_ports, None)
    if mode == BALANCED:
        return _rules_behind_a_balancer(ctx, api, infra, inside)
    sources = api_sources(infra) if api.allowed_cidrs is None else api.allowed_cidrs
    return api_rules(infra.api_ports, [*sources, *inside])


def _rules_behind_a_balancer(ctx: Context, api: ApiSpec, infra: Infrastructure, inside: list[str]) -> list[RuleSpec]:
    """A node's own address must not lead past the list. OVN has no list, and passes the client's address on."""
    by_groups_alone = bool(infra.balancer and infra.balancer.resource.record.get("provider") == OVN)
    remembered = api_sources(infra) if by_groups_alone else listed_sources(ctx, infra) - {*bastion_addresses(ctx)}
    listed = sorted(remembered) if api.allowed_cidrs is None else api.allowed_cidrs
    sources = [*listed, *inside, *(each["cidr"] for each in infra.subnets)]
    if infra.note(Note.UNMANAGED) and by_groups_alone:
        ctx.plan.refuse(
            "api.allowed_cidrs",
            "Octavia's provider ovn keeps no such list. Use managed security groups, or leave it out and limit the "
            "API's ports in your own groups",
        )
    elif infra.note(Note.UNMANAGED) and api.allowed_cidrs:
        ctx.plan.warn("api.allowed_cidrs guards the load balancer. Your own groups must guard the nodes' addresses.")
    from_nodes = [replace(rule, remote_roles=NODE_ROLES) for rule in api_rules(infra.api_ports, None)]
    return api_rules(infra.api_ports, sources) + from_nodes


def _family(address: str) -> int:
    return (6 if "ip.6" in address else 4) if is_later(address) else ipaddress.ip_network(address).version


def _plan_vip(ctx: Context, infra: Infrastructure, tags: Sources) -> None:
    if infra.vip:
        infra.vip = marked.update(ctx, infra.vip, tags=tags)
    elif infra.network and infra.api_subnet:
        if infra.network.get("port_security_enabled") is not False:
            way_out = "Set api.load_balancer: true, or use a network of this project"
            check_address_pairs(ctx, "api.vip", infra.network, way_out)
        if infra.note(Note.API_FIXED_IP):
            warn_of_owners_rights(ctx, "api.fixed_ip", infra.network)
        fixed = {"subnet_id": infra.api_subnet["id"]}
        fixed |= {"ip_address": address} if (address := infra.note(Note.API_FIXED_IP)) else {}
        body = {"network_id": infra.network["id"], "fixed_ips": [fixed]}
        if infra.network.get("port_security_enabled") is not False and (group := infra.managed_group(CONTROL_PLANE)):
            body["security_groups"] = [group]
        uses = {f"addresses:{fixed['subnet_id']}": 1}
        infra.vip = marked.create(ctx, "port", f"{ctx.cluster}-api", ctx.mark(API_PORT), body, tags=tags, uses=uses)


def _plan_address(ctx: Context, infra: Infrastructure, tags: Sources, attached_before: str) -> None:
    port_id = None
    if infra.balancer:
        port_id = infra.balancer.resource.record["vip_port_id"]
    elif infra.vip:
        port_id = infra.vip.id
    elif infra.api_mode != ON_MACHINE:
        return
    elif machines := ctx.owned.control_plane():  # it may stand on another network than the cluster's
        port = infra.management_port(machines[0].ports)
        port_id = port.id if port else None
    noted = infra.note(Note.API_FLOATING)
    address: bool | str = {"1": True, "0": False, "": False}.get(noted, noted)
    if address is False and infra.api_mode == ON_MACHINE and not (infra.floating_ip or attached_before.count(".")):
        port_id = None  # the machine may have an address of its own
    request = FloatingIpRequest(
        "api.floating_ip", f"{ctx.cluster}-api", ctx.mark(API_ADDRESS), address, None, tags, attached_before
    )
    subnet = infra.api_subnet if infra.api_subnet and infra.api_subnet["ip_version"] == 4 else None
    had = infra.floating_ip["floating_ip_address"] if infra.floating_ip else attached_before
    target = Target(port_id, subnet, earlier_ports=infra.balancer.earlier_ports if infra.balancer else ())
    infra.floating_ip = plan_floating_ip(ctx, infra, request, target)
    if had not in ("", "0", infra.api_address) and any(each.launched for each in ctx.owned.control_plane()):
        ctx.plan.warn(
            f"THE API'S ADDRESS CHANGES: its floating IP {'is gone' if had == '1' else f'was {had}'}, and the "
            "certificates and kubeconfigs still name that one. With capo_cluster_kubernetes, run the playbook "
            "rolling_update next, which renews them. Otherwise renew them yourself, and correct any DNS name."
        )
