# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Plans a machine that stands by itself, outside any pool."""

from __future__ import annotations

from .._model.marks import Note, Slot
from .._model.resources import CONTROL_PLANE, CurrentMachine
from .cluster.members import plan_members
from .common.context import Context
from .common.infrastructure import ON_MACHINE, Infrastructure
from .machine.drift import compare
from .machine.keys import sweep_keys
from .machine.machine import plan_machine, warn_of_drift
from .machine.omissions import check_omissions
from .machine.removal import remove_machine
from .machine.state import DesiredMachine, MachineDiff, Placement
from .pool.quorum import check_quorum
from .pool.roll import is_replaced
from .pool.zones import zone_of


def find(ctx: Context, slot: Slot) -> CurrentMachine:
    return ctx.owned.machines([slot])[0]


def plan_single(
    ctx: Context, infra: Infrastructure, desired: DesiredMachine, *, outdated: bool, named: bool = False
) -> tuple[MachineDiff, bool, str | None]:
    """Returns how it stands, whether it is replaced, and its floating address."""
    current = find(ctx, desired.slot)
    machine = compare(ctx, infra, desired, current)
    replace = is_replaced(ctx, machine, named=named, outdated=outdated)
    if replace:
        check_omissions(ctx, desired.spec, [current], [current])
    place = Placement(desired.spec.availability_zone or zone_of(ctx, current))
    address = plan_machine(ctx, infra, machine, place, replace=replace)[1]
    if desired.role == CONTROL_PLANE and ctx.cluster:
        check_quorum(ctx, [current] if replace else [])
        plan_members(ctx, infra)
        if infra.api_mode == ON_MACHINE and len(infra.backends) > 1:
            ctx.plan.refuse("role", "the cluster's API is the address of its one control-plane machine, which it has")
    if current.server and (replace or machine.needs_server):
        sweep_keys(ctx, [current.server.id])
    elif not replace:
        warn_of_drift(ctx, [machine], "With replace: true it is replaced.")
    return machine, replace, address


def plan_single_removal(
    ctx: Context, infra: Infrastructure, current: CurrentMachine, after: tuple[int, ...] = ()
) -> list[int]:
    infra.backends.pop(current.slot, None)
    unlisted = plan_members(ctx, infra) if current.note(Note.ROLE) == CONTROL_PLANE else ()
    steps = remove_machine(ctx, current, "absent", (*after, *unlisted))
    sweep_keys(ctx, [server.id for server in current.servers])
    return steps
