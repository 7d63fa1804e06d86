# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Undoes what this run made for machines that failed. Their siblings stay."""

from __future__ import annotations

from collections.abc import Collection

from .._model.marks import Note, Slot
from .balancer import plan_members
from .context import Context
from .estate import CONTROL_PLANE, Held, Part
from .floating_ips import release
from .keys import sweep_keys
from .ports import remove_port
from .removal import remove_server
from .shared import read_shared
from .volumes import delete_volume, holders, is_root

_REASON = "undoing a failed machine"


def plan_rollback(ctx: Context, failed: Collection[Slot], made_now: Collection[str]) -> None:
    """`made_now` are the ids that this very call made."""
    shared = read_shared(ctx)
    leaving = []
    for held in ctx.estate.machines(failed.__contains__):
        # Never a server that was running before this call, whatever run id it carries.
        server = held.server
        goes = bool(server and server.mark.run == ctx.run.id and (not held.launched or server.id in made_now))
        leaving += [server.id] if server and goes else []
        with ctx.plan.about(held.slot):
            if _undo(ctx, held, server_goes=goes) and held.note(Note.ROLE) == CONTROL_PLANE:
                shared.backends.pop(held.slot, None)
                plan_members(ctx, shared)
    sweep_keys(ctx, leaving, ())


def _undo(ctx: Context, held: Held, *, server_goes: bool) -> bool:
    """Returns whether its ports go."""
    gone = remove_server(ctx, held, _REASON, purge=True) if server_goes else []
    server_stays = bool(held.server) and not server_goes

    def undone(part: Part, in_use: object) -> bool:
        return part.mark.run == ctx.run.id and not (server_stays and (in_use or held.status == "BUILD"))

    for volume in ctx.estate.volumes(held.slot) if ctx.estate.with_volumes else ():
        # A machine that is being replaced keeps its data and its addresses for the next try.
        may_go = (
            not server_goes if is_root(volume) else volume.mark.part.startswith("volume:") and not held.being_replaced
        )
        if may_go and undone(volume, holders(volume) or volume.record["status"] in ("reserved", "attaching")):
            delete_volume(ctx, volume, _REASON, gone)
    if held.being_replaced:
        return False
    released = [release(ctx, each, _REASON) for each in held.floating_ips if undone(each, each.record["port_id"])]
    ports = [port for port in held.ports if undone(port, port.record["device_id"])]
    for port in ports:
        remove_port(ctx, port, _REASON, [*(key for key in gone if ctx.plan.steps[key].kind == "server"), *released])
    return bool(ports) and len(ports) == len(held.ports)
