# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Plans a pool: its Nova group, and the order in which its machines come and go."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from ..._model.gates import is_for_our_install
from ..._model.marks import Note
from ..._model.resources import CONTROL_PLANE, CurrentMachine
from ..._model.steps import GONE, Await, Step, later
from ..._spec.machine import MachineSpec
from ..._spec.pool import PoolSpec
from ..._spec.problems import nearest
from ..cluster.members import plan_members, plan_pool_members
from ..common.context import Context
from ..common.infrastructure import ON_MACHINE, Infrastructure
from ..machine.drift import compare
from ..machine.keys import sweep_keys
from ..machine.machine import check_role, plan_machine, warn_of_drift
from ..machine.omissions import check_omissions
from ..machine.removal import remove_machine
from ..machine.state import DesiredMachine, MachineDiff, Placement
from .quorum import check_quorum, check_shrink
from .request import RollRequest
from .roll import Roll, choose_roll
from .server_group import GroupChoice, choose_group, plan_group, remove_group, remove_groups
from .slots import (
    as_it_applies,
    choose_slots,
    has_anything_to_remove,
    is_surge,
    members_of,
    standing_surge,
    surge_slots,
)
from .traffic import admit_batch
from .zones import choose_zones


@dataclass
class PoolPlan:
    """What the plan found and chose for one pool."""

    name: str
    role: str | None
    request: RollRequest = field(default_factory=RollRequest)
    machines: list[MachineDiff] = field(default_factory=list)
    extras: list[MachineDiff] = field(default_factory=list)  # the surge
    leaving: list[CurrentMachine] = field(default_factory=list)  # in the order of their slots
    roll: Roll = field(default_factory=Roll)
    group: GroupChoice | None = None  # None: the pool is absent
    size: int | None = None  # where that lives in the cloud
    has_work: bool = False
    rejoining: list[str] = field(default_factory=list)  # they stand, and only their balancers' members change

    @property
    def lasting(self) -> list[MachineDiff]:
        """The machines that stand when the run ends."""
        return self.machines + (self.extras if self.roll.surge_stays else [])


def plan_pool(ctx: Context, infra: Infrastructure, spec: PoolSpec, request: RollRequest) -> PoolPlan:
    spec, members = as_it_applies(ctx, spec, request.removed), members_of(ctx, spec.name)
    standing = [each for each in members if each.server or each.ports]
    role = spec.role or _role_of(standing)
    check_role(ctx, spec.at("role"), role, _role_of(standing))
    group = choose_group(ctx, spec, role, has_machines=any(each.launched for each in standing))
    if not role and (spec.size or standing):
        role = "worker"
    pool = PoolPlan(spec.name, role, request, group=group, size=spec.size if spec.autoscale else None)
    _choose_machines(ctx, infra, spec, pool, members)
    _check_request(ctx, pool, standing)
    _check_control_plane(ctx, infra, spec, pool)

    start = ctx.plan.length
    targets = set(pool.roll.targets)
    boots = [each for each in _in_scope(ctx, pool.machines + pool.extras) if each.needs_server or each in targets]
    if spec.template:
        check_omissions(ctx, spec.template, [each.current for each in boots], standing)
    only_the_group = not standing and not any(each["members"] for each in group.outdated)
    group_id = plan_group(ctx, spec, group, needed=bool(boots) or only_the_group)
    _plan_machines(ctx, infra, pool, group_id)
    removed = _plan_leaving(ctx, infra, pool, "the pool is smaller")
    _tidy(ctx, group, [*removed, *(each.current for each in boots)])
    if request.surge is None and not pool.roll.surge_stays:
        for extra in pool.extras:
            ctx.plan.expect("delete", "server", extra.name, "surge")
    pool.has_work = ctx.plan.length > start
    if not request.members and request.surge is None:  # else this is one stage of a roll
        option = "members" if role == CONTROL_PLANE else "replace: true"
        staying = [each for each in pool.machines if each not in targets]
        warn_of_drift(ctx, staying, f"The playbook rolling_update, or {option}, replaces them.")
    return pool


def plan_pool_removal(ctx: Context, infra: Infrastructure, name: str, where: str = "") -> PoolPlan:
    members = members_of(ctx, name)
    pool = PoolPlan(name, _role_of(members), leaving=[each for each in members if has_anything_to_remove(ctx, each)])
    _check_control_plane(ctx, infra, PoolSpec(where, name), pool)
    start = ctx.plan.length
    removed = _plan_leaving(ctx, infra, pool, "the pool is absent")
    if len(removed) == len(pool.leaving):  # else a later stage removes the rest
        servers = {server.id for each in members for server in each.servers}
        remove_groups(ctx, name, servers, "the pool is absent")
        sweep_keys(ctx, servers)
    pool.has_work = ctx.plan.length > start
    return pool


def _role_of(machines: list[CurrentMachine]) -> str | None:
    return next(filter(None, (each.note(Note.ROLE) for each in machines)), None)


def _in_scope(ctx: Context, machines: Iterable[MachineDiff]) -> list[MachineDiff]:
    return [each for each in machines if ctx.may_touch(each.name)]


def _choose_machines(
    ctx: Context, infra: Infrastructure, spec: PoolSpec, pool: PoolPlan, members: list[CurrentMachine]
) -> None:
    request, stage = pool.request, ctx.run.stage
    template = spec.template or MachineSpec(spec.at("template"))
    zones = spec.availability_zones or tuple(filter(None, [template.availability_zone]))
    gates: frozenset[str] | None = None
    passed: frozenset[str] = frozenset()
    if request.gates:
        gates = request.gates.defined
    elif stage:
        gates, passed = stage.gates, stage.passed

    def diff(current: CurrentMachine, *, surge: bool = False) -> MachineDiff:
        desired = DesiredMachine(
            current.slot, template, pool.role, zones, spec.generation, surge, gates=gates, passed=passed
        )
        machine = compare(ctx, infra, desired, current)
        misplaced = pool.group and current.server and current.launched and pool.group.misplaces(current.server.id)
        if misplaced and "server_group" not in (*machine.drift, *template.ignore_drift):
            machine.drift.append("server_group")
        return machine

    pool.machines = [diff(each) for each in choose_slots(ctx, spec, members, request)]
    regular = {each.current.slot for each in pool.machines}
    standing = {each.slot: diff(each, surge=True) for each in standing_surge(ctx, members, regular)}
    pool.roll = choose_roll(ctx, spec, pool.role, pool.machines, list(standing.values()), request)
    slots = surge_slots(ctx, spec, members, regular, pool.roll.surge)
    pool.extras = [standing.get(each.slot) or diff(each, surge=True) for each in slots]
    staying = regular | {each.slot for each in slots}
    # With no size, the pool keeps what it has, but for a surge.
    named = {*request.removed, *(stage.surplus if stage else ())}
    unwanted = (each for each in members if spec.size is not None or is_surge(each) or each.slot.name in named)
    surplus = [each for each in unwanted if each.slot not in staying]
    pool.leaving = [each for each in surplus if has_anything_to_remove(ctx, each)]


def _check_request(ctx: Context, pool: PoolPlan, standing: list[CurrentMachine]) -> None:
    names = [each.name for each in pool.machines]
    for name in sorted(set(pool.request.members).difference(names, (each.slot.name for each in standing))):
        ctx.plan.refuse("members", f"the pool has no machine {name!r}; {nearest(name, names)}")
    for name in () if ctx.run.stage else pool.request.removed:
        if not re.fullmatch(rf"{re.escape(ctx.cluster)}-{re.escape(pool.name)}-[0-9]+", name):
            ctx.plan.refuse("remove_machines", f"the pool has no machine {name!r}; {nearest(name, names)}")
    if ctx.run.stage and ctx.run.stage.passed:
        for machine in _in_scope(ctx, pool.machines + pool.extras):
            if not machine.current.running:
                ctx.plan.refuse("", f"{machine.name} is {machine.current.status}, so it stays unproven.")


def _check_control_plane(ctx: Context, infra: Infrastructure, spec: PoolSpec, pool: PoolPlan) -> None:
    if pool.role != CONTROL_PLANE:
        return
    live = [each.slot.name for each in pool.leaving if each.launched and not each.deleted]
    if live and not ctx.run.force:
        ctx.plan.refuse(
            spec.at("size"), f"would remove {', '.join(live)} from the control plane; set force to allow that"
        )
    leaving = {each.slot for each in pool.leaving}
    staying = {*infra.backends, *(each.current.slot for each in pool.machines)} - leaving
    if infra.api_mode == ON_MACHINE and len(staying) > 1:
        ctx.plan.refuse(
            spec.at("size"),
            "the cluster's API is the address of its one control-plane machine; "
            "more need a cluster built with api.load_balancer or api.vip",
        )
    # A role's plan checks all control-plane pools together. Where we install etcd, it asks etcd, if there is one yet.
    if not (pool.request.gates or _is_a_stage_of_our_install(ctx, infra)):
        check_shrink(ctx, leaving)
        rebuilt = [each.current for each in _in_scope(ctx, pool.machines) if each.needs_server]
        check_quorum(ctx, [each.current for each in pool.roll.targets], rebuilt, leaving=leaving)
    if infra.note(Note.INITIALISED) and not (pool.request.gates or ctx.run.stage) and len(pool.roll.targets) > 1:
        ctx.plan.refuse("members", "names several members of etcd, and nothing would join one before the next goes")


def _is_a_stage_of_our_install(ctx: Context, infra: Infrastructure) -> bool:
    if not (stage := ctx.run.stage):
        return False
    installs = is_for_our_install(stage.gates, has_kubeconfig="kubeconfig" in stage.safeguards)
    return installs or bool(infra.note(Note.INITIALISED))


def _plan_machines(ctx: Context, infra: Infrastructure, pool: PoolPlan, group_id: str | None) -> None:
    """Missing and surge machines come first; then each batch waits until the one before is up."""
    targets = set(pool.roll.targets)
    zones = choose_zones(ctx, pool.machines + pool.extras)
    policy = pool.group.policy if pool.group else None
    # A soft policy needs the same, but only the control plane is worth the wait.
    strict = policy in ("affinity", "anti-affinity") or (policy == "soft-anti-affinity" and pool.role == CONTROL_PLANE)
    first = [each for each in pool.machines + pool.extras if each not in targets]
    earlier: list[int] = []
    for batch in (first, *pool.roll.replacements):
        after = [ctx.plan.barrier(earlier)] if earlier else []
        going = [each.name for each in _in_scope(ctx, batch) if each in targets]
        after += plan_pool_members(ctx, infra, pool.name, {}, going, after)
        steps: list[int] = []
        last_in_zone: dict[str | None, Step] = {}
        for machine in _in_scope(ctx, batch):
            zone = zones[machine.current.slot]
            boots = machine.needs_server or machine in targets
            place = Placement(zone, group_id, _await_host(ctx, last_in_zone.get(zone)) if strict and boots else ())
            keys = plan_machine(ctx, infra, machine, place, replace=machine in targets, after=after)[0]
            for step in (ctx.plan.steps[key] for key in keys):
                if (step.action, step.kind) == ("create", "server"):
                    last_in_zone[zone] = step
            steps += keys
        admitted, rejoining = admit_batch(ctx, infra, pool.name, _in_scope(ctx, batch), targets, pool.request, steps)
        pool.rejoining += rejoining
        earlier = [*steps, *admitted] or after


def _await_host(ctx: Context, create: Step | None) -> tuple[int, ...]:
    """Nova's scheduler counts only the members that have a host, so two at once could get the same one."""
    if not create:
        return ()
    goal = Await(later(create.key), ("placed", "ACTIVE", "ERROR", GONE), host=True)
    return (ctx.plan.wait("server", create.name, goal),)


def _plan_leaving(ctx: Context, infra: Infrastructure, pool: PoolPlan, reason: str) -> list[CurrentMachine]:
    """Returns those that this call removes."""
    removed = [each for each in pool.leaving if ctx.may_touch(each.slot.name)]
    for machine in removed:
        infra.backends.pop(machine.slot, None)
    unlisted = plan_members(ctx, infra) if pool.role == CONTROL_PLANE else ()
    going = {*(each.slot.name for each in removed), *(ctx.run.stage.withdrawn if ctx.run.stage else ())}
    unlisted += plan_pool_members(ctx, infra, pool.name, {}, going)
    for machine in removed:
        if is_surge(machine):
            remove_machine(ctx, machine, "surge", unlisted)
        elif machine.slot.name in pool.request.removed:
            remove_machine(ctx, machine, "remove_machines", unlisted)
        else:
            remove_machine(ctx, machine, reason, unlisted)
    return removed


def _tidy(ctx: Context, choice: GroupChoice, ending: list[CurrentMachine]) -> None:
    """Remove the groups and keys that only these machines' present servers used."""
    leaving = {server.id for each in ending for server in each.servers}
    for group in choice.outdated:
        if remove_group(ctx, group, leaving, "its policy changed"):
            ctx.plan.warn(
                f"The server group {group['name']} has the policy {group['policy']}, not as asked. Nova cannot change "
                "a group: the new policy holds for each machine once it is replaced."
            )
    if leaving:
        sweep_keys(ctx, leaving)
