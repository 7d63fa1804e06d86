# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Which machines of a pool are replaced, and in what batches."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field

from ..._model.gates import Gates
from ..._model.resources import CONTROL_PLANE
from ..._spec.pool import PoolSpec
from ..common.context import Context
from ..machine.state import MachineDiff


@dataclass(frozen=True)
class RollRequest:
    members: Collection[str] = ()  # to replace, outdated or not
    outdated: bool = False
    surge: int | None = None  # hold this many extra machines, whatever is left to replace
    # Given in the plan of a role's run. A module call cannot prove a machine, so it goes by Nova's word alone.
    gates: Gates | None = None
    removed: Collection[str] = ()  # when the pool shrinks, these go

    def is_unproven(self, machine: MachineDiff) -> bool:
        return bool(self.gates and machine.pending_gates)

    def stays_unproven(self, machine: MachineDiff) -> bool:
        """Whether it is still unproven once this run has made it, or has put it through the gates that it checks."""
        if not self.gates:
            return False
        if machine.needs_server:
            return bool(self.gates.defined - self.gates.passable)
        if machine.current.launched and not machine.current.healthy:
            return bool(machine.pending_gates)
        return bool(machine.pending_gates - self.gates.passable)


@dataclass
class Roll:
    batches: list[list[MachineDiff]] = field(default_factory=list)
    surge: int = 0
    surge_stays: bool = False  # it stands in for a replacement that this run cannot prove

    @property
    def targets(self) -> list[MachineDiff]:
        return [machine for batch in self.batches for machine in batch]


def is_replaced(ctx: Context, machine: MachineDiff, *, named: bool, outdated: bool) -> bool:
    current = machine.current
    if machine.needs_server or not current.server or current.server.mark.run == ctx.run.id:
        return False
    if (outdated or named) and (machine.needs_update or current.status == "SOFT_DELETED"):
        return True
    # A replacement that is up, and up to date, is what a stopped run already made of this very request.
    return named and not (current.replacement_made and current.status in ("ACTIVE", "BUILD"))


def turn(machine: MachineDiff, request: RollRequest) -> int:
    """What is down goes first, as that costs nothing; then a replacement that failed its gate; then the unproven."""
    if not machine.current.healthy:
        return _DOWN
    if not request.is_unproven(machine):
        return _PROVEN
    return _FAILED if machine.current.replacement_made else _UNPROVEN


_DOWN, _FAILED, _UNPROVEN, _PROVEN = range(4)


def choose_roll(
    ctx: Context,
    spec: PoolSpec,
    role: str | None,
    machines: list[MachineDiff],
    extras: list[MachineDiff],
    request: RollRequest,
) -> Roll:
    """`extras` are the surge machines that stand already."""
    targets = [each for each in machines if _is_target(ctx, each, role, request)]
    targets.sort(key=lambda machine: turn(machine, request))
    if role == CONTROL_PLANE:
        return Roll([[machine] for machine in targets])
    chosen = set(targets)
    others = [each for each in machines if each not in chosen]
    unfinished = [
        each
        for each in others
        if each.current.being_replaced and (not each.current.healthy or request.is_unproven(each))
    ]
    unavailable, surge = spec.roll_limits(len(machines))
    if request.surge is not None:
        surge = request.surge
    elif targets:
        surge = min(surge, len(targets) + len(unfinished))
    else:  # a surge machine that came now would come too late to stand in for anything
        surge = min(len(extras), len(unfinished))
    roll = Roll(surge=surge, surge_stays=any(map(request.stays_unproven, unfinished)))
    # A surge machine that a stopped roll left broken would stop this one too.
    broken = [each for each in extras[:surge] if _is_broken(ctx, each, request) and (targets or request.members)]
    roll.batches = [broken] if broken else []
    roll.batches += _batches(
        ctx, targets, [*others, *(each for each in extras[:surge] if each not in broken)], unavailable, surge, request
    )
    return roll


def _is_target(ctx: Context, machine: MachineDiff, role: str | None, request: RollRequest) -> bool:
    outdated = request.outdated and (role != CONTROL_PLANE or request.gates is not None)
    current = machine.current
    # The roll made it, it never passed its gate, and now it is down: nothing but another try can finish the roll.
    stalled = outdated and current.replacement_made and current.launched and not current.healthy
    named = machine.name in request.members or (stalled and request.gates is not None)
    return is_replaced(ctx, machine, named=named, outdated=outdated)


def _is_broken(ctx: Context, extra: MachineDiff, request: RollRequest) -> bool:
    down = extra.current.launched and not extra.current.healthy
    named = extra.name in request.members or (down and request.gates is not None)
    return is_replaced(ctx, extra, named=named, outdated=request.is_unproven(extra))


def _batches(
    ctx: Context,
    targets: list[MachineDiff],
    others: list[MachineDiff],
    unavailable: int,
    surge: int,
    request: RollRequest,
) -> list[list[MachineDiff]]:
    down = [each for each in targets if turn(each, request) == _DOWN]
    unproven = [each for each in targets if turn(each, request) in (_FAILED, _UNPROVEN)]
    proven = [each for each in targets if turn(each, request) == _PROVEN]
    # What is down already, or stays unproven, uses up the allowance.
    stopped = [each for each in others if each.current.launched and not each.current.healthy]
    doubtful = [each for each in others if each.current.healthy and request.stays_unproven(each)]
    width = unavailable + surge - len(stopped) - len(doubtful)
    if width < 1 and doubtful and proven:
        ctx.plan.refuse(
            "",
            f"Replacing {proven[0].name} would leave too few healthy machines in its pool, since "
            f"{', '.join(each.name for each in doubtful)} cannot be proven by this run.",
        )
    width = max(width, 1)
    batches = [down]
    # Until one new machine has proved the definition, only one old one is put at risk.
    if targets and not (surge or down or others):
        batches.append([(unproven or proven).pop(0)])
    for group in (unproven, proven):
        batches += [group[start : start + width] for start in range(0, len(group), width)]
    return [batch for batch in batches if batch]
