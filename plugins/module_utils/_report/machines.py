# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Machines as the modules return them."""

from __future__ import annotations

from .._model.marks import Note
from .._model.world import Record
from .._plan.context import Context
from .._plan.drift import ZONE
from .._plan.estate import Held, Part
from .._plan.shared import Shared
from .._plan.volumes import holders, is_kept
from .._plan.wanted import Assessed
from .._provider_id import provider_id


def describe_assessed(ctx: Context, shared: Shared, machine: Assessed) -> Record:
    described = describe_machine(ctx, shared, machine.held)
    return described | {"role": machine.wanted.role, "drift": machine.drift, "needs_update": machine.needs_update}


def describe_machine(ctx: Context, shared: Shared, held: Held) -> Record:
    """With no definition to compare it with, only a server in ERROR is known to need an update."""
    server = held.server.record if held.server else {}
    floating = {
        each["port_id"]: each["floating_ip_address"] for each in ctx.world.all("floating_ip") if each["port_id"]
    }
    management = shared.management_port(held.ports)
    ports = sorted(held.ports, key=lambda port: port is not management)
    private = [fixed["ip_address"] for port in ports for fixed in port.record["fixed_ips"]]
    public = [floating[port.id] for port in ports if port.id in floating]
    addresses = [("InternalIP", each) for each in sorted(private, key=lambda address: ":" in address)]
    addresses += [("ExternalIP", each) for each in public]
    own = management.record["ip"] if management else {}
    has_volumes = ctx.estate.with_volumes or server.get("os-extended-volumes:volumes_attached")
    volumes = (
        [each for each in ctx.estate.volumes(held.slot) if server.get("id") in holders(each)] if has_volumes else []
    )
    style = "gardener" if held.note(Note.ID_STYLE) == "gardener" else "capo"
    return {
        "id": server.get("id"),
        "name": held.slot.name,
        "status": held.status,
        "healthy": held.healthy,
        "role": held.note(Note.ROLE) or None,
        "pool": held.slot.pool if held.slot.index is not None else None,
        "index": held.slot.index,
        "provider_id": provider_id(style, ctx.world.region, server["id"]) if server else None,
        "availability_zone": server.get(ZONE) or None,
        "host_id": server.get("hostId") or None,
        "flavor": server["flavor"].get("original_name") or server["flavor"].get("id") if server else None,
        "key_name": server.get("key_name"),
        "ssh_user": held.note(Note.SSH_USER) or None,
        "private_ip": own.get("4") or own.get("6"),
        "floating_ip": next(iter(public), None),
        "addresses": [{"type": kind, "address": address} for kind, address in addresses],
        "ports": [_describe_port(port) for port in held.ports],
        "volumes": sorted(map(describe_volume, volumes), key=lambda volume: volume["device"] or ""),
        "metadata": {key: text for key, text in server.get("metadata", {}).items() if not key.startswith("capo:")},
        "tags": sorted(server.get("tags") or ()),
        "needs_update": held.status == "ERROR" and held.launched,
        "drift": [],
    }


def _describe_port(port: Part) -> Record:
    record = port.record
    return {key: record.get(key) for key in ("id", "name", "network_id", "mac_address", "fixed_ips")} | {
        "security_groups": sorted(record.get("security_groups") or ()),
        "trunk_id": (record.get("trunk_details") or {}).get("trunk_id"),
    }


def describe_volume(volume: Part) -> Record:
    record = volume.record
    return {
        "id": volume.id,
        "name": volume.name,
        "machine": volume.mark.slot.name,
        "size": record["size"],
        "type": record["volume_type"],
        "availability_zone": record["availability_zone"],
        "device": next((each["device"] for each in record["attachments"]), None),
        "delete_on_termination": not volume.mark.note(Note.KEEP),
    }


def kept_volumes(ctx: Context, machines: list[Held] | None = None) -> list[Record]:
    """Those that outlived their machine, or that it dropped."""
    if not ctx.estate.with_volumes:
        return []
    volumes = (
        ctx.estate.all("volume") if machines is None else [v for m in machines for v in ctx.estate.volumes(m.slot)]
    )
    kept = (volume for volume in volumes if is_kept(volume) and not holders(volume))
    return sorted(map(describe_volume, kept), key=lambda volume: volume["name"])
