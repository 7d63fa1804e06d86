# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Which machines of a pool are replaced or updated in place, and in what batches."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from ..._model.health import Cause, Health, State
from ..._model.resources import CONTROL_PLANE
from ..._spec.pool import PoolSpec
from ..common.context import Context
from ..machine.state import MachineDiff
from .request import RollRequest


@dataclass(frozen=True, eq=False)
class Turn:
    """One machine's part in a roll."""

    machine: MachineDiff
    health: Health
    why_updated: str | None = None  # None: its server is replaced

    @property
    def in_place(self) -> bool:
        return self.why_updated is not None

    @property
    def rank(self) -> int:
        """The lowest goes first. Turns of one rank keep the order of their names."""
        current = self.machine.current
        if self.health.cause in (Cause.OFF, Cause.NO_VOTE):
            return 0
        if self.health.is_paused or (self.health.is_sick and current.replacement_made):  # a run had it in hand
            return 1
        if self.health.is_sick:
            return 3 if self.health.cause is Cause.UNPROVEN else 2
        return 4


@dataclass
class Roll:
    batches: list[list[Turn]] = field(default_factory=list)  # each is either replaced or updated in place
    surge: int = 0
    surge_stays: bool = False  # it stands in for a replacement that this run cannot prove

    @property
    def turns(self) -> list[Turn]:
        return [turn for batch in self.batches for turn in batch]

    @property
    def replacements(self) -> list[list[MachineDiff]]:
        return [[turn.machine for turn in batch] for batch in self.batches if not batch[0].in_place]

    @property
    def targets(self) -> list[MachineDiff]:
        """Those whose server is replaced."""
        return [machine for batch in self.replacements for machine in batch]


def is_replaced(ctx: Context, machine: MachineDiff, *, named: bool, outdated: bool) -> bool:
    current = machine.current
    if machine.needs_server or not current.server or current.server.mark.run == ctx.run.id:
        return False
    if (outdated or named) and (machine.needs_update or current.status == "SOFT_DELETED"):
        return True
    if named and ctx.run.stage and ctx.run.stage.may_delete.get(machine.name) == current.server.id:
        return True
    # A replacement that is up, and up to date, is what a stopped run already made of this very request.
    return named and not (current.replacement_made and current.status in ("ACTIVE", "BUILD"))


def choose_roll(
    ctx: Context,
    spec: PoolSpec,
    role: str | None,
    machines: list[MachineDiff],
    extras: list[MachineDiff],
    request: RollRequest,
) -> Roll:
    """`extras` are the surge machines that stand already."""
    turns = sorted(filter(None, (_turn_of(ctx, each, role, request) for each in machines)), key=lambda each: each.rank)
    if role == CONTROL_PLANE:  # etcd sets the pace there
        return Roll([[turn] for turn in turns])

    targets = {turn.machine for turn in turns if not turn.in_place}
    unavailable, most_surge = spec.roll_limits(len(machines))
    roll = _with_surge(request, most_surge, len(targets), [each for each in machines if each not in targets], extras)
    extras = extras[: roll.surge]
    # A surge machine that a stopped roll left broken would stop this one too.
    broken = [each for each in extras if (targets or request.members) and _is_broken(ctx, each, request)]
    if broken:
        roll.batches.append([Turn(each, request.health(ctx, each.current)) for each in broken])
    if ctx.run.stage:  # the run's plan has made the batches, and this call is one of them
        roll.batches += [turns] if turns else []
        return roll

    with_a_turn = {*broken, *(turn.machine for turn in turns)}
    others = {each: request.health_after_repairs(ctx, each) for each in machines + extras if each not in with_a_turn}
    batcher = _Batcher(turns, others, replaced=max(unavailable + roll.surge, 1), updated=max(unavailable, 1))
    # Until one new machine has proved the definition, only one old one is put at risk.
    roll.batches += batcher.batches(first_alone=len(targets) == len(machines) and not roll.surge)
    if batcher.waiting:
        request.hold_back(ctx, batcher.obstacle(spec.name))
        if not roll.replacements:  # then no surge comes either
            return replace(_with_surge(request, most_surge, 0, machines, extras), batches=roll.batches)
    return roll


def _turn_of(ctx: Context, machine: MachineDiff, role: str | None, request: RollRequest) -> Turn | None:
    health, current = request.health(ctx, machine.current), machine.current
    outdated = request.outdated and (role != CONTROL_PLANE or request.gates is not None)
    # The roll made it, it never passed its gate, and now it is off: nothing but another try can finish the roll.
    stalled = outdated and request.gates is not None and current.replacement_made and current.launched and health.is_off
    if is_replaced(ctx, machine, named=machine.name in request.members or stalled, outdated=outdated):
        if health.cause is Cause.UNREAD:  # a restore sees every node work before any is replaced
            health = request.health_after_repairs(ctx, machine) if ctx.seen.lost else health
        return Turn(machine, health)
    if request.nodes and (why := request.nodes.why_updated(machine)):
        return Turn(machine, request.health_after_repairs(ctx, machine), why)
    return None


def _with_surge(
    request: RollRequest, most: int, targets: int, others: Iterable[MachineDiff], extras: list[MachineDiff]
) -> Roll:
    unfinished = [
        each
        for each in others
        if each.current.being_replaced and (not each.current.running or request.is_unproven(each))
    ]
    if request.surge is not None:
        surge = request.surge
    elif targets:
        surge = min(most, targets + len(unfinished))
    else:  # a surge machine that came now would come too late to stand in for anything
        surge = min(len(extras), len(unfinished))
    return Roll(surge=surge, surge_stays=any(map(request.stays_unproven, unfinished)))


def _is_broken(ctx: Context, extra: MachineDiff, request: RollRequest) -> bool:
    is_off = extra.current.launched and request.health(ctx, extra.current).is_off
    named = extra.name in request.members or (is_off and request.gates is not None)
    return is_replaced(ctx, extra, named=named, outdated=request.is_unproven(extra))


class _Batcher:
    """Takes the turns in order, and no machine that may be working while too many others are not."""

    def __init__(self, turns: list[Turn], others: dict[MachineDiff, Health], *, replaced: int, updated: int) -> None:
        """The last two say how many of the pool may be unavailable while a batch is replaced, or updated in place."""
        self.waiting = list(turns)
        self._replaced, self._updated = replaced, updated
        everyone = others | {turn.machine: turn.health for turn in turns}
        self._unavailable = {machine: health for machine, health in everyone.items() if not health.is_working}

    def batches(self, *, first_alone: bool) -> list[list[Turn]]:
        """What cannot go stays in `waiting`."""
        made: list[list[Turn]] = []
        while batch := self._next():
            if first_alone and not made and not batch[0].health.is_off:
                batch = batch[:1]
            made.append(batch)
            taken = set(batch)
            self.waiting = [turn for turn in self.waiting if turn not in taken]
            for turn in batch:
                keeps_its_cordon = turn.in_place and turn.health.node and turn.health.node.cordoned
                if not keeps_its_cordon:
                    self._unavailable.pop(turn.machine, None)
        return made

    def _next(self) -> list[Turn]:
        if off := [turn for turn in self.waiting if turn.health.is_off]:
            return off
        # Without them the pool is no weaker than it is. Their pods may still run, so they too go a few at a time.
        urgent = [turn for turn in self.waiting if turn.health.is_sick or turn.health.is_paused]
        batch: list[Turn] = []
        lost = len(self._unavailable)
        for turn in urgent or self.waiting:
            allowed = self._updated if turn.in_place else self._replaced
            if batch and turn.in_place != batch[0].in_place:
                continue
            if len(batch) == allowed:
                break
            if turn.health.is_working and lost < allowed:
                lost += 1
            elif turn.health.is_working or (turn.health.state is State.UNKNOWN and lost > allowed):
                continue
            batch.append(turn)
        return batch

    def obstacle(self, pool: str) -> str:
        first = self.waiting[0]
        causes = [
            f"{each.name} {health.reason}" for each, health in self._unavailable.items() if each is not first.machine
        ]
        more = f", and so on for {len(causes) - 5} more" if len(causes) > 5 else ""
        return (
            f"{first.machine.name} cannot be taken down, since too few machines of the pool {pool} would be working: "
            f"{'; '.join(causes[:5])}{more}. Mend that first, replace a sick machine by naming it in "
            "capo_cluster_replace_machines, or raise the pool's max_unavailable."
        )
