# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Fingerprints of the options that only a new server can change, and the drift they show.

A server records `code=text` or `code=text.id` for each such option that was set: digests of what
the user wrote, and of the id that it led to. This is a stored format: see docs/stored-format.md.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ..._model.marks import digest
from ..._model.resources import CurrentMachine, Resource
from ..._model.snapshot import Record
from ..._spec.machine import MachineSpec
from ..._spec.references import Ref
from ..common.context import Context
from ..common.infrastructure import Infrastructure
from ..common.lookup import Lookup
from .layout import DesiredPort, as_they_are, desired_ports, layout_digest
from .state import DesiredMachine, MachineDiff
from .trunks import trunk_is_stuck, wants_trunk
from .volume_types import zone_for
from .volumes import dropped_volumes
from .zones import check_zone

BUILT_KEY = "capo:built"
ZONE = "OS-EXT-AZ:availability_zone"
_CODES = {"image": "i", "flavor": "f", "server_group": "g", "user_data": "u", "ssh_public_key": "k"}
_CODES |= {"root_volume": "r", "networks": "n", "scheduler_hints": "h", "generation": "v"}
_IGNORED_WITH = {"ports": "networks", "networks": "ports", "key_name": "ssh_public_key", "ssh_public_key": "key_name"}


def fingerprints(desired: DesiredMachine, ids: Mapping[str, str], ports: list[DesiredPort]) -> str:
    """`ids` are what the references resolved to."""
    spec = desired.spec
    found = {option: digest(value) for option, value in _plain_values(spec).items() if value}
    for option, resolved in ids.items():
        found[option] = f"{digest(getattr(spec, option).canonical)}.{digest(resolved)}"
    if spec.root_volume:
        root = spec.root_volume
        found["root_volume"] = ".".join(digest(each) if each else "" for each in (root.type, root.availability_zone))
    found["networks"] = f"{_networks_digest(spec)}.{layout_digest(ports)}"
    if any(desired.generation):
        found["generation"] = ".".join(map(str, desired.generation))
    return " ".join(f"{_CODES[option]}={text}" for option, text in found.items())


def adopted_fingerprints(refs: Mapping[str, tuple[str, str]], root_type: str | None) -> str:
    """`refs` has the definition's text and the server's own id, so only another text outdates the server."""
    found = {option: f"{digest(text)}.{digest(id_)}" for option, (text, id_) in refs.items()}
    found |= {"root_volume": f"{digest(root_type)}."} if root_type else {}
    return " ".join(f"{_CODES[option]}={text}" for option, text in found.items())


def _plain_values(spec: MachineSpec) -> dict[str, Any]:
    placeholders = ["placeholders"] if spec.user_data_placeholders else []
    data = spec.user_data
    return {
        "user_data": data and ([data.strip(), *placeholders] if isinstance(data, str) else {"hex": data.hex()}),
        "ssh_public_key": spec.ssh_public_key and spec.ssh_public_key.split()[1],  # not its comment
        "scheduler_hints": spec.scheduler_hints,
    }


def _networks_digest(spec: MachineSpec) -> str:
    """Over what was set, and only what cannot change in place."""

    def text(ref: Ref | None) -> Any:
        return ref.canonical if ref else None

    entries: list[dict[str, Any]] = [
        {"network": text(each.network), "subnets": [text(ref) for ref in each.subnets], "fixed_ip": each.fixed_ip}
        for each in spec.networks or ()
    ]
    for port in spec.ports or ():
        entry = {key: getattr(port, key) for key in ("name_suffix", "vnic_type", "mac_address", "host_id", "profile")}
        fixed = [[text(each.subnet), each.ip_address] for each in port.fixed_ips]
        entries.append(entry | {"network": text(port.network), "fixed_ips": fixed})
    return digest([{key: value for key, value in entry.items() if value} for entry in entries])


def _recorded(server: Resource) -> dict[str, list[str]]:
    pairs = dict(pair.partition("=")[::2] for pair in server.record["metadata"].get(BUILT_KEY, "").split())
    return {option: pairs[code].split(".") for option, code in _CODES.items() if code in pairs}


def built_with(server: Resource) -> set[str]:
    """The options that were set when it was made."""
    built = _recorded(server)
    options: set[str] = {
        each for each in ("user_data", "root_volume", "server_group", "scheduler_hints") if each in built
    }
    if server.record.get("key_name"):
        options.add("ssh_public_key" if "ssh_public_key" in built else "key_name")
    if built.get("networks", [digest([])])[0] != digest([]):
        options.add("networks")
    return options


def compare(ctx: Context, infra: Infrastructure, desired: DesiredMachine, current: CurrentMachine) -> MachineDiff:
    ctx.owned.refuse_twins([*current.servers, *current.ports, *current.floating_ips])
    server, spec = current.server, desired.spec
    if not server:
        return MachineDiff(desired, current, ports_for_boot(ctx, infra, spec, current))
    if current.status == "ERROR" and not current.launched and server.mark.run != ctx.run.id:
        return MachineDiff(desired, current, ports_for_boot(ctx, infra, spec, current), failed_earlier=True)
    built = _recorded(server)
    machine = _compare_ports(ctx, infra, desired, current, built.get("networks", ["", ""]))
    differs = _differences(ctx, desired, server, built)
    existing = {port.label: port for port in current.ports}
    there = [port for port in machine.ports or () if port.suffix in existing]
    if any(trunk_is_stuck(ctx, wants_trunk(spec, port), existing[port.suffix]) for port in there):
        differs.append("trunk")
    ignored = {*spec.ignore_drift, *(_IGNORED_WITH.get(option) for option in spec.ignore_drift)}
    machine.drift = [each for each in (*differs, *machine.drift) if each not in ignored]
    _check_what_a_roll_would(ctx, desired, machine.drift)
    return machine


def _check_what_a_roll_would(ctx: Context, desired: DesiredMachine, drift: list[str]) -> None:
    """A name that does not exist is a fault, and no reason for a roll."""
    spec = desired.spec
    for zone in desired.zones if "availability_zone" in drift else ():
        check_zone(ctx, spec, zone)
    if "key_name" in drift:
        ctx.lookup.one("keypair", Ref(spec.at("key_name"), spec.key_name))
    if "root_volume" in drift and spec.root_volume and spec.root_volume.availability_zone not in (None, "machine"):
        zone_for(ctx, spec.root_volume, None)


def ports_for_boot(
    ctx: Context, infra: Infrastructure, spec: MachineSpec, current: CurrentMachine
) -> list[DesiredPort] | None:
    silent = spec.networks is None and spec.ports is None
    if silent and current.ports and (current.launched or current.being_replaced or not infra.network):
        return as_they_are(ctx, spec, current.ports)
    return desired_ports(ctx, ctx.lookup, infra, spec)


def _compare_ports(
    ctx: Context, infra: Infrastructure, desired: DesiredMachine, current: CurrentMachine, built: list[str]
) -> MachineDiff:
    spec = desired.spec
    if spec.networks is None and spec.ports is None and current.ports:
        return MachineDiff(desired, current, as_they_are(ctx, spec, current.ports))
    same_text = built[0] == _networks_digest(spec)

    def only_warn(where: str, what: str) -> None:
        ctx.plan.warn(f"{where}: {what}. The machines that exist stay, but their ports were not checked.")

    ports = desired_ports(ctx, Lookup(ctx.snapshot, only_warn) if same_text else ctx.lookup, infra, spec)
    if ports is None:
        return MachineDiff(desired, current, None, layout_is_current=False)
    existing = {port.label: port for port in current.ports}
    fitting = [port.fits(existing[port.suffix]) for port in ports if port.suffix in existing]
    same_order = [port.suffix for port in ports] == list(existing)
    usable = all(fitting) and (layout_digest(ports) == built[-1] or same_order)
    if same_text and not usable:  # the cloud changed, as with a new subnet; the ports still need looking after
        ports = [replace(port, fixed=()) for port in ports if port.suffix in existing]
        usable = len(ports) == len(existing) and all(port.fits(existing[port.suffix]) for port in ports)
    drift = [] if usable or same_text else ["ports" if spec.ports else "networks"]
    return MachineDiff(desired, current, ports, usable, drift)


def _differences(ctx: Context, desired: DesiredMachine, server: Resource, built: dict[str, list[str]]) -> list[str]:
    spec, record = desired.spec, server.record
    differs = {
        option: _ref_differs(ctx, option, getattr(spec, option), built.get(option, []), record)
        for option in ("image", "flavor", "server_group")
        if getattr(spec, option) and option not in spec.ignore_drift
    }
    for option, value in _plain_values(spec).items():
        differs[option] = value is not None and built.get(option) != ([digest(value)] if value else None)
    differs["user_data"] |= "user_data" in spec.without and "user_data" in built
    differs["data_volumes"] = bool(dropped_volumes(ctx, spec, server))
    differs["key_name"] = spec.key_name not in (None, record.get("key_name"))
    # Nova also says true where the cloud forces a config drive, so only a missing one counts.
    differs["config_drive"] = bool(spec.config_drive) and not record.get("config_drive") and record["status"] != "BUILD"
    zones = [zone.partition(":")[0] for zone in desired.zones]
    differs["availability_zone"] = bool(zones and record.get(ZONE)) and record[ZONE] not in zones
    differs["root_volume"] = _root_differs(ctx, desired, built.get("root_volume"))
    recorded = [int(number) for number in built.get("generation", ()) if number.isdigit()] + [0, 0]
    differs["generation"] = any(new > old for new, old in zip(desired.generation, recorded, strict=False))
    # The cloud cannot show what an adopted server was given, and a key pair's name may be another user's.
    unknown = (*_plain_values(spec), "key_name") if server.adopted else ()
    return [option for option, different in differs.items() if different and option not in unknown]


def _ref_differs(ctx: Context, kind: str, ref: Ref, built: list[str], server: Record) -> bool:
    """Current if its text or its id is unchanged. The same text is not even looked up."""
    if kind != "server_group" and built[1:] and _changed_by_hand(ctx, kind, ref, built[1], server):
        if built[0] == digest(ref.canonical) and not ref.newest:
            return True
        found = ctx.lookup.one(kind, ref)
        return bool(found and not _runs_with(kind, found, server))
    if not ref.newest and (built[:1] == [digest(ref.canonical)] or (ref.id and built[1:] == [digest(ref.id)])):
        return False
    found = ctx.lookup.one(kind, ref)
    if not found or built[1:] == [digest(found["id"])]:
        return False
    return server["id"] not in found["members"] if kind == "server_group" else not _runs_with(kind, found, server)


def _runs_with(kind: str, record: Record, server: Record) -> bool:
    if kind == "flavor":
        return bool(server["flavor"].get("original_name") == record["name"])
    return bool((server.get("image") or {}).get("id") == record["id"])


def _changed_by_hand(ctx: Context, kind: str, ref: Ref, built_id: str, server: Record) -> bool:
    """Whether someone rebuilt it from another image, or resized it."""
    if kind == "image":
        # A shelved server comes back through a snapshot of itself.
        is_settled = not server.get("OS-EXT-STS:task_state")
        return bool(is_settled and server.get("image") and digest(server["image"]["id"]) != built_id)
    if ref.name == server["flavor"].get("original_name"):
        return False
    flavors = (each for each in ctx.snapshot.all("flavor") if digest(each["id"]) == built_id)
    return any(not _runs_with(kind, each, server) for each in flavors)


def _root_differs(ctx: Context, desired: DesiredMachine, built: list[str] | None) -> bool:
    spec = desired.spec.root_volume
    if not spec or built is None:
        return bool(spec)
    root = ctx.owned.one("volume", "volume:root", desired.slot)
    actual = root.record if root else {}
    if spec.type and built[0] != digest(spec.type) and spec.type != actual.get("volume_type"):
        found = ctx.lookup.one("volume_type", Ref(f"{spec.where}.type", spec.type))
        if found and found["name"] != actual.get("volume_type"):
            return True
    zone = spec.availability_zone
    if zone and built[-1] != digest(zone):
        server = ctx.owned.machine(desired.slot).server
        if actual.get("availability_zone") != (server.record.get(ZONE) if server and zone == "machine" else zone):
            return True
    return spec.size < actual.get("size", 0)
