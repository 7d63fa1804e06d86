# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Undoes what this run made for machines that failed. Their siblings stay."""

from __future__ import annotations

from collections.abc import Collection

from .._model.marks import Note, Slot
from .._model.resources import CONTROL_PLANE, CurrentMachine, Resource
from .cluster.members import plan_members
from .common.context import Context
from .common.floating_ips import release
from .common.infrastructure import read_infrastructure
from .machine.keys import sweep_keys
from .machine.ports import remove_port
from .machine.removal import remove_server
from .machine.volumes import delete_volume, holders, is_root

_REASON = "undoing a failed machine"


def plan_rollback(ctx: Context, failed: Collection[Slot], made_now: Collection[str]) -> None:
    """`made_now` are the ids of the servers that may go although they have booted."""
    infra = read_infrastructure(ctx)
    leaving = []
    for current in ctx.owned.machines(sorted(failed, key=lambda slot: slot.order)):
        # Never a server that was running before this call, whatever run id it carries.
        server = current.server
        goes = bool(server and server.mark.run == ctx.run.id and (not current.launched or server.id in made_now))
        leaving += [server.id] if server and goes else []
        with ctx.plan.about(current.slot):
            if _undo(ctx, current, server_goes=goes) and current.note(Note.ROLE) == CONTROL_PLANE:
                infra.backends.pop(current.slot, None)
                plan_members(ctx, infra)
    sweep_keys(ctx, leaving)


def _undo(ctx: Context, current: CurrentMachine, *, server_goes: bool) -> bool:
    """Returns whether its ports go."""
    gone = remove_server(ctx, current, _REASON, purge=True) if server_goes else []
    server_stays = bool(current.server) and not server_goes

    def undone(resource: Resource, in_use: object) -> bool:
        return resource.mark.run == ctx.run.id and not (server_stays and (in_use or current.status == "BUILD"))

    for volume in ctx.owned.volumes(current.slot) if ctx.owned.with_volumes else ():
        # A machine that is being replaced keeps its data and its addresses for the next try.
        may_go = (
            not server_goes
            if is_root(volume)
            else volume.mark.part.startswith("volume:") and not current.being_replaced
        )
        if may_go and undone(volume, holders(volume) or volume.record["status"] in ("reserved", "attaching")):
            delete_volume(ctx, volume, _REASON, gone)
    if current.being_replaced:
        return False
    for address in current.floating_ips:
        if undone(address, address.record["port_id"]):
            release(ctx, address, _REASON)
    ports = [port for port in current.ports if undone(port, port.record["device_id"])]
    for port in ports:
        remove_port(ctx, port, _REASON)
    return bool(ports) and len(ports) == len(current.ports)
