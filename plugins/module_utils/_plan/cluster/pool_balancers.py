# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The load balancers in front of pools, with their addresses and the rules that admit their traffic."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from ..._model.kinds import BALANCER
from ..._model.marks import Note, flag, text_beside_mark
from ..._model.resources import CONTROL_PLANE, CurrentMachine
from ..._model.snapshot import Query, Record
from ..._model.steps import is_later
from ..._spec.balancers import BalancerSpec
from ..._spec.cluster import ClusterSpec
from ..._spec.rules import NODE_ROLES, RuleSpec, ether_type_of
from ..common import marked
from ..common.context import Context
from ..common.floating_ips import FloatingIpRequest, Target, plan_floating_ip, release
from ..common.infrastructure import Balancer, Infrastructure
from ..common.ledger import Sources
from .balancer import DesiredBalancer, plan_balancer
from .balancer_faults import balancer_faults
from .members import serves, set_members, target_port
from .octavia import OVN, listeners_of, part_of, pools_of
from .security import FOR_BALANCERS, TCP, check_emptied, prefixes_of, rules_from

_NO_ADDRESS = "no"


def can_have_balancers(ctx: Context, spec: ClusterSpec, infra: Infrastructure) -> bool:
    """Whether the definition asks for one, and Octavia answers."""
    if not any(each.present for each in spec.load_balancers or ()):
        return False
    if not ctx.lookup.has_service(BALANCER, "load_balancers"):
        return False
    outages = [] if infra.balancers else ctx.snapshot.read(Query("outage", id=BALANCER))
    for outage in outages:
        ctx.plan.refuse(
            "load_balancers", f"needs Octavia, and on some clouds the role load-balancer_member. {outage['cause']}"
        )
    return not outages


def plan_pool_balancers(
    ctx: Context,
    spec: ClusterSpec,
    infra: Infrastructure,
    inside: list[str],
    tags: Sources,
    *,
    way_out: bool,
    after: tuple[int, ...],
) -> list[RuleSpec]:
    """`inside` are the sources that are always admitted. Returns the rules that let the balancers in."""
    rules: list[RuleSpec] = []
    for given in spec.load_balancers or ():
        if not given.present:
            _remove(ctx, infra, given.name)
        elif not (subnet := infra.api_subnet):
            ctx.plan.refuse("network", "a load balancer needs a network: give cidr, or your own network")
        elif infra.note(Note.HAS_BALANCERS):
            entry = _with_what_stands(ctx, infra, given)
            balancer = _plan_one(ctx, entry, infra, subnet, inside, tags, way_out=way_out, after=after)
            machines = _machines_of(ctx, entry.pools)
            _plan_members(ctx, infra, balancer, machines)
            rules += _rules(ctx, entry, infra, subnet, balancer, _roles(spec, entry, machines))
    for name in unlisted_balancers(spec, infra) if spec.load_balancers is not None else ():
        ctx.plan.warn(
            f"The load balancer {name} is not in the definition, and is left alone. List it with state: absent to "
            "remove it."
        )
    return rules


def unlisted_balancers(spec: ClusterSpec, infra: Infrastructure) -> list[str]:
    return sorted(infra.pool_balancers.keys() - {each.name for each in spec.load_balancers or ()})


def _with_what_stands(ctx: Context, infra: Infrastructure, entry: BalancerSpec) -> BalancerSpec:
    """In the place of its omitted keys. `allowed_cidrs` stays None where everyone is admitted."""
    current = infra.pool_balancers.get(entry.name)
    pools = pools_of(ctx, current) if current else {}
    held = {port: target_port(port, pool) for port, pool in pools.items()}
    ports = (replace(each, target_port=each.target_port or held.get(each.port, each.port)) for each in entry.ports)
    entry = replace(entry, ports=tuple(ports))
    if entry.proxy_protocol is None:
        entry = replace(entry, proxy_protocol=any(each.record["protocol"] == "PROXY" for each in pools.values()))
    if not current:
        return entry
    admitted = _admitted(ctx, infra, current)
    if entry.allowed_cidrs == ():
        check_emptied(ctx, f"{entry.where}.allowed_cidrs", is_open=admitted is None)
    return replace(entry, allowed_cidrs=admitted) if entry.allowed_cidrs is None else entry


def _admitted(ctx: Context, infra: Infrastructure, balancer: Balancer) -> tuple[str, ...] | None:
    """None for everyone."""
    if is_ovn := balancer.resource.record.get("provider") == OVN:
        rules = (each for role in NODE_ROLES for each in rules_from(infra.groups.get(role), FOR_BALANCERS))
        own = [each for each in rules if text_beside_mark(each["description"]) == _rule_text(balancer.label)]
        listed = prefixes_of(own)
    else:
        listeners = listeners_of(ctx, balancer).values()
        listed = sorted({cidr for each in listeners for cidr in each.record.get("allowed_cidrs") or ()})
    # Its listeners or rules may have been deleted, and it must not come back open.
    is_known = listed or balancer.resource.mark.note(Note.API_RESTRICTED)
    return tuple(listed) if is_known and (_is_restricted(listed) or not is_ovn) else None


def _is_restricted(sources: Collection[str] | None) -> bool:
    return sources is not None and not any(each.endswith("/0") for each in sources)


def _rule_text(name: str) -> str:
    return f"Load balancer {name}"


def _targets(entry: BalancerSpec) -> dict[int, int]:
    return {each.port: each.target_port or each.port for each in entry.ports}


def _plan_one(
    ctx: Context,
    entry: BalancerSpec,
    infra: Infrastructure,
    subnet: Record,
    inside: list[str],
    tags: Sources,
    *,
    way_out: bool,
    after: tuple[int, ...],
) -> Balancer:
    current = infra.pool_balancers.get(entry.name)
    noted = current.resource.mark.note(Note.OWN_ADDRESS) if current else _NO_ADDRESS * (not way_out)
    if current and current.resource.deleting:
        current = None
    address = entry.floating_ip if entry.floating_ip is not None else noted != _NO_ADDRESS and (noted or True)
    family = f"IPv{subnet['ip_version']}"
    for cidr in (each for each in entry.allowed_cidrs or () if ether_type_of(each) != family):
        ctx.plan.refuse(f"{entry.where}.allowed_cidrs", f"{cidr} is not {family}, as the load balancer's address is")
    # A mark that lacks the note gets it with the next change of sources, and is no reason for a write.
    is_unchanged = current and {*(_admitted(ctx, infra, current) or ()), *inside} == {
        *(entry.allowed_cidrs or ()),
        *inside,
    }
    desired = DesiredBalancer(
        entry,
        entry.name,
        subnet,
        _targets(entry),
        None if entry.allowed_cidrs is None else [*entry.allowed_cidrs, *inside],
        tags,
        protocol="PROXY" if entry.proxy_protocol else "TCP",
        notes={
            Note.POOLS: ",".join(sorted(entry.pools)),
            Note.API_RESTRICTED: None if is_unchanged else flag(_is_restricted(entry.allowed_cidrs)),
            Note.OWN_ADDRESS: address if isinstance(address, str) else _NO_ADDRESS * (not address),
        },
        after=after,
    )

    def plan_address(holder: Balancer) -> None:
        mark = ctx.mark(part_of("address", entry.name))
        request = FloatingIpRequest(f"{entry.where}.floating_ip", desired.name(ctx), mark, address, None, tags, noted)
        port_id = holder.resource.record["vip_port_id"]
        target = Target(port_id, subnet if family == "IPv4" else None, earlier_ports=holder.earlier_ports)
        plan_floating_ip(ctx, infra, request, target)

    # The mark tells which address of the user's we attached, so it changes only after that one is let go.
    start = len(ctx.plan.steps)
    if current:
        plan_address(current)
    desired = replace(desired, after=(*after, *ctx.plan.since(start)))
    balancer = infra.pool_balancers[entry.name] = plan_balancer(ctx, desired)
    if not current:
        plan_address(balancer)
    if entry.proxy_protocol and balancer.resource.record.get("provider") == OVN:
        ctx.plan.refuse(
            f"{entry.where}.proxy_protocol", "Octavia's provider ovn has none, and keeps each client's address anyway"
        )
    for fault in balancer_faults(ctx, balancer, with_health=False):
        ctx.plan.warn(fault)
    return balancer


def _machines_of(ctx: Context, pools: Collection[str]) -> list[CurrentMachine]:
    return ctx.owned.machines(
        slot for pool in pools for slot in ctx.owned.slots.get(pool, ()) if slot.index is not None
    )


def _plan_members(ctx: Context, infra: Infrastructure, balancer: Balancer, machines: list[CurrentMachine]) -> None:
    addresses = {each.slot.name: infra.address_among(each.ports) for each in machines if serves(infra, each)}
    set_members(ctx, infra, balancer, {name: address for name, address in addresses.items() if address}, None)


def _roles(spec: ClusterSpec, entry: BalancerSpec, machines: list[CurrentMachine]) -> tuple[str, ...]:
    plane = {*spec.control_plane_pools, *(each.slot.pool for each in machines if each.note(Note.ROLE) == CONTROL_PLANE)}
    return tuple({CONTROL_PLANE if pool in plane else "worker" for pool in entry.pools})


def _rules(
    ctx: Context, entry: BalancerSpec, infra: Infrastructure, subnet: Record, balancer: Balancer, roles: tuple[str, ...]
) -> list[RuleSpec]:
    """An amphora connects from the subnet. OVN passes the client's address on, and keeps no list."""
    sources: list[str | None] = [subnet["cidr"]]
    if balancer.resource.record.get("provider") == OVN:
        sources += [None] if entry.allowed_cidrs is None else entry.allowed_cidrs
        if entry.allowed_cidrs is not None and infra.note(Note.UNMANAGED):
            ctx.plan.refuse(
                f"{entry.where}.allowed_cidrs",
                "Octavia's provider ovn keeps no such list. Use managed security groups, or limit the ports in yours",
            )
    if infra.note(Note.UNMANAGED) and is_later(balancer.resource.id):
        ports = ", ".join(map(str, _targets(entry).values()))
        ctx.plan.warn(f"Your own security groups must admit the load balancer {entry.name} to the TCP ports {ports}.")
    family, text = f"IPv{subnet['ip_version']}", _rule_text(entry.name)
    return [
        RuleSpec(TCP, port, port, roles, remote_ip_prefix=source, ether_type=family, description=text)
        for port in _targets(entry).values()
        for source in sources
    ]


def _remove(ctx: Context, infra: Infrastructure, name: str) -> None:
    if address := ctx.owned.one("floating_ip", part_of("address", name)):
        release(ctx, address, "absent")
    if balancer := infra.pool_balancers.pop(name, None):
        marked.delete(ctx, balancer.resource, "absent")
