# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The members of load balancers. They cannot carry a mark, and are ours through their pool."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping

from ..._model.gates import READY
from ..._model.kinds import KINDS
from ..._model.marks import Note
from ..._model.resources import CurrentMachine, Resource
from ..._model.snapshot import Query, Record
from ..._model.steps import Send, is_later
from ..common.context import Context
from ..common.infrastructure import Balancer, Infrastructure, Member
from .octavia import OVN, change, pools_of


def member_records(ctx: Context, balancer: Balancer) -> dict[int, list[Record]]:
    """As the cloud holds them, by the listener's port."""
    pools = pools_of(ctx, balancer)
    queries = {port: Query.of("member", pool=pool.id) for port, pool in pools.items() if not is_later(pool.id)}
    ctx.snapshot.need(queries.values())
    return {port: ctx.snapshot.read(queries[port]) if port in queries else [] for port in pools}


def target_port(port: int, pool: Resource) -> int:
    return int(pool.mark.note(Note.TARGET_PORT) or port)


def takes_traffic(infra: Infrastructure, gates: Collection[str], *, stands_in: bool) -> bool:
    """Whether a booted machine with these gates still to pass is a member.

    `cluster` never waits for a Kubernetes that it did not install, so there a mere addition is left to the monitor.
    """
    return not gates or (set(gates) == {READY} and not infra.note(Note.POD_CIDR) and not stands_in)


def serves(infra: Infrastructure, machine: CurrentMachine, passed: frozenset[str] = frozenset()) -> bool:
    stands_in = machine.being_replaced or bool(machine.note(Note.SURGE))
    is_up = machine.launched and not machine.deleted
    return is_up and takes_traffic(infra, machine.noted_gates - passed, stands_in=stands_in)


def plan_members(ctx: Context, infra: Infrastructure) -> tuple[int, ...]:
    """Make the control plane the members of the API's balancer. Returns the steps after which that holds."""
    addresses = {slot.name: address for slot, address in infra.backends.items()}
    return set_members(ctx, infra, infra.balancer, addresses, None) if infra.balancer else ()


def plan_pool_members(
    ctx: Context,
    infra: Infrastructure,
    pool: str,
    serving: Mapping[str, str],
    going: Collection[str],
    after: Collection[int] = (),
) -> tuple[int, ...]:
    """Of the balancers in front of a pool. Other machines stay as they are."""
    balancers = infra.balancers_of(pool) if serving or going else ()
    return tuple(key for each in balancers for key in set_members(ctx, infra, each, serving, going, after))


def set_members(
    ctx: Context,
    infra: Infrastructure,
    balancer: Balancer,
    serving: Mapping[str, str],
    going: Collection[str] | None,
    after: Iterable[int] = (),
) -> tuple[int, ...]:
    """`serving` has addresses by machine. With no `going`, all others go."""
    start, pools = len(ctx.plan.steps), pools_of(ctx, balancer)
    for port, records in member_records(ctx, balancer).items() if infra.api_subnet else ():
        held = {Member(each["name"], each["address"], each["protocol_port"]) for each in records}
        current = balancer.members.setdefault(port, held)
        desired = {Member(name, address, target_port(port, pools[port])) for name, address in serving.items()}
        if going is not None:
            settled, taken = {*going, *serving}, set(serving.values())
            desired |= {each for each in current if each.name not in settled and each.address not in taken}
        if {each[1:] for each in current} != {each[1:] for each in desired}:
            _replace(ctx, infra, balancer, pools[port], current, desired, after)
            balancer.members[port] = desired
    return tuple(ctx.plan.since(start))


def _replace(
    ctx: Context,
    infra: Infrastructure,
    balancer: Balancer,
    pool: Resource,
    current: set[Member],
    desired: set[Member],
    after: Iterable[int],
) -> None:
    if is_later(balancer.resource.id):  # its pools' ids are known only in the next round
        for member in sorted(desired - current):
            ctx.plan.expect("create", "member", member.name, f"missing in {pool.name}", uses=KINDS["member"].uses)
        return
    subnet_id = (infra.api_subnet or {})["id"]
    members = [
        {"name": name, "address": address, "protocol_port": port, "subnet_id": subnet_id}
        for name, address, port in sorted(desired)
    ]
    # A list would turn on each member that does not say otherwise.
    held = ctx.snapshot.read(Query.of("member", pool=pool.id)) if not is_later(pool.id) else []
    turned_off = {each["address"] for each in held if not each["admin_state_up"]}
    members = [each | {"admin_state_up": False} if each["address"] in turned_off else each for each in members]
    changes = {"add": desired - current, "remove": current - desired}
    reason = "; ".join(
        f"{verb} {', '.join(sorted(each.name or each.address for each in who))}" for verb, who in changes.items() if who
    )
    send = Send("PUT", f"/lbaas/pools/{pool.id}/members", {"members": members})
    uses = dict.fromkeys(KINDS["member"].uses, len(desired) - len(current))
    with ctx.plan.concerning(min(current ^ desired).name):
        change(ctx, balancer, "update", "member", pool.name, send, reason, uses=uses, after=after)


def plan_serving(ctx: Context, infra: Infrastructure, machines: Collection[str], *, serving: bool) -> None:
    """Turns their members of the API's balancer on or off, which the monitor would take several checks to do."""
    if not (balancer := infra.balancer):
        return
    addresses = {address for slot, address in infra.backends.items() if slot.name in machines}
    for port, records in member_records(ctx, balancer).items():
        for member in records:
            if member["address"] in addresses and member["admin_state_up"] != serving:
                _turn(ctx, balancer, pools_of(ctx, balancer)[port], member, on=serving)


def _turn(ctx: Context, balancer: Balancer, pool: Resource, member: Record, *, on: bool) -> None:
    path, name = f"/lbaas/pools/{pool.id}/members", member["name"]
    if on and balancer.resource.record.get("provider") == OVN:  # most of its releases never send to that member again
        change(ctx, balancer, "delete", "member", name, Send("DELETE", f"{path}/{member['id']}"), "to be added anew")
        body = {key: member[key] for key in ("name", "address", "protocol_port", "subnet_id") if member[key]}
        change(
            ctx, balancer, "update", "member", name, Send("POST", path, {"member": body}, if_repeated=(409,)), "added"
        )
    else:
        send = Send("PUT", f"{path}/{member['id']}", {"member": {"admin_state_up": on}})
        change(ctx, balancer, "update", "member", name, send, f"turned {'on' if on else 'off'}")
