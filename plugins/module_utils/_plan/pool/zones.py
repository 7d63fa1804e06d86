# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The availability zone of each machine's next server."""

from __future__ import annotations

from collections import Counter

from ..._model.marks import Note, Slot
from ..._model.resources import CurrentMachine
from ..common.context import Context
from ..machine.drift import ZONE
from ..machine.state import MachineDiff


def zone_of(ctx: Context, machine: CurrentMachine) -> str | None:
    """Where it stands, or stood: its kept volumes may be unable to follow it elsewhere."""
    if machine.server and machine.server.record.get(ZONE):
        return str(machine.server.record[ZONE])
    volumes = ctx.owned.volumes(machine.slot) if ctx.owned.with_volumes else []
    noted = [machine.note(Note.ZONE), *(volume.mark.note(Note.ZONE) for volume in volumes)]
    return next(filter(None, noted), None)


def choose_zones(ctx: Context, machines: list[MachineDiff]) -> dict[Slot, str | None]:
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
