# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Writes what a pass of `maintain` has to remember. It comes before the work, so a pass that is killed counts too."""

from __future__ import annotations

from ..demand import SCALING
from ..kubeadm.recorded_settings import write_record
from ..node_state import IDLE_SINCE
from ..pausing import annotate
from ..session import doing
from .call import PhaseCall


def write_notes(call: PhaseCall) -> None:
    notes = call.notes
    if notes.ports:
        call.session.callbacks.note_ports(notes.ports)
    for machine in (each for each in call.cluster.machines if each.name in notes.idle_since):
        annotate(call.control, machine, {IDLE_SINCE: notes.idle_since[machine.name] or None})
    if notes.pools:
        with doing(call.control.machine, "noting how the pools scale"):
            write_record(call.control, call.control.config_map(SCALING) | dict(notes.pools), SCALING)
