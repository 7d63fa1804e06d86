# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The requests that `maintain` sends for a machine that stands."""

from __future__ import annotations

from collections.abc import Mapping

from ..._model.snapshot import Record
from ..._model.steps import Send
from ..common import marked
from ..common.context import Context


def plan_power(ctx: Context, name: str, action: Record) -> None:
    for server in (server for each in ctx.owned.machines() if each.slot.name == name for server in each.servers):
        send = Send("POST", f"/servers/{server.id}/action", action, if_repeated=(409,))
        ctx.plan.add("update", "server", server.name, send, next(iter(action)).removeprefix("os-"))


def plan_port_notes(ctx: Context, notes: Mapping[str, Mapping[str, str]]) -> None:
    """`notes` are by machine."""
    for machine in (each for each in ctx.owned.machines() if each.slot.name in notes and each.ports):
        marked.update(ctx, machine.ports[0], notes=notes[machine.slot.name])
