# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Orphans: what is left of machines that have no server, and that nothing is about to use."""

from __future__ import annotations

from collections.abc import Collection

from .._model.marks import Slot
from .._model.resources import CurrentMachine, Resource
from .cluster.members import plan_members
from .common.context import Context
from .common.infrastructure import Infrastructure
from .machine.removal import remove_machine
from .machine.volumes import is_kept


def orphans(ctx: Context, machines: list[CurrentMachine], spared: Collection[Slot] = ()) -> dict[Slot, list[Resource]]:
    """A machine that is being replaced has none, and kept volumes are none."""
    found = {}
    for machine in machines:
        if not (machine.server or machine.being_replaced or machine.slot in spared):
            volumes = [volume for volume in ctx.owned.volumes(machine.slot) if not is_kept(volume)]
            found[machine.slot] = [*machine.floating_ips, *machine.ports, *volumes]
    return {slot: resources for slot, resources in found.items() if resources}


def plan_prune(ctx: Context, infra: Infrastructure, spared: Collection[Slot] = ()) -> None:
    machines = ctx.owned.machines()
    stray = orphans(ctx, machines, spared)
    for slot in stray:
        infra.backends.pop(slot, None)
    unlisted = plan_members(ctx, infra) if stray else ()
    for machine in machines:
        if machine.slot in stray:
            remove_machine(ctx, machine, "orphan", unlisted)
