# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The volumes of a running server."""

from __future__ import annotations

from collections.abc import Iterable

from ..._model.kinds import COMPUTE, VOLUME
from ..._model.marks import Note
from ..._model.resources import Resource
from ..._model.snapshot import Record
from ..._model.steps import GONE, Await, Send
from ..._spec.references import Ref
from ..._spec.volumes import ROOT, VolumeSpec
from ..common.context import Context
from ..common.infrastructure import Infrastructure
from .state import MachineDiff
from .volume_types import attach_version
from .volumes import (
    BROKEN,
    await_volume,
    device_tag,
    dropped_volumes,
    holders,
    note,
    plan_data_volume,
    plan_size,
    refuse_unmarked_namesake,
)


def repair_volumes(
    ctx: Context, infra: Infrastructure, machine: MachineDiff, server: Resource, zone: str | None
) -> None:
    """Bring the volumes of a running server in line."""
    spec, slot = machine.desired.spec, machine.desired.slot
    if not spec.root_volume and spec.data_volumes is None:
        return
    current = {each.label: each for each in ctx.owned.volumes(slot) if each.mark.part.startswith("volume:")}
    ctx.owned.refuse_twins(ctx.owned.volumes(slot))
    if (root := current.pop(ROOT, None)) and spec.root_volume:
        _repair_root(ctx, spec.root_volume, root, server)
    last: list[int] = []  # one after another, so that the devices follow the list
    for volume in spec.data_volumes or ():
        existing = current.pop(volume.name, None)
        if existing and (server.id in holders(existing) or existing.record["status"] in ("reserved", "attaching")):
            keep = "" if volume.delete_on_termination else "1"
            note(ctx, existing, {Note.KEEP: keep, Note.DROPPED: "", Note.LIFE: infra.life}, "delete_on_termination")
            attached = [] if server.id in holders(existing) else [await_volume(ctx, existing, ("in-use",))]
            plan_size(ctx, volume, existing, attached, in_use=True)
            _warn_of_type(ctx, volume, existing)
        # Beside the volume whose place it takes, it would get another device name.
        elif not dropped_volumes(ctx, spec, server) and ctx.lookup.has_service(VOLUME, volume.where):
            if not existing:
                refuse_unmarked_namesake(ctx, machine, volume)
            volume_id, ready = plan_data_volume(ctx, infra, machine, volume, existing, zone, [])
            last = [_attach(ctx, server, volume, volume_id, [*ready, *last])]
    for dropped in current.values() if spec.data_volumes is not None else ():
        if server.id not in holders(dropped):
            note(ctx, dropped, {Note.KEEP: "1", Note.DROPPED: "1"}, "no longer asked for; kept")


def _warn_of_type(ctx: Context, spec: VolumeSpec, current: Resource) -> None:
    actual = current.record["volume_type"]
    if spec.type not in (None, actual):
        found = ctx.lookup.one("volume_type", Ref(f"{spec.where}.type", spec.type))
        if found and found["name"] != actual:
            ctx.plan.warn(
                f"{current.name} keeps the type {actual}: a data volume is never made anew. Cinder can retype it."
            )


def _repair_root(ctx: Context, spec: VolumeSpec, root: Resource, server: Resource) -> None:
    plan_size(ctx, spec, root, [], in_use=True)
    keep = bool(root.mark.note(Note.KEEP)) if spec.delete_on_termination is None else not spec.delete_on_termination
    told = []
    if keep != bool(root.mark.note(Note.KEEP)):
        if not ctx.snapshot.supports(COMPUTE, (2, 85)):
            ctx.plan.refuse(f"{spec.where}.delete_on_termination", "can change on a live server only with Nova 2.85")
        body = {"volumeAttachment": {"volumeId": root.id, "delete_on_termination": not keep}}
        send = Send("PUT", f"/servers/{server.id}/os-volume_attachments/{root.id}", body, "2.85")
        told = [ctx.plan.add("update", "server", server.name, send, "root_volume.delete_on_termination")]
    note(ctx, root, dict.fromkeys((Note.KEEP, Note.BOOTED), "1" if keep else ""), "delete_on_termination", told)


def _attach(ctx: Context, server: Resource, spec: VolumeSpec, volume_id: str, after: list[int]) -> int:
    name, body = (
        f"{server.mark.slot.name}-{spec.name}",
        {"volumeAttachment": {"volumeId": volume_id, **device_tag(spec)}},
    )
    send = Send(
        "POST",
        f"/servers/{server.id}/os-volume_attachments",
        body,
        attach_version(ctx),
        if_repeated=(400, 409),
        via="server",
    )
    key = ctx.plan.add("attach", "volume", name, send, f"to {server.name}", after=after)
    return ctx.plan.wait("volume", name, Await(volume_id, ("in-use",), ("available", *BROKEN)), after=[key])


def detach(ctx: Context, server: Resource, volume: Record, reason: str, after: Iterable[int] = ()) -> int:
    name = volume.get("name") or volume["id"]
    if volume.get("status") != "detaching":
        path = f"/servers/{server.id}/os-volume_attachments/{volume['id']}"
        after = [
            ctx.plan.add(
                "detach", "volume", name, Send("DELETE", path, if_repeated=(400,), via="server"), reason, after=after
            )
        ]
    goal = Await(volume["id"], ("available", GONE), BROKEN, stuck=("in-use",), holder=server.id)
    advice = "Nova could not detach it. Unmount it in the guest, and see `openstack server event list`."
    return ctx.plan.wait("volume", name, goal, after=after, advice=("in-use", advice))
