# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Machines as the modules return them."""

from __future__ import annotations

from dataclasses import dataclass

from .._model.host_keys import stored_key
from .._model.kinds import KINDS
from .._model.marks import Note
from .._model.resources import CurrentMachine, Resource
from .._model.snapshot import Query, Record
from .._plan.common.context import Context
from .._plan.common.infrastructure import Infrastructure
from .._plan.machine.drift import ZONE
from .._plan.machine.state import MachineDiff
from .._plan.machine.volumes import ATTACHED, holders, is_kept, is_root
from .._provider_id import provider_id


@dataclass(frozen=True)
class Addresses:
    main: str | None  # on the cluster's network
    private: list[str]
    public: list[str]

    @property
    def floating_ip(self) -> str | None:
        return next(iter(self.public), None)


def addresses_of(ctx: Context, infra: Infrastructure, current: CurrentMachine) -> Addresses:
    floating = ctx.snapshot.by("floating_ip", "port_id")
    management = infra.management_port(current.ports)
    ports = sorted(current.ports, key=lambda port: port is not management)
    private = [fixed["ip_address"] for port in ports for fixed in port.record["fixed_ips"]]
    public = [floating[port.id][-1]["floating_ip_address"] for port in ports if port.id in floating]
    own = management.record["ip"] if management else {}
    return Addresses(own.get("4") or own.get("6"), sorted(private, key=lambda address: ":" in address), public)


def provider_id_of(ctx: Context, current: CurrentMachine) -> str | None:
    style = "gardener" if current.note(Note.ID_STYLE) == "gardener" else "capo"
    return provider_id(style, ctx.snapshot.region, current.server.id) if current.server else None


def describe_with_drift(ctx: Context, infra: Infrastructure, machine: MachineDiff) -> Record:
    described = describe_machine(ctx, infra, machine.current)
    return described | {"role": machine.desired.role, "drift": machine.drift, "needs_update": machine.needs_update}


def describe_machine(ctx: Context, infra: Infrastructure, current: CurrentMachine) -> Record:
    """With no definition to compare it with, only a server in ERROR is known to need an update."""
    server = current.server.record if current.server else {}
    addresses = addresses_of(ctx, infra, current)
    health = ctx.health(current)
    has_volumes = ctx.owned.with_volumes or server.get(ATTACHED)
    volumes = (
        [each for each in ctx.owned.volumes(current.slot) if server.get("id") in holders(each)] if has_volumes else []
    )
    image, image_id = image_of(ctx, server, volumes)
    return {
        "id": server.get("id"),
        "name": current.name,
        "slot": current.slot.name,
        "adopted": bool(current.server and current.server.adopted),
        "status": current.status,
        "healthy": current.running,
        "proven": current.proven,
        "health": str(health.state),
        "health_reason": health.reason or None,
        "role": current.note(Note.ROLE) or None,
        "pool": current.slot.pool if current.slot.index is not None else None,
        "index": current.slot.index,
        "provider_id": provider_id_of(ctx, current),
        "availability_zone": server.get(ZONE) or None,
        "host_id": server.get("hostId") or None,
        "flavor": server["flavor"].get("original_name") or server["flavor"].get("id") if server else None,
        "image": image,
        "image_id": image_id,
        "key_name": server.get("key_name"),
        "ssh_user": current.note(Note.SSH_USER) or None,
        "host_key": stored_key(server),
        "private_ip": addresses.main,
        "floating_ip": addresses.floating_ip,
        "addresses": [
            *({"type": "InternalIP", "address": each} for each in addresses.private),
            *({"type": "ExternalIP", "address": each} for each in addresses.public),
        ],
        "ports": [_describe_port(port) for port in current.ports],
        "volumes": sorted(map(describe_volume, volumes), key=lambda volume: volume["device"] or ""),
        "metadata": {key: text for key, text in server.get("metadata", {}).items() if not key.startswith("capo:")},
        "tags": sorted(server.get("tags") or ()),
        "needs_update": current.status == "ERROR" and current.launched,
        "drift": [],
    }


def need_images(ctx: Context, machines: list[CurrentMachine]) -> None:
    """So that they are read side by side."""
    images = (server.record.get("image") for each in machines for server in each.servers)
    ctx.snapshot.need(Query("image_name", id=each["id"]) for each in images if each)


def image_of(ctx: Context, server: Record, volumes: list[Resource]) -> tuple[str | None, str | None]:
    """Its name and its id. The id stands for the name of one that Glance no longer shows."""
    if image := server.get("image"):
        return (ctx.snapshot.get("image_name", image["id"]) or {}).get("name") or image["id"], image["id"]
    origin = next((each.record.get("volume_image_metadata") for each in volumes if is_root(each)), None) or {}
    return origin.get("image_name") or origin.get("image_id"), origin.get("image_id")


def machine_faults(ctx: Context, machines: list[CurrentMachine]) -> list[str]:
    """What Nova and Cinder show to have failed."""
    faults = []
    for machine in machines:
        if machine.server and machine.status == "ERROR":
            said = (machine.server.record.get("fault") or {}).get("message") or "no reason given"
            faults.append(f"The server {machine.server.name} is in ERROR: {said}")
        for volume in ctx.owned.volumes(machine.slot) if ctx.owned.with_volumes else ():
            if (status := volume.record["status"]) in KINDS["volume"].failed:
                faults.append(f"The volume {volume.name} is in the state {status}.")
    return faults


def _describe_port(port: Resource) -> Record:
    record = port.record
    return {key: record.get(key) for key in ("id", "name", "network_id", "mac_address", "fixed_ips")} | {
        "security_groups": sorted(record.get("security_groups") or ()),
        "trunk_id": (record.get("trunk_details") or {}).get("trunk_id"),
    }


def describe_volume(volume: Resource) -> Record:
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


def kept_volumes(ctx: Context, machines: list[CurrentMachine] | None = None) -> list[Record]:
    """Those that outlived their machine, or that it dropped."""
    if not ctx.owned.with_volumes:
        return []
    volumes = ctx.owned.all("volume") if machines is None else [v for m in machines for v in ctx.owned.volumes(m.slot)]
    kept = (volume for volume in volumes if is_kept(volume) and not holders(volume))
    return sorted(map(describe_volume, kept), key=lambda volume: volume["name"])
