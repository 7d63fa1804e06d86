# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Plans a machine that stands by itself, outside any pool."""

from __future__ import annotations

from .._model.marks import Note, Slot
from .balancer import plan_members
from .context import Context
from .drift import assess
from .estate import CONTROL_PLANE, Held
from .keys import sweep_keys
from .machine import plan_machine, warn_of_drift
from .pool import zone_of
from .removal import remove_machine
from .roll import check_quorum, is_replaced
from .shared import ON_MACHINE, Shared
from .wanted import Assessed, Placement, Wanted


def find(ctx: Context, slot: Slot) -> Held:
    return next(iter(ctx.estate.machines(slot.__eq__)), Held(slot, [], [], []))


def plan_single(
    ctx: Context, shared: Shared, wanted: Wanted, *, outdated: bool, named: bool = False
) -> tuple[Assessed, bool, str | None]:
    """Returns how it stands, whether it is replaced, and its floating address."""
    held = find(ctx, wanted.slot)
    machine = assess(ctx, shared, wanted, held)
    replace = is_replaced(ctx, machine, named=named, outdated=outdated)
    place = Placement(wanted.spec.availability_zone or zone_of(ctx, held))
    steps, address = plan_machine(ctx, shared, machine, place, replace=replace)
    if wanted.role == CONTROL_PLANE and ctx.cluster:
        check_quorum(ctx, [held] if replace else [], [])
        plan_members(ctx, shared)
        if shared.api_mode == ON_MACHINE and len(shared.backends) > 1:
            ctx.plan.refuse("role", "the cluster's API is the address of its one control-plane machine, which it has")
    if held.server and (replace or machine.needs_server):
        sweep_keys(ctx, [held.server.id], steps)
    elif not replace:
        warn_of_drift(ctx, [machine], "With replace: true it is replaced.")
    return machine, replace, address


def plan_single_removal(ctx: Context, shared: Shared, held: Held, after: tuple[int, ...] = ()) -> list[int]:
    shared.backends.pop(held.slot, None)
    unlisted = plan_members(ctx, shared) if held.note(Note.ROLE) == CONTROL_PLANE else ()
    steps = remove_machine(ctx, held, "absent", (*after, *unlisted))
    sweep_keys(ctx, [server.id for server in held.servers], steps)
    return steps
