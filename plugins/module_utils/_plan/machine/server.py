# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The Nova server itself: its create request, and what can change while it runs."""

from __future__ import annotations

import re
from collections.abc import Mapping
from urllib.parse import quote

from ..._model.gates import SAFEGUARDS, gates_note
from ..._model.host_keys import key_metadata
from ..._model.kinds import COMPUTE, KINDS, VOLUME
from ..._model.marks import MARK_KEY, Note, mark_of
from ..._model.resources import Resource
from ..._model.snapshot import Record
from ..._model.steps import Await, Create, Send, later, readable
from ..._spec.machine import MOST_TAGS, MachineSpec
from ..._spec.user_data import MOST_USER_DATA, packed
from ..common.context import Context
from ..common.infrastructure import Infrastructure
from ..common.ledger import CLUSTER_TAGS, MACHINE_TAGS, METADATA, Sources, settle
from ..common.lookup import image_query
from ..common.marked import plan_tags
from .drift import BUILT_KEY, fingerprints
from .hints import check_hints
from .keys import plan_key
from .layout import DesiredPort
from .ports import PlannedPorts
from .state import DesiredMachine, MachineDiff, Placement
from .volume_types import attach_version
from .volumes import Disks
from .zones import check_zone

LEDGER_KEYS = {MACHINE_TAGS: "capo:tags", CLUSTER_TAGS: "capo:cluster_tags", METADATA: "capo:metadata"}
_BOOTED = ("ACTIVE", "SHUTOFF", "PAUSED", "SUSPENDED")
_NO_HOST = "No valid host"


def need_for_boot(ctx: Context, spec: MachineSpec, zone: str | None) -> None:
    """Ask at once for what a boot will look up."""
    volumes = [*filter(None, [spec.root_volume]), *(spec.data_volumes or ())] if VOLUME in ctx.snapshot.services else []
    needed = {
        "flavor": True,
        "keypair": spec.key_name or spec.ssh_public_key,
        "compute_zone": zone,
        "volume_zone": volumes and zone,
        "volume_type": any(volume.type for volume in volumes),
    }
    queries = [ctx.snapshot.listing(kind) for kind, desired in needed.items() if desired]
    ctx.snapshot.need(queries + ([image_query(spec.image)] if spec.image and "image" in ctx.snapshot.services else []))


def resolve_for_boot(ctx: Context, spec: MachineSpec, zone: str | None) -> dict[str, Record]:
    """The image, flavor and group, by option, checked against each other."""
    found = {}
    for option in ("image", "flavor", "server_group"):
        if (ref := getattr(spec, option)) and (record := ctx.lookup.one(option, ref)):
            found[option] = record
        elif not ref and option != "server_group":
            ctx.plan.refuse(spec.at(option), "is needed to make a server")
    check_zone(ctx, spec, zone)
    image, flavor = found.get("image"), found.get("flavor")
    is_a_strangers = image and image.get("visibility") == "community" and image["project_id"] != ctx.snapshot.project_id
    if image and is_a_strangers and spec.image and not spec.image.id:
        ctx.plan.refuse(
            spec.at("image"),
            f"{image['name']} is a community image of another project, and anyone can publish one under that name. "
            f"If you trust this one, give its id, {image['id']}",
        )
    if image and image["status"] != "active":
        ctx.plan.refuse(spec.at("image"), f"{image['name']} ({image['id']}) is {image['status']}, not active")
    if flavor and not spec.root_volume and not flavor["disk"]:
        ctx.plan.refuse(spec.at("root_volume"), f"is needed, since the flavor {flavor['name']} has no disk")
    elif image and flavor:
        too_small = not spec.root_volume and flavor["disk"] < (image.get("min_disk") or 0)
        if too_small or flavor["ram"] < (image.get("min_ram") or 0):
            needs = f"{image['min_disk']} GiB of disk and {image['min_ram']} MiB of memory"
            ctx.plan.refuse(
                spec.at("flavor"), f"{flavor['name']} is too small: the image {image['name']} needs {needs}"
            )
    return found


def server_quota(flavor: Record, sign: int = 1) -> dict[str, int]:
    amounts = {"instances": 1, "cores": flavor.get("vcpus", 0), "ram": flavor.get("ram", 0)}
    return {f"{COMPUTE}:{name}": sign * amount for name, amount in amounts.items()}


def refuse_taken_name(ctx: Context, name: str, own: Resource | None) -> None:
    for server in ctx.owned.servers_by_name.get(name, ()):
        if not (own and own.id == server["id"]):
            mark = mark_of("server", server)
            whose = "does not carry our mark"
            if mark:
                pool = f"the pool {mark.slot.pool} of " if mark.slot.pool else ""
                whose = f"belongs to {pool}the cluster {mark.slot.cluster}" if mark.slot.cluster else "is of no cluster"
            ctx.plan.refuse(
                "", f"The name {name} is taken by the server {server['id']}, which {whose}; it was left alone."
            )


def plan_boot(
    ctx: Context,
    infra: Infrastructure,
    desired: DesiredMachine,
    place: Placement,
    found: dict[str, Record],
    layout: list[DesiredPort],
    ports: PlannedPorts,
    disks: Disks,
    after: list[int],
    reason: str,
) -> int:
    spec, slot = desired.spec, desired.slot
    sources = _sources(infra, spec)
    tags = settle((), {key: sources[key] for key in (MACHINE_TAGS, CLUSTER_TAGS)}, {})
    if len(tags.add) > MOST_TAGS:
        ctx.plan.refuse(spec.at("tags"), f"with the cluster's they are {len(tags.add)}; the most is {MOST_TAGS}")
    ledger = {LEDGER_KEYS[key]: text for key, text in settle((), sources, {}).notes.items() if text}
    old = ctx.owned.machine(slot).server
    inherited: dict[str, str] = {key: old.mark.note(key) for key in (Note.ID_STYLE, Note.SSH_USER)} if old else {}
    mark = ctx.mark("server", slot).noting(inherited).noting(_notes(desired))
    safeguards = "".join(sorted(SAFEGUARDS[each] for each in ctx.run.stage.safeguards)) if ctx.run.stage else ""
    mark = mark.noting({Note.GATES: gates_note(desired.gates or ()), Note.SAFEGUARDS: safeguards})
    built = fingerprints(desired, {option: record["id"] for option, record in found.items()}, layout)
    metadata = {**(spec.metadata or {}), MARK_KEY: str(mark), BUILT_KEY: built, **ledger}
    body = {
        "name": slot.name,
        "flavorRef": found.get("flavor", {}).get("id"),
        "imageRef": None if spec.root_volume else found.get("image", {}).get("id"),
        "networks": [{"port": port.id} for port in ports.ports],
        "block_device_mapping_v2": _mappings(spec, found, disks),
        "metadata": metadata,
        "tags": tags.add,
        "key_name": plan_key(ctx, spec),
        "user_data": _user_data(ctx, infra, desired),
        "config_drive": spec.config_drive,
        "availability_zone": place.zone,
        **access_address(ctx, spec, ports),
    }
    check_hints(ctx, spec)
    group_id = place.group_id or found.get("server_group", {}).get("id")
    hints = {**(spec.scheduler_hints or {}), **({"group": group_id} if group_id else {})}
    create = Create(
        {key: value for key, value in body.items() if value},
        {"os:scheduler_hints": hints} if hints else {},
        attach_version(ctx) if disks.mappings else None,
    )
    uses = server_quota(found.get("flavor", {})) | {f"metadata:{len(metadata)}": 1}
    uses |= {f"members:{group_id}": 1} if group_id else {}
    return ctx.plan.add(
        "create", "server", slot.name, create, reason, after=[*after, *ports.ready, *disks.ready], uses=uses
    )


def await_boot(ctx: Context, desired: DesiredMachine, server: Resource | int, *, grouped: bool) -> int:
    """`server` is one that exists, or the step that makes it."""
    advice = "No host had room for it, in its zone and with its flavor."
    if grouped:
        advice += (
            " A hard anti-affinity group also needs a host to spare for each member: use soft-anti-affinity, more zones"
        )
        advice += ", or max_surge: 0 with max_unavailable: 1." if desired.surge else " or fewer machines."
    server_id, seen = (later(server), None) if isinstance(server, int) else (server.id, server.record)
    goal = Await(
        server_id,
        _BOOTED,
        KINDS["server"].failed,
        seen=seen and {key: seen.get(key) for key in ("id", "status", "fault")},
    )
    return ctx.plan.wait("server", desired.slot.name, goal, advice=(_NO_HOST, advice))


def _mappings(spec: MachineSpec, found: dict[str, Record], disks: Disks) -> list[Record]:
    if spec.root_volume or not disks.mappings or "image" not in found:
        return disks.mappings
    local = {"uuid": found["image"]["id"], "source_type": "image", "destination_type": "local", "boot_index": 0}
    return [local | {"delete_on_termination": True}, *disks.mappings]


def _sources(infra: Infrastructure, spec: MachineSpec) -> Sources:
    keys = None if spec.metadata is None else list(spec.metadata)
    return {MACHINE_TAGS: spec.tags, CLUSTER_TAGS: infra.tags, METADATA: keys}


def _notes(desired: DesiredMachine) -> dict[str, str | None]:
    style = desired.spec.provider_id_style
    return {Note.ROLE: desired.role, Note.ID_STYLE: "" if style == "capo" else style, **desired.notes}


def _user_data(ctx: Context, infra: Infrastructure, desired: DesiredMachine) -> str | bytes | None:
    spec, slot = desired.spec, desired.slot
    if not isinstance(spec.user_data, str) or not spec.user_data_placeholders:
        return spec.user_data
    if "@api_address@" in spec.user_data and not infra.api_address:
        ctx.plan.refuse(
            spec.at("user_data"), "holds @api_address@, but no cluster gives this machine an API address yet"
        )
    values = {"name": slot.name, "index": str(slot.index or 0), "api_address": infra.api_address or ""}
    text = re.sub("@(name|index|api_address)@", lambda found: values[found[1]], spec.user_data)
    if (size := len(packed(readable(text)))) > MOST_USER_DATA:
        ctx.plan.refuse(spec.at("user_data"), f"has {size} bytes once filled in; Nova takes {MOST_USER_DATA} at most")
    return text


def access_address(ctx: Context, spec: MachineSpec, ports: PlannedPorts) -> Record:
    if not spec.access_subnet or not ports.ports:
        return {}
    ref = spec.access_subnet
    on_ports = [(port, subnet) for port in ports.ports for subnet in ports.subnets[port.id]]
    for port, subnet in on_ports:
        if ref.matches(subnet):
            known = (
                each.get("ip_address") for each in port.record.get("fixed_ips", ()) if each["subnet_id"] == subnet["id"]
            )
            return {
                f"accessIPv{subnet['ip_version']}": next(known, None) or port.record["ip"][str(subnet["ip_version"])]
            }
    names = ", ".join(subnet["name"] or subnet["cidr"] for port, subnet in on_ports)
    ctx.plan.refuse(ref.where, f"no port of the machine is on a subnet that matches {ref}; its subnets are: {names}")
    return {}


def repair_server(
    ctx: Context, infra: Infrastructure, machine: MachineDiff, server: Resource, ports: PlannedPorts
) -> None:
    spec, record, path = machine.desired.spec, server.record, f"/servers/{server.id}"
    current, sources = record["metadata"], _sources(infra, spec)
    notes = {key: current.get(name, "") for key, name in LEDGER_KEYS.items()}
    tags = settle(record["tags"], {key: sources[key] for key in (MACHINE_TAGS, CLUSTER_TAGS)}, notes)
    keys = settle([key for key in current if not key.startswith("capo:")], {METADATA: sources[METADATA]}, notes)
    first = plan_tags(ctx, "server", server.name, path, tags)
    for key in keys.remove:
        # Nova reads, changes and writes all of the metadata, so its requests must not overlap.
        remove = Send("DELETE", f"{path}/metadata/{quote(key, safe='')}")
        first = [ctx.plan.add("update", "server", server.name, remove, f"remove the metadata {key}", after=first)]
    ours = {LEDGER_KEYS[key]: text for key, text in (tags.notes | keys.notes).items()}
    mark = server.mark.noting(_notes(machine.desired))
    if machine.desired.passed and machine.pending_gates:
        mark = mark.noting({Note.GATES: gates_note(machine.pending_gates - machine.desired.passed)})
    ours[MARK_KEY] = str(mark)
    changed = {key: value for key, value in ours.items() if current.get(key, "") != value}
    changed |= {key: value for key, value in (spec.metadata or {}).items() if current.get(key) != value}
    if changed:
        reason = " ".join(["metadata", *(key for key in changed if not key.startswith("capo:"))])
        ctx.plan.add(
            "update",
            "server",
            server.name,
            Send("POST", f"{path}/metadata", {"metadata": changed}),
            reason,
            after=first,
        )
    access = access_address(ctx, spec, ports) if machine.layout_is_current else {}
    if any(record.get(key) != address for key, address in access.items()):
        ctx.plan.add("update", "server", server.name, Send("PUT", path, {"server": access}), "access_subnet")


def plan_host_keys(ctx: Context, keys: Mapping[str, str]) -> None:
    """`keys` are by server id. Nova takes no metadata for a server that is locked, or at work."""
    for server in (each for each in ctx.owned.all("server") if each.id in keys):
        record = server.record
        if record["status"] in _BOOTED and not (record.get("locked") or record.get("OS-EXT-STS:task_state")):
            send = Send("POST", f"/servers/{server.id}/metadata", {"metadata": key_metadata(keys[server.id])})
            ctx.plan.add("update", "server", server.name, send, "its host key is stored")
