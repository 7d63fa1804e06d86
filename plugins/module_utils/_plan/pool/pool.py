# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Plans a pool: its Nova group, which slots it fills, and the order in which machines come and go."""

from __future__ import annotations

import itertools
from collections import Counter
from dataclasses import dataclass, field, replace

from ..._model.marks import Note, Slot
from ..._model.resources import CONTROL_PLANE, CurrentMachine
from ..._model.steps import GONE, Await, Step, later
from ..._spec.machine import MachineSpec
from ..._spec.pool import LONGEST_NAME, PoolSpec
from ..._spec.problems import nearest
from ..cluster.balancer import plan_members
from ..common.context import Context
from ..common.infrastructure import ON_MACHINE, Infrastructure
from ..machine.drift import ZONE, compare
from ..machine.keys import sweep_keys
from ..machine.machine import plan_machine, warn_of_drift
from ..machine.removal import remove_machine
from ..machine.state import DesiredMachine, MachineDiff, Placement
from ..machine.volumes import is_kept
from .roll import Roll, RollRequest, choose_roll
from .server_group import GroupChoice, choose_group, plan_group, remove_group, remove_groups


@dataclass
class PoolView:
    """What the plan found and chose, for the result."""

    role: str | None = None
    machines: list[MachineDiff] = field(default_factory=list)
    leaving: list[CurrentMachine] = field(default_factory=list)
    roll: Roll = field(default_factory=Roll)
    group: GroupChoice | None = None


def members_of(ctx: Context, pool: str) -> list[CurrentMachine]:
    ctx.owned.need("server_group", "server", "port", "floating_ip", "volume")
    return ctx.owned.machines(lambda slot: slot.pool == pool and slot.index is not None)


def plan_pool(ctx: Context, infra: Infrastructure, spec: PoolSpec, request: RollRequest) -> PoolView:
    current = members_of(ctx, spec.name)
    standing = [each for each in current if each.server or each.ports]
    role = spec.role or next(filter(None, (each.note(Note.ROLE) for each in standing)), None)
    choice = choose_group(ctx, spec, role, has_machines=any(each.launched for each in standing))
    role = role or ("worker" if spec.size or standing else None)
    regular = [each for each in standing if not each.note(Note.SURGE)]
    machines = [_compare(ctx, infra, spec, role, choice, each) for each in _choose_slots(ctx, spec, regular, current)]
    for name in sorted(set(request.members) - {each.slot.name for each in (*standing, *(m.current for m in machines))}):
        ctx.plan.refuse(
            "members", f"the pool has no machine {name!r}; {nearest(name, (m.current.slot.name for m in machines))}"
        )
    view = PoolView(role, machines, group=choice, roll=choose_roll(ctx, spec, role, machines, request))
    extras = [
        _compare(ctx, infra, spec, role, choice, each, surge=True) for each in _surge_slots(ctx, spec, view, current)
    ]
    kept = {machine.current.slot for machine in (*machines, *extras)}
    view.leaving = [each for each in current if each.slot not in kept and _goes(ctx, spec, each)]
    _check_control_plane(ctx, infra, spec, view)

    start = len(ctx.plan.steps)
    boots = [each for each in (*machines, *extras) if each.needs_server] + view.roll.targets
    unused_old = not any(group["members"] for group in choice.outdated)
    group_id = plan_group(ctx, spec, choice, needed=bool(boots) or (unused_old and not standing))
    _plan_machines(ctx, infra, spec, view, extras, group_id)
    _plan_leaving(ctx, infra, view, "the pool is smaller")
    _tidy(ctx, spec, view, choice, ctx.plan.since(start))
    for extra in extras if request.surge is None else ():
        ctx.plan.foreseen.append(
            {"action": "delete", "kind": "server", "name": extra.current.slot.name, "reason": "surge"}
        )
    how = "rolling_update, or " + ("members" if role == CONTROL_PLANE else "replace: true") + ", replaces them."
    if not request.members and request.surge is None:  # else this is one stage of a roll
        warn_of_drift(ctx, [each for each in machines if each not in view.roll.targets], f"The playbook {how}")
    view.machines = machines + extras
    return view


def _compare(
    ctx: Context,
    infra: Infrastructure,
    spec: PoolSpec,
    role: str | None,
    choice: GroupChoice,
    current: CurrentMachine,
    *,
    surge: bool = False,
) -> MachineDiff:
    template = spec.template or MachineSpec(spec.at("template"))
    zones = spec.availability_zones or tuple(filter(None, [template.availability_zone]))
    machine = compare(ctx, infra, DesiredMachine(current.slot, template, role, zones, spec.generation, surge), current)
    misplaced = current.server and current.launched and choice.misplaces(current.server.id)
    if misplaced and "server_group" not in (*machine.drift, *template.ignore_drift):
        machine.drift.append("server_group")
    return machine


def _choose_slots(
    ctx: Context, spec: PoolSpec, regular: list[CurrentMachine], current: list[CurrentMachine]
) -> list[CurrentMachine]:
    """Growing fills the lowest free indexes. Shrinking takes those with no server, then the highest."""
    if spec.size is None:
        return [each for each in regular if each.server or each.being_replaced]
    staying = sorted(regular, key=lambda each: not (each.server or each.being_replaced))[: spec.size]
    new = _free_slots(ctx, spec, staying, current, spec.size - len(staying))
    return sorted(staying + new, key=lambda each: each.slot.order)


def _free_slots(
    ctx: Context, spec: PoolSpec, taken: list[CurrentMachine], current: list[CurrentMachine], count: int
) -> list[CurrentMachine]:
    used, known = {each.slot.index for each in taken}, {each.slot.index: each for each in current}
    indexes = itertools.islice((index for index in itertools.count() if index not in used), count)
    slots = [
        known.get(index) or CurrentMachine(Slot.in_pool(ctx.cluster, spec.name, index), [], [], []) for index in indexes
    ]
    if slots and len(name := slots[-1].slot.name) > LONGEST_NAME:
        ctx.plan.refuse(spec.at("name"), f"the machine name {name!r} would be longer than {LONGEST_NAME} characters")
    return slots


def _surge_slots(ctx: Context, spec: PoolSpec, view: PoolView, current: list[CurrentMachine]) -> list[CurrentMachine]:
    regular = {machine.current.slot for machine in view.machines}
    there = [each for each in current if each.note(Note.SURGE) and each.slot not in regular][: view.roll.surge]
    taken = [*there, *(machine.current for machine in view.machines), *(each for each in current if each.server)]
    return there + _free_slots(ctx, spec, taken, current, view.roll.surge - len(there))


def _goes(ctx: Context, spec: PoolSpec, current: CurrentMachine) -> bool:
    if spec.size is None and not current.note(Note.SURGE):
        return False
    volumes = ctx.owned.volumes(current.slot) if ctx.owned.with_volumes else []
    loose = any(not is_kept(each) or each.mark.part == "volume:root" or ctx.run.purge_volumes for each in volumes)
    return bool(current.server or current.ports or current.floating_ips or loose)


def _check_control_plane(ctx: Context, infra: Infrastructure, spec: PoolSpec, view: PoolView) -> None:
    if view.role != CONTROL_PLANE:
        return
    live = [each.slot.name for each in view.leaving if each.launched and not each.deleted]
    if live and not ctx.run.force:
        ctx.plan.refuse(
            spec.at("size"), f"would remove {', '.join(live)} from the control plane; set force to allow that"
        )
    staying = {*infra.backends, *(each.current.slot for each in view.machines)} - {each.slot for each in view.leaving}
    if infra.api_mode == ON_MACHINE and len(staying) > 1:
        ctx.plan.refuse(
            spec.at("size"),
            "the cluster's API is the address of its one control-plane machine; "
            "more need a cluster built with api.load_balancer or api.vip",
        )


def _plan_machines(
    ctx: Context, infra: Infrastructure, spec: PoolSpec, view: PoolView, extras: list[MachineDiff], group_id: str | None
) -> None:
    """Missing and surge machines come first; then each batch waits until the one before is up."""
    targets = view.roll.targets
    zones = _choose_zones(ctx, [*view.machines, *extras])
    strict = bool(view.group and view.group.policy in ("affinity", "anti-affinity"))
    gate: list[int] = []
    for batch in ([each for each in (*view.machines, *extras) if each not in targets], *view.roll.batches):
        steps: list[int] = []
        last_in_zone: dict[str | None, Step] = {}
        for machine in batch:
            zone = zones[machine.current.slot]
            boots = machine.needs_server or machine in targets
            place = Placement(zone, group_id, _await_host(ctx, last_in_zone.get(zone)) if strict and boots else ())
            keys = plan_machine(ctx, infra, machine, place, replace=machine in targets, after=gate)[0]
            for step in (ctx.plan.steps[key] for key in keys):
                if (step.action, step.kind) == ("create", "server"):
                    last_in_zone[zone] = step
            steps += keys
        gate = steps or gate


def _await_host(ctx: Context, create: Step | None) -> tuple[int, ...]:
    """Nova's scheduler counts only the members that have a host, so two at once could get the same one."""
    if not create:
        return ()
    goal = Await(later(create.key), ("placed", "ACTIVE", "ERROR", GONE), host=True)
    return (ctx.plan.wait("server", create.name, goal),)


def zone_of(ctx: Context, current: CurrentMachine) -> str | None:
    """Where it stands, or stood: its kept volumes may be unable to follow it elsewhere."""
    volumes = ctx.owned.volumes(current.slot) if ctx.owned.with_volumes else []
    noted = [current.note(Note.ZONE), *(volume.mark.note(Note.ZONE) for volume in volumes)]
    return next(filter(None, [current.server.record.get(ZONE) if current.server else None, *noted]), None)


def _choose_zones(ctx: Context, machines: list[MachineDiff]) -> dict[Slot, str | None]:
    """A machine keeps its zone if that is still allowed; the others go where there are fewest."""
    zones = {}
    for machine in machines:
        zone, allowed = zone_of(ctx, machine.current), machine.desired.zones
        if not allowed or zone in allowed:
            zones[machine.current.slot] = zone
    counts = Counter(zones.values())
    for machine in machines:
        if machine.current.slot not in zones:
            zones[machine.current.slot] = zone = min(machine.desired.zones, key=counts.__getitem__)
            counts[zone] += 1
    return zones


def _plan_leaving(ctx: Context, infra: Infrastructure, view: PoolView, reason: str) -> None:
    for each in view.leaving:
        infra.backends.pop(each.slot, None)
    unlisted = plan_members(ctx, infra) if view.role == CONTROL_PLANE else ()
    for each in view.leaving:
        remove_machine(ctx, each, "surge" if each.note(Note.SURGE) else reason, unlisted)


def _tidy(ctx: Context, spec: PoolSpec, view: PoolView, choice: GroupChoice, after: list[int]) -> None:
    ending = [
        *view.leaving,
        *(each.current for each in view.machines if each.needs_server or each in view.roll.targets),
    ]
    leaving = {server.id for each in ending for server in each.servers}
    for group in choice.outdated:
        if remove_group(ctx, group, leaving, "its policy changed", after):
            ctx.plan.warn(
                f"The server group {group['name']} has the policy {group['policy']}, not as asked. Nova cannot change "
                "a group: the new policy holds for each machine once it is replaced."
            )
    if leaving:
        sweep_keys(ctx, leaving, after)


def plan_pool_removal(ctx: Context, infra: Infrastructure, name: str, where: str = "") -> PoolView:
    current = members_of(ctx, name)
    spec = PoolSpec(where, name, size=0)
    view = PoolView(next(filter(None, (each.note(Note.ROLE) for each in current)), None))
    view.leaving = [each for each in current if _goes(ctx, spec, each)]
    _check_control_plane(ctx, infra, replace(spec, size=None), view)
    start = len(ctx.plan.steps)
    _plan_leaving(ctx, infra, view, "the pool is absent")
    leaving, after = {server.id for each in current for server in each.servers}, ctx.plan.since(start)
    remove_groups(ctx, name, leaving, "the pool is absent", after)
    sweep_keys(ctx, leaving, after)
    return view
