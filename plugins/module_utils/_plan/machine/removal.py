# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Takes a machine away: the server first, then what it held. Needs marks alone, never a definition."""

from __future__ import annotations

from collections.abc import Iterable

from ..._model.kinds import COMPUTE
from ..._model.marks import Note
from ..._model.resources import CurrentMachine, Resource
from ..._model.snapshot import Record
from ..._model.steps import GONE, Await, Delete, Send
from ..common.context import Context
from ..common.floating_ips import release
from ..common.lookup import shown
from .attachments import detach
from .ports import remove_port, remove_trial_ports
from .server import server_quota
from .trunks import trunk_of
from .volumes import (
    ATTACHED,
    await_volume,
    delete_volume,
    holders,
    is_kept,
    is_root,
    retire_root,
    snapshots_of,
)


def remove_server(
    ctx: Context,
    current: CurrentMachine,
    reason: str,
    *,
    purge: bool = False,
    group_id: str = "",
    for_good: bool = False,
) -> list[int]:
    """With its root volume. Returns the steps after which both are out of the way."""
    volumes = ctx.owned.volumes(current.slot) if ctx.owned.with_volumes or _has_volumes(current) else []
    roots = [each for each in volumes if is_root(each) and not _held_by_others(ctx, each, current)]
    kept = [each for each in roots if (snapshots_of(ctx, each) if purge else _root_stays(ctx, each, current))]
    retired = [retire_root(ctx, each) for each in kept]
    gone = []
    for server in current.servers:
        if server.record.get("locked"):
            ctx.plan.refuse("", f"The server {server.name} ({server.id}) is locked: unlock it to let it be deleted.")
        saved = [
            detach(ctx, server, each, "not ours, and Nova would delete it") for each in _at_risk(ctx, server, volumes)
        ]
        saved += [_spare(ctx, server, each) for each in _doomed(server, volumes) if not (for_good and _goes(ctx, each))]
        freed = server_quota(server.record["flavor"], -1) | ({f"members:{group_id}": -1} if group_id else {})
        # A soft-deleted server goes on holding its ports and volumes.
        force = Send("POST", f"/servers/{server.id}/action", {"forceDelete": None}, if_repeated=(404, 409))
        soft = server.record["status"] == "SOFT_DELETED"
        operation = force if soft else Delete(server.id)
        # One that Nova is deleting already is past saving; a soft-deleted one can still be restored.
        destroys = server if current.launched and not current.deleting else None
        key = ctx.plan.add(
            "delete", "server", server.name, operation, reason, after=[*retired, *saved], uses=freed, destroys=destroys
        )
        goal = Await(server.id, (GONE,), nudge=None if soft else ("SOFT_DELETED", force), stuck=("ERROR",))
        gone.append(ctx.plan.wait("server", server.name, goal, after=[key]))
    return [*gone, *retired, *(delete_volume(ctx, each, reason, gone) for each in roots if each not in kept)]


def _goes(ctx: Context, volume: Resource) -> bool:
    return ctx.run.purge_volumes or not is_kept(volume)


def _doomed(server: Resource, volumes: list[Resource]) -> list[Resource]:
    """The data volumes that Nova would delete with the server, as another tool may have asked."""
    ids = {each["id"] for each in server.record.get(ATTACHED) or () if each.get("delete_on_termination")}
    return [each for each in volumes if each.id in ids and not is_root(each)]


def _spare(ctx: Context, server: Resource, volume: Resource) -> int:
    if not ctx.snapshot.supports(COMPUTE, (2, 85)):
        ctx.plan.refuse(
            "",
            f"Nova would delete the volume {volume.name} along with {server.name}, and only Nova 2.85 can be told not "
            "to. Stop what uses the volume, detach it and attach it again by hand, which also clears that.",
        )
    body = {"volumeAttachment": {"volumeId": volume.id, "delete_on_termination": False}}
    send = Send("PUT", f"/servers/{server.id}/os-volume_attachments/{volume.id}", body, "2.85", via="server")
    return ctx.plan.add("update", "volume", volume.name, send, "Nova is not to delete it with its server")


def _has_volumes(current: CurrentMachine) -> bool:
    return any(server.record.get(ATTACHED) for server in current.servers)


def _root_stays(ctx: Context, root: Resource, current: CurrentMachine) -> bool:
    if current.server and not current.launched:
        return False
    return is_kept(root) or bool(current.server and root.mark.note(Note.KEEP)) or bool(snapshots_of(ctx, root))


def _at_risk(ctx: Context, server: Resource, ours: list[Resource]) -> list[Record]:
    own_ids = {volume.id for volume in ours}
    doomed = [each["id"] for each in server.record.get(ATTACHED) or () if each.get("delete_on_termination")]
    found = (ctx.snapshot.get("volume", volume_id) for volume_id in doomed if volume_id not in own_ids)
    return [volume for volume in found if volume and not is_root_device(volume, server.record)]


def is_root_device(volume: Record, server: Record) -> bool:
    """The root volume of our server is ours, even if it has lost its mark; it cannot be detached."""
    devices = {each["device"] for each in volume["attachments"] if each["server_id"] == server["id"]}
    return not server.get("image") and bool(devices & {"/dev/vda", "/dev/sda", "/dev/xvda"})


def _held_by_others(ctx: Context, volume: Resource, current: CurrentMachine) -> list[str]:
    others = holders(volume) - {server.id for server in current.servers}
    return sorted(each for each in others if ctx.snapshot.get("server", each))


def remove_machine(ctx: Context, current: CurrentMachine, reason: str, after: Iterable[int] = ()) -> list[int]:
    """Returns all of its steps."""
    start, purge = len(ctx.plan.steps), ctx.run.purge_volumes
    with ctx.plan.about(current.slot, after):
        volumes = ctx.owned.volumes(current.slot)
        ctx.owned.refuse_twins(volumes)
        gone = remove_server(ctx, current, reason, purge=purge, for_good=True)
        gone = [key for key in gone if ctx.plan.steps[key].kind == "server"]
        for address in current.floating_ips:
            release(ctx, address, reason)
        remove_trial_ports(ctx, current.slot)
        for port in current.ports:
            if why := _port_is_stuck(ctx, port, current):
                ctx.plan.leftovers.append(f"the port {port.name} ({port.id}), {why}")
            else:
                remove_port(ctx, port, reason)
        for volume in volumes:
            goes = _goes(ctx, volume)
            if others := _held_by_others(ctx, volume, current):
                if goes:
                    ctx.plan.leftovers.append(f"the volume {volume.name} ({volume.id}), attached to {others[0]}")
            elif (purge if is_root(volume) else goes) and (snapshots := snapshots_of(ctx, volume)):
                named = ", ".join(map(shown, snapshots))
                ctx.plan.leftovers.append(f"the volume {volume.name} ({volume.id}), which has the snapshot {named}")
            elif not is_root(volume) and goes:
                delete_volume(ctx, volume, reason, gone)
            elif not is_root(volume) and gone:
                await_volume(ctx, volume, ("available", "error", GONE), gone)
    return ctx.plan.since(start)


def _port_is_stuck(ctx: Context, port: Resource, current: CurrentMachine) -> str:
    holder = port.record["device_id"]
    if holder and holder not in {server.id for server in current.servers} and ctx.snapshot.get("server", holder):
        return f"attached to the server {holder}"
    if port.record.get("trunk_details") and not trunk_of(ctx, port):
        return f"parent of the trunk {port.record['trunk_details']['trunk_id']}"
    return ""
