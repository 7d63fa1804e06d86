# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""A machine's volumes. We make them all ourselves, so that each carries its mark from the start."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from ..._model.kinds import KINDS, VOLUME
from ..._model.marks import MARK_KEY, OWNER_KEY, Mark, Note, digest
from ..._model.resources import Resource
from ..._model.snapshot import Record
from ..._model.steps import GONE, Await, Create, Delete, Send, later
from ..._spec.machine import MachineSpec
from ..._spec.references import Ref
from ..._spec.volumes import ROOT, VolumeSpec
from ..common.context import Context
from ..common.infrastructure import Infrastructure
from ..common.marked import await_gone
from .state import MachineDiff
from .volume_types import attach_version, default_type, volume_quota, zone_for

RETIRED = "retired"
ATTACHED = "os-extended-volumes:volumes_attached"
BROKEN = KINDS["volume"].failed
_FRESH = ("creating", "downloading", "available")
# A root volume that changed this long after it was made has probably been attached to something.
_LONGEST_DOWNLOAD = timedelta(minutes=30)


@dataclass
class Disks:
    mappings: list[Record] = field(default_factory=list)
    ready: list[int] = field(default_factory=list)
    kept_root: Resource | None = None


def is_root(volume: Resource) -> bool:
    return volume.mark.part == f"volume:{ROOT}"


def is_kept(volume: Resource) -> bool:
    """A root volume that was never booted holds nothing to keep."""
    return bool(volume.mark.note(Note.KEEP)) and (not is_root(volume) or bool(volume.mark.note(Note.BOOTED)))


def holders(volume: Resource) -> set[str]:
    return {each["server_id"] for each in volume.record.get("attachments") or () if each.get("server_id")}


def attached_data_volumes(ctx: Context, server: Resource) -> list[Resource]:
    volumes = (each for each in ctx.owned.volumes(server.mark.slot) if each.mark.part.startswith("volume:"))
    return [each for each in volumes if not is_root(each) and server.id in holders(each)]


def dropped_volumes(ctx: Context, spec: MachineSpec, server: Resource) -> list[Resource]:
    """They may be in use, so they stay until the server is drained and replaced."""
    if spec.data_volumes is None:
        return []
    listed = {each.name for each in spec.data_volumes}
    return [each for each in attached_data_volumes(ctx, server) if each.label not in listed]


def note(
    ctx: Context, volume: Resource, notes: Mapping[str, str | None], reason: str, after: Iterable[int] = ()
) -> list[int]:
    mark = volume.mark.noting(notes)
    if mark == volume.mark:
        return []
    send = Send("POST", f"/volumes/{volume.id}/metadata", {"metadata": {MARK_KEY: str(mark)}})
    return [ctx.plan.add("update", "volume", volume.name, send, reason, after=after)]


def await_volume(
    ctx: Context, volume: Resource, done: tuple[str, ...], after: Iterable[int] = (), size: int = 0
) -> int:
    failed = tuple(status for status in BROKEN if status not in done)
    seen = volume.record if volume.record.get("status") in failed and not after else None
    stuck = ("in-use",) if "available" in done else ()  # its server is gone by now
    goal = Await(volume.id, done, failed, ctx.owned.volume_query, size, seen=seen, stuck=stuck)
    return ctx.plan.wait("volume", volume.name, goal, after=after)


def delete_volume(ctx: Context, volume: Resource, reason: str, after: Iterable[int] = ()) -> int:
    """Nova may delete a root volume along with its server, so see first what is left of it."""
    after, volume_id = list(after), volume.id
    if after or volume.record["status"] not in ("available", *BROKEN):
        after = [await_volume(ctx, volume, ("available", GONE, *BROKEN), after)]
        volume_id = later(after[0])
    size, kind = volume.record["size"], volume.record["volume_type"]
    freed = {key: -amount for key, amount in volume_quota(size, kind).items()}
    key = ctx.plan.add("delete", "volume", volume.name, Delete(volume_id), reason, after=after, uses=freed)
    goal = Await(volume.id, (GONE,), ("error_deleting",), ctx.owned.volume_query)
    return ctx.plan.wait("volume", volume.name, goal, after=[key])


def retire_root(ctx: Context, volume: Resource) -> int:
    """It stays, under a name and a mark that no machine will boot from."""
    slot = volume.mark.slot
    mark = replace(volume.mark, part=f"{RETIRED}:{volume.id[:8]}").noting({Note.KEEP: "1"})
    name = f"{slot.name}-{ROOT}-{volume.id[:8]}"
    body = {"volume": {"name": name, "metadata": volume.record["metadata"] | {MARK_KEY: str(mark)}}}
    return ctx.plan.add("update", "volume", volume.name, Send("PUT", f"/volumes/{volume.id}", body), f"kept as {name}")


def snapshots_of(ctx: Context, volume: Resource) -> list[Record]:
    return ctx.snapshot.by("snapshot", "volume_id").get(volume.id, [])


def plan_boot_volumes(
    ctx: Context,
    infra: Infrastructure,
    machine: MachineDiff,
    zone: str | None,
    image: Record | None,
    cleared: list[int],
) -> Disks:
    """`cleared` are the steps after which the old server and its root volume are gone."""
    spec, slot, disks = machine.desired.spec, machine.desired.slot, Disks()
    current = ctx.owned.volumes(slot) if ctx.owned.with_volumes else []
    ctx.owned.refuse_twins(current)
    if spec.root_volume and image and ctx.lookup.has_service(VOLUME, spec.root_volume.where):
        leftover = None if machine.current.server else next(filter(is_root, current), None)
        _plan_root(ctx, infra, machine, spec.root_volume, zone, image, leftover, cleared, disks)
    elif not machine.current.server:
        for old in filter(is_root, current):
            _clear_root(ctx, old)
    existing = {each.label: each for each in current if each.mark.part.startswith("volume:") and not is_root(each)}
    desired = spec.data_volumes
    if desired is None:  # a replaced machine keeps what it had
        had = (each for each in existing.values() if not each.mark.note(Note.DROPPED))
        keeps = machine.current.server or machine.current.being_replaced
        desired = tuple(_as_it_is(each, spec.at("data_volumes")) for each in had if keeps)
    for volume in desired:
        if ctx.lookup.has_service(VOLUME, volume.where):
            old_one = existing.pop(volume.name, None)
            if not old_one:
                refuse_unmarked_namesake(ctx, machine, volume)
            volume_id, ready = plan_data_volume(ctx, infra, machine, volume, old_one, zone, cleared)
            # Never Nova's to delete: it would do so even when a build is aborted.
            disks.mappings.append(_mapping(volume_id, boot_index=-1, delete=False) | device_tag(volume))
            disks.ready += ready
    for dropped in existing.values() if spec.data_volumes is not None else ():
        note(ctx, dropped, {Note.KEEP: "1", Note.DROPPED: "1"}, "no longer asked for; kept")
    return disks


def _as_it_is(volume: Resource, where: str) -> VolumeSpec:
    return VolumeSpec(where, volume.label, volume.record["size"], delete_on_termination=not volume.mark.note(Note.KEEP))


def device_tag(spec: VolumeSpec) -> Record:
    return {"tag": spec.tag} if spec.tag else {}


def _mapping(volume_id: str, *, boot_index: int, delete: bool) -> Record:
    source = {"uuid": volume_id, "source_type": "volume", "destination_type": "volume"}
    return source | {"boot_index": boot_index, "delete_on_termination": delete}


def _plan_root(
    ctx: Context,
    infra: Infrastructure,
    machine: MachineDiff,
    spec: VolumeSpec,
    zone: str | None,
    image: Record,
    leftover: Resource | None,
    cleared: list[int],
    disks: Disks,
) -> None:
    needed = max(image.get("min_disk") or 0, -(-(image.get("virtual_size") or image.get("size") or 0) // 2**30))
    if spec.size < needed:
        ctx.plan.refuse(f"{spec.where}.size", f"is {spec.size} GiB, and the image {image['name']} needs {needed}")
    keep = spec.delete_on_termination is False
    server = machine.current.server
    replaces = server.id[:8] if server and not machine.failed_earlier else machine.current.note(Note.REPLACES)
    origin = digest([image["id"], spec.size, spec.type, spec.availability_zone, zone, keep, replaces])
    if leftover and _never_booted(ctx, leftover, origin):
        root = leftover
    else:
        after = [_clear_root(ctx, leftover)] if leftover else cleared
        notes: dict[str, str] = {Note.BUILT_FROM: origin, Note.KEEP: "1" if keep else ""}
        root = _create(ctx, infra, machine, spec, zone, notes, image, after)
    if root.record.get("status") != "available":
        disks.ready.append(await_volume(ctx, root, ("available",)))
    disks.mappings.append(_mapping(root.id, boot_index=0, delete=not keep))
    disks.kept_root = root if keep else None


def _never_booted(ctx: Context, root: Resource, origin: str) -> bool:
    record = root.record
    if root.mark.note(Note.BUILT_FROM) != origin or root.mark.note(Note.BOOTED) or record["attachments"]:
        return False
    if root.mark.run == ctx.run.id:
        return record["status"] in (*_FRESH, *BROKEN)
    made, changed = (
        datetime.fromisoformat(record[key] or record["created_at"]) for key in ("created_at", "updated_at")
    )
    return record["status"] in _FRESH and changed - made < _LONGEST_DOWNLOAD and not snapshots_of(ctx, root)


def _clear_root(ctx: Context, root: Resource) -> int:
    _refuse_if_taken(ctx, root, None)
    if is_kept(root) or snapshots_of(ctx, root):
        return retire_root(ctx, root)
    return delete_volume(ctx, root, "left from an earlier server")


def _refuse_if_taken(ctx: Context, volume: Resource, server: Resource | None) -> None:
    for holder in holders(volume) - {server.id if server else ""}:
        if ctx.snapshot.get("server", holder):
            ctx.plan.refuse(
                "", f"The volume {volume.name} ({volume.id}) is attached to the server {holder}: detach it."
            )


def _create(
    ctx: Context,
    infra: Infrastructure,
    machine: MachineDiff,
    spec: VolumeSpec,
    zone: str | None,
    notes: Mapping[str, str],
    image: Record | None,
    after: Iterable[int] = (),
) -> Resource:
    slot = machine.desired.slot
    found = ctx.lookup.one("volume_type", Ref(f"{spec.where}.type", spec.type)) if spec.type else None
    actual = found if spec.type else default_type(ctx, image)
    if actual and (actual.get("extra_specs") or {}).get("multiattach") == "<is> True" and not attach_version(ctx):
        ctx.plan.refuse(
            f"{spec.where}.type", f"{actual['name']} gives multiattach volumes, which need Nova 2.60: name another type"
        )
    mark = ctx.mark(f"volume:{spec.name}", slot).noting({**notes, Note.LIFE: infra.life, Note.ZONE: zone})
    body: Record = {"name": f"{slot.name}-{spec.name}", "size": spec.size, "imageRef": image and image["id"]}
    body |= {"volume_type": found and found["id"], "availability_zone": zone_for(ctx, spec, zone)}
    body = {key: value for key, value in body.items() if value}
    body["metadata"] = {MARK_KEY: str(mark), OWNER_KEY: slot.owner}
    uses = volume_quota(spec.size, actual["name"] if actual else None) | {f"largest:{spec.size}": 1}
    key = ctx.plan.add(
        "create", "volume", body["name"], Create(body), f"missing; {spec.size} GiB", after=after, uses=uses
    )
    return Resource("volume", mark, body | {"id": later(key)})


def plan_data_volume(
    ctx: Context,
    infra: Infrastructure,
    machine: MachineDiff,
    spec: VolumeSpec,
    current: Resource | None,
    zone: str | None,
    after: list[int],
) -> tuple[str, list[int]]:
    """A volume that is to be attached. Returns its id, and the steps after which it is free."""
    notes: dict[str, str] = {Note.KEEP: "" if spec.delete_on_termination else "1"}
    if not current or current.deleting:
        made = _create(ctx, infra, machine, spec, zone, notes, None, [await_gone(ctx, current)] if current else [])
        return made.id, [await_volume(ctx, made, ("available",))]
    record, server = current.record, machine.current.server
    _refuse_if_taken(ctx, current, server)
    if not holders(current) and current.mark.note(Note.LIFE) not in ("", infra.life) and not ctx.run.reuse_volumes:
        ctx.plan.refuse(
            "",
            f"The volume {current.name} ({current.id}) holds data of an earlier cluster named {ctx.cluster}. Set "
            "reuse_volumes to boot with that data, or delete it: destroy with purge_volumes does so.",
        )
    if record["status"] in BROKEN and current.mark.run != ctx.run.id:
        ctx.plan.refuse(
            "", f"The volume {current.name} ({current.id}) is in the state {record['status']}: repair or delete it."
        )
    if spec.availability_zone == "machine" and zone_for(ctx, spec, zone) not in (None, record["availability_zone"]):
        ctx.plan.refuse(
            spec.where, f"{current.name} is in the zone {record['availability_zone']}, and cannot follow to {zone}"
        )
    ready = [] if record["status"] == "available" else [await_volume(ctx, current, ("available",), after)]
    ready += plan_size(ctx, spec, current, ready, in_use=False)
    ready += note(ctx, current, {**notes, Note.DROPPED: "", Note.LIFE: infra.life}, "taken into use")
    return current.id, ready


def refuse_unmarked_namesake(ctx: Context, machine: MachineDiff, spec: VolumeSpec) -> None:
    """An attached volume may be ours with its mark lost, and a blank one would take its place."""
    server, slot = machine.current.server, machine.desired.slot
    ours = {volume.id for volume in ctx.owned.volumes(slot)}
    attached = [each["id"] for each in server.record.get(ATTACHED) or ()] if server else []
    for volume in (ctx.snapshot.get("volume", each) for each in attached if each not in ours):
        if volume and volume["name"] == f"{slot.name}-{spec.name}":
            mark = Mark(slot, f"volume:{spec.name}", notes={Note.KEEP: "1"})
            ctx.plan.refuse(
                "",
                f"The volume {volume['name']} ({volume['id']}) is attached to {slot.name}, but lacks our mark. If it "
                f"is the machine's own, set its metadata {OWNER_KEY} to {slot.owner} and {MARK_KEY} to {mark}. To get "
                "a blank one, detach it.",
            )


def plan_size(ctx: Context, spec: VolumeSpec, current: Resource, after: list[int], *, in_use: bool) -> list[int]:
    size = current.record["size"]
    if spec.size < size and not (spec.name == ROOT and ctx.run.replace):
        advice = "only a replacement can have a smaller one" if spec.name == ROOT else "a volume cannot shrink"
        ctx.plan.refuse(f"{spec.where}.size", f"is {spec.size} GiB, but {current.name} has {size}, and {advice}")
    if spec.size <= size:
        return []
    if in_use and not ctx.snapshot.supports(VOLUME, (3, 42)):
        ctx.plan.warn(
            f"{current.name} stays at {size} GiB until its machine is replaced: this Cinder cannot extend it in use."
        )
        return []
    status = "in-use" if in_use else "available"
    if current.record["status"] != "extending":
        body, version = {"os-extend": {"new_size": spec.size}}, "3.42" if in_use else None
        send = Send("POST", f"/volumes/{current.id}/action", body, version, if_repeated=(400,))
        uses = {
            key: n
            for key, n in volume_quota(spec.size - size, current.record["volume_type"]).items()
            if "gigabytes" in key
        }
        after = [
            ctx.plan.add(
                "update", "volume", current.name, send, f"size, {size} to {spec.size} GiB", after=after, uses=uses
            )
        ]
    return [await_volume(ctx, current, (status,), after, spec.size)]
