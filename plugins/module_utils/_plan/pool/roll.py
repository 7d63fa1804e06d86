# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Which machines of a pool are replaced, and in what batches."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field

from ..._model.resources import CONTROL_PLANE, CurrentMachine
from ..._spec.pool import PoolSpec
from ..common.context import Context
from ..machine.state import MachineDiff


@dataclass(frozen=True)
class RollRequest:
    members: Collection[str] = ()  # to replace, outdated or not
    outdated: bool = False
    control_plane_too: bool = False
    surge: int | None = None  # hold this many extra machines, whatever is left to replace


@dataclass
class Roll:
    batches: list[list[MachineDiff]] = field(default_factory=list)
    surge: int = 0

    @property
    def targets(self) -> list[MachineDiff]:
        return [machine for batch in self.batches for machine in batch]


def is_replaced(ctx: Context, machine: MachineDiff, *, named: bool, outdated: bool) -> bool:
    current = machine.current
    if machine.needs_server or not current.server or current.server.mark.run == ctx.run.id:
        return False
    if outdated and (machine.needs_update or current.status == "SOFT_DELETED"):
        return True
    return named and not (current.replacement_made and current.status in ("ACTIVE", "BUILD"))


def choose_roll(
    ctx: Context, spec: PoolSpec, role: str | None, machines: list[MachineDiff], request: RollRequest
) -> Roll:
    outdated = request.outdated and (role != CONTROL_PLANE or request.control_plane_too)
    targets = [
        each
        for each in machines
        if is_replaced(ctx, each, named=each.desired.slot.name in request.members, outdated=outdated)
    ]
    targets.sort(key=lambda machine: machine.current.healthy)  # the sick first: that costs nothing
    if role == CONTROL_PLANE:
        check_quorum(
            ctx, [machine.current for machine in targets], [each.current for each in machines if each.needs_server]
        )
        return Roll([[machine] for machine in targets])
    down, surge = spec.roll_limits(len(machines))
    unfinished = [each for each in machines if each.current.being_replaced and not each.current.healthy]
    surge = min(surge, len(targets) + len(unfinished)) if request.surge is None else request.surge
    sick = [machine for machine in targets if not machine.current.healthy]
    rest = targets[len(sick) :]
    # What is down already uses up the allowance.
    stopped = sum(not each.current.healthy and each.current.launched and each not in sick for each in machines)
    width = max(1, down + surge - stopped)
    # Until one new machine has proved the definition, only one old one is put at risk.
    first = 1 if rest and not surge and len(rest) == len(machines) else 0
    batches = [sick, rest[:first], *(rest[start : start + width] for start in range(first, len(rest), width))]
    return Roll([batch for batch in batches if batch], surge)


def check_quorum(ctx: Context, targets: list[CurrentMachine], rebuilt: list[CurrentMachine]) -> None:
    """Targets go one at a time, after the missing and the sick have been made again."""
    healthy_targets = [each for each in targets if each.healthy]
    if not healthy_targets or ctx.run.force:
        return
    mended = {each.slot for each in (*targets, *rebuilt)}
    plane = {each.slot: each for each in (*ctx.owned.control_plane(), *targets, *rebuilt)}
    sick = [each for slot, each in plane.items() if slot not in mended and not each.healthy]
    needed = len(plane) // 2 + 1
    if len(plane) - len(sick) - 1 < needed:
        down = "".join(f"; {each.slot.name} is {each.status}" for each in sick)
        ctx.plan.refuse(
            "",
            f"Replacing {healthy_targets[0].slot.name} would leave {len(plane) - len(sick) - 1} of {len(plane)} "
            f"control-plane machines running, and etcd needs {needed}{down}. Mend the others first, or set force.",
        )
