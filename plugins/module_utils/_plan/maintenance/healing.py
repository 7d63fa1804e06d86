# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Which machine a pass heals, and how. Each doubt is settled for leaving a machine alone."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from ..._model.care import MOST_TRIES, Care, Remedy
from ..._model.etcd import against_leaving, against_restart
from ..._model.health import Cause, Health, State
from ..._model.marks import Note
from ..._model.resources import CONTROL_PLANE, CurrentMachine
from ..._model.snapshot import Query
from ..._spec.healing import HealingSpec
from ..._spec.pool import PoolSpec
from ..common.context import Context
from ..common.infrastructure import read_infrastructure
from ..definition import Definition
from ..pool.slots import is_filled, members_of
from ..stages.steps import some

_BY_SOMEONE = ("PAUSED", "SUSPENDED", "RESCUE", "SHELVED", "SHELVED_OFFLOADED")
_REBOOTING = ("REBOOT", "HARD_REBOOT")
_BY_HAND = "Mend it, or name it in capo_cluster_replace_machines for a roll."


@dataclass(frozen=True)
class Repair:
    machine: CurrentMachine
    remedy: Remedy
    reason: str  # goes on from the machine's name


@dataclass
class Diagnosis:
    repairs: list[Repair] = field(default_factory=list)  # that are due, the most urgent first
    noticed: dict[str, Care] = field(default_factory=dict)  # by machine, what its port is to note
    brake: str | None = None  # why nothing may be done
    alarms: list[str] = field(default_factory=list)  # they need a person


def is_the_autoscalers(pool: PoolSpec, machine: CurrentMachine) -> bool:
    """It never came to work, or it is on its way out."""
    is_going = Care.of(machine).in_hand is Remedy.REMOVE
    return bool(pool.autoscale) and not machine.being_replaced and (is_going or not machine.proven)


def diagnose(ctx: Context, definition: Definition) -> Diagnosis:
    found, spec = Diagnosis(), definition.install.healing or HealingSpec()
    groups: dict[str, list[CurrentMachine]] = defaultdict(list)
    for pool in definition.pools:
        for machine in _members(ctx, pool):
            is_of_etcd = machine.note(Note.ROLE) == CONTROL_PLANE
            for group in ["the control plane"] if is_of_etcd else [f"the pool {pool.name}", "all workers"]:
                groups[group].append(machine)
    machines = {each.slot.name: each for members in groups.values() for each in members}
    ailing = {name: each for name, each in machines.items() if _is_ailing(ctx, each)}
    left = {name: why for name, each in ailing.items() if (why := _why_left_alone(ctx, each))}
    for name, machine in machines.items():
        if name not in ailing and Care.of(machine).since and ctx.health(machine).state is not State.UNKNOWN:
            found.noticed[name] = Care.of(machine).ended()
    for name, why in left.items():
        ctx.plan.defer(f"{ailing[name].name} is not healed, since {why}.")
    sick = {name: each for name, each in ailing.items() if name not in left}
    found.brake = next(_brakes(ctx, spec, groups, sick), None)
    if not found.brake and definition.install.healing is not False:
        for machine in sick.values():
            _judge(ctx, definition, spec, machine, list(sick.values()), found)
    found.repairs.sort(key=lambda each: _urgency(ctx, each.machine))
    return found


def _members(ctx: Context, pool: PoolSpec) -> list[CurrentMachine]:
    """Of those whose server is gone, only as many as the pool's size has room for."""
    members = [each for each in members_of(ctx, pool.name) if each.ports and not is_the_autoscalers(pool, each)]
    filled = list(filter(is_filled, members))
    return filled + [each for each in members if not is_filled(each)][: max((pool.size or 0) - len(filled), 0)]


def _is_ailing(ctx: Context, machine: CurrentMachine) -> bool:
    health, in_hand = ctx.health(machine), Care.of(machine).in_hand
    if in_hand and (health.is_paused or not machine.proven):
        return True
    # With its host down, a server stays in the reboot that we asked for.
    return health.is_sick or bool(in_hand and machine.status in _REBOOTING and not (health.node and health.node.ready))


def _why_left_alone(ctx: Context, machine: CurrentMachine) -> str | None:
    health, in_hand = ctx.health(machine), Care.of(machine).in_hand
    if not machine.server or machine.deleted:
        return None
    record = machine.server.record
    if health.node and not health.node.may_be_healed:
        return "its node has the annotation capo.infra/heal: false"
    if record.get("locked"):
        return "someone has locked it"
    if machine.status in _BY_SOMEONE or (in_hand is not Remedy.REPLACE and _was_stopped_by_someone(ctx, machine)):
        return f"someone has made it {machine.status}"
    if in_hand:
        return None
    if task := record.get("OS-EXT-STS:task_state"):
        return f"Nova is at work on it ({task})"
    if not machine.proven:
        return "it has never worked. The playbook cluster tries it again"
    return "it is Ready, and its taint is an add-on's to lift" if health.cause is Cause.TAINTED else None


def _was_stopped_by_someone(ctx: Context, machine: CurrentMachine) -> bool:
    """Nova also logs a stop when it finds a server off, as after its host's crash, but for no user."""
    if machine.status != "SHUTOFF":
        return False
    actions = ctx.snapshot.read(Query("server_action", id=machine.servers[0].id))
    switches = (each for each in actions if each["action"] in ("stop", "start", "reboot"))
    last = max(switches, key=lambda each: each["start_time"], default=None)
    return bool(last and last["action"] == "stop" and last["user_id"])


def _brakes(
    ctx: Context, spec: HealingSpec, groups: dict[str, list[CurrentMachine]], sick: dict[str, CurrentMachine]
) -> Iterator[str]:
    for group, members in groups.items():
        among = [each for each in members if each.slot.name in sick]
        if len(among) > max(spec.limit.of(len(members)), 1):
            yield (
                f"{len(among)} of {len(members)} machines are sick in {group}, which is more than max_unhealthy "
                f"({spec.limit}): {some([each.name for each in among])}. The fault is then unlikely to be theirs. "
                f"{among[0].name} {ctx.health(among[0]).reason}."
            )


def _judge(
    ctx: Context,
    definition: Definition,
    spec: HealingSpec,
    machine: CurrentMachine,
    sick: Sequence[CurrentMachine],
    found: Diagnosis,
) -> None:
    now, care, health = ctx.seen.time, Care.of(machine), ctx.health(machine)
    reason, tries = health.reason or "is unproven", care.counted(now)
    if len(tries) >= MOST_TRIES:
        found.alarms.append(f"{machine.name} {reason}, and healing has given up after {MOST_TRIES} tries. {_BY_HAND}")
        return
    node, remedy = health.node, _remedy(machine, health, care, tries)
    since = datetime.fromisoformat(node.since) if node and node.since and not node.ready else care.since
    if care.in_hand or (machine.server and not machine.deleted):  # else it is deleted, which is no blip
        if not since:  # its Node has no clock for this
            found.noticed[machine.slot.name] = replace(care, since=now)
        if now - max([since or now, *(time for _kind, time in care.tries)]) < spec.after:
            return
    if remedy is Remedy.REPLACE and (why := _against_replacing(ctx, definition, machine, sick)):
        found.alarms.append(f"{machine.name} {reason}, and is not replaced, since {why}.")
    elif remedy is Remedy.REBOOT and (why := _against_etcd(ctx, machine, against_restart)):
        found.alarms.append(f"{machine.name} {reason}, and is not rebooted, since {why}.")
    else:
        found.repairs.append(Repair(machine, remedy, reason))


def _remedy(machine: CurrentMachine, health: Health, care: Care, tries: list[Remedy]) -> Remedy:
    if machine.status not in ("ACTIVE", "SHUTOFF", "BUILD") or machine.deleted:
        return Remedy.REPLACE
    if not machine.proven:  # our own replacement, whose pass may just have been killed
        return Remedy.RESUME if care.in_hand is Remedy.REPLACE and machine.status != "SHUTOFF" else Remedy.REPLACE
    if machine.running and health.cause in (Cause.UNPROVEN, Cause.PAUSED):
        return Remedy.RESUME
    return Remedy.REPLACE if Remedy.REBOOT in tries or care.in_hand is Remedy.REPLACE else Remedy.REBOOT


def _against_replacing(
    ctx: Context, definition: Definition, machine: CurrentMachine, sick: Sequence[CurrentMachine]
) -> str | None:
    claims = ctx.seen.local_volumes.get(machine.name.lower())
    if claims and not definition.discard_local_volumes:
        return f"it holds the data of {some(claims)}. Mend it, or set capo_cluster_discard_local_volumes for a roll"
    for other in (each for each in sick if each.slot.pool == machine.slot.pool and each is not machine):
        if other.being_replaced and not machine.being_replaced:
            return f"the replacement of {other.name} has not come to work"
    if machine.note(Note.ROLE) == CONTROL_PLANE and len(ctx.owned.control_plane()) == 1:
        return "it is the whole control plane. Mend it, or replace it with rolling_update and capo_cluster_force"
    return _against_etcd(ctx, machine, against_leaving)


def _against_etcd(ctx: Context, machine: CurrentMachine, against: Callable[..., str | None]) -> str | None:
    if machine.note(Note.ROLE) != CONTROL_PLANE:
        return None
    if not (etcd := ctx.seen.etcd):
        return f"etcd could not be read: {ctx.seen.etcd_unknown}"
    members = etcd.of(machine.slot.name, read_infrastructure(ctx).backends.get(machine.slot))
    return against(etcd, members)


def _urgency(ctx: Context, machine: CurrentMachine) -> tuple[bool, int]:
    """The control plane first. One whose tries fail does not keep the others waiting."""
    return machine.note(Note.ROLE) != CONTROL_PLANE, len(Care.of(machine).counted(ctx.seen.time))
