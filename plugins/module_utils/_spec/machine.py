# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The machine options, which an instance, a pool's template and a bastion share."""

from __future__ import annotations

import base64
import binascii
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .fields import Fields, to_choice, to_cidr, to_flag_or_address, to_label, to_tag, to_text
from .ports import NetworkSpec, PortSpec, read_networks, read_ports
from .references import IMAGE_FILTERS, SUBNET_FILTERS, Ref, read_ref, read_refs

MACHINE_OPTIONS = (
    *("image", "flavor", "server_group", "key_name", "ssh_public_key", "user_data", "user_data_placeholders"),
    *("metadata", "tags", "config_drive", "availability_zone", "scheduler_hints", "root_volume", "data_volumes"),
    *("networks", "ports", "security_groups", "trunk", "pod_cidrs", "access_subnet", "floating_ip"),
    *("floating_network", "provider_id_style", "ignore_drift"),
)
DRIFT_OPTIONS = (
    *("image", "flavor", "user_data", "key_name", "ssh_public_key", "availability_zone", "root_volume"),
    *("networks", "ports", "server_group", "config_drive", "scheduler_hints", "trunk"),
)
ROOT = "root"
MOST_TAGS = 50  # Nova's and Neutron's limit
MOST_USER_DATA = 65535 // 4 * 3  # Nova's limit counts the Base64 form
_MOST_DATA_VOLUMES = 25  # vdb to vdz
_MOST_METADATA = 60  # as many as one metadata value can record as ours
_VOLUME_OPTIONS = ("size", "type", "availability_zone", "delete_on_termination")


@dataclass(frozen=True)
class VolumeSpec:
    where: str
    name: str
    size: int
    type: str | None = None
    availability_zone: str | None = None
    delete_on_termination: bool | None = None


@dataclass(frozen=True)
class MachineSpec:
    """None means that the option was omitted: inherit, or leave alone."""

    where: str = ""
    image: Ref | None = None
    flavor: Ref | None = None
    server_group: Ref | None = None
    key_name: str | None = None
    ssh_public_key: str | None = None
    user_data: str | None = None
    user_data_placeholders: bool = False
    metadata: Mapping[str, str] | None = None
    tags: tuple[str, ...] | None = None
    config_drive: bool | None = None
    availability_zone: str | None = None
    scheduler_hints: Mapping[str, Any] | None = None
    root_volume: VolumeSpec | None = None
    data_volumes: tuple[VolumeSpec, ...] | None = None
    networks: tuple[NetworkSpec, ...] | None = None
    ports: tuple[PortSpec, ...] | None = None
    security_groups: tuple[Ref, ...] | None = None
    trunk: bool | None = None
    pod_cidrs: tuple[str, ...] | None = None
    access_subnet: Ref | None = None
    floating_ip: bool | str | None = None
    floating_network: Ref | None = None
    provider_id_style: str | None = None
    ignore_drift: tuple[str, ...] = ()

    def at(self, key: str) -> str:
        return f"{self.where}.{key}" if self.where else key

    def literal_addresses(self) -> list[str]:
        """The options whose value only one machine can hold."""
        found = [f"{entry.where}.fixed_ip" for entry in self.networks or () if entry.fixed_ip]
        for port in self.ports or ():
            found += [f"{port.where}.fixed_ips" for fixed in port.fixed_ips if fixed.ip_address]
            found += [f"{port.where}.mac_address"] if port.mac_address else []
        return found + ([self.at("floating_ip")] if isinstance(self.floating_ip, str) else [])


def read_machine(fields: Fields) -> MachineSpec:
    fields.exclusive("key_name", "ssh_public_key")
    spec = MachineSpec(
        where=fields.where,
        image=read_ref(fields, "image", IMAGE_FILTERS),
        flavor=read_ref(fields, "flavor"),
        server_group=read_ref(fields, "server_group"),
        key_name=fields.text("key_name"),
        ssh_public_key=fields.value("ssh_public_key", _to_public_key),
        user_data=fields.value("user_data", _to_user_data),
        user_data_placeholders=bool(fields.flag("user_data_placeholders")),
        metadata=_read_metadata(fields),
        tags=fields.values("tags", to_tag),
        config_drive=fields.flag("config_drive"),
        availability_zone=fields.text("availability_zone"),
        scheduler_hints=fields.section("scheduler_hints", None).raw if fields.given("scheduler_hints") else None,
        root_volume=_read_root_volume(fields.section("root_volume", _VOLUME_OPTIONS)),
        data_volumes=_read_data_volumes(fields),
        networks=read_networks(fields),
        ports=read_ports(fields),
        security_groups=read_refs(fields, "security_groups"),
        trunk=fields.flag("trunk"),
        pod_cidrs=fields.values("pod_cidrs", to_cidr),
        access_subnet=read_ref(fields, "access_subnet", SUBNET_FILTERS),
        floating_ip=fields.value("floating_ip", to_flag_or_address),
        floating_network=read_ref(fields, "floating_network"),
        provider_id_style=fields.choice("provider_id_style", ("capo", "gardener")),
        ignore_drift=fields.values("ignore_drift", lambda value: to_choice(value, DRIFT_OPTIONS)) or (),
    )
    if "group" in (spec.scheduler_hints or {}):
        fields.refuse("scheduler_hints.group", "name the group with server_group, or give a pool a policy")
    return spec


def _to_user_data(value: Any) -> str:
    # No message here may quote the value: it is a secret.
    if not isinstance(value, str):
        raise ValueError(f"must be plain text, not a {type(value).__name__}")
    if re.search("[\x00\ud800-\udfff]", value):
        raise ValueError("must be plain text, not binary data")
    size = len(value.encode())
    if size > MOST_USER_DATA:
        raise ValueError(f"has {size} bytes; Nova takes {MOST_USER_DATA} at most (65535 in Base64)")
    return value


def _to_public_key(value: Any) -> str:
    # No message here may quote the value: it may be a private key, given by mistake.
    words = value.split() if isinstance(value, str) and len(value.strip().splitlines()) == 1 else []
    try:
        blob = base64.b64decode(words[1], validate=True)
    except (IndexError, binascii.Error, ValueError):
        blob = b""
    if not blob or not blob[4:].startswith(words[0].encode()):
        raise ValueError("must be one OpenSSH public key, such as the line in ~/.ssh/id_ed25519.pub")
    return " ".join(words)


def _read_metadata(parent: Fields) -> dict[str, str] | None:
    if not parent.given("metadata"):
        return None
    fields = parent.section("metadata", None)
    raw = parent.raw["metadata"] if isinstance(parent.raw["metadata"], Mapping) else {}
    metadata = {}
    for key in raw:
        if not re.fullmatch(r"[a-zA-Z0-9_:. -]{1,255}", str(key)) or not str(key).strip(". "):
            fields.refuse(str(key), "a key holds 1 to 255 letters, digits, spaces and '-_:.'")
        elif str(key).lower().startswith("capo:"):
            fields.refuse(str(key), "keys that start with 'capo:' are kept for the collection's marks")
        else:
            metadata[str(key)] = fields.value(key, to_text) or ""
    if len(metadata) > _MOST_METADATA:
        parent.refuse("metadata", f"has {len(metadata)} keys; the most is {_MOST_METADATA}")
    return metadata


def _read_volume(fields: Fields, name: str | None) -> VolumeSpec | None:
    fields.require("size")
    size = fields.integer("size", 0, 2**31 - 1)
    rest = fields.text("type"), fields.text("availability_zone"), fields.flag("delete_on_termination")
    return VolumeSpec(fields.where, name, size, *rest) if name and size else None


def _read_root_volume(fields: Fields) -> VolumeSpec | None:
    return _read_volume(fields, ROOT) if fields.raw else None


def _read_data_volume(fields: Fields) -> VolumeSpec | None:
    fields.require("name")
    name = fields.value("name", to_label)
    if name == ROOT:
        fields.refuse("name", "'root' is the root volume's name; choose another")
        name = None
    return _read_volume(fields, name)


def _read_data_volumes(fields: Fields) -> tuple[VolumeSpec, ...] | None:
    volumes = fields.each("data_volumes", ("name", *_VOLUME_OPTIONS), _read_data_volume)
    names = [volume.name for volume in volumes or ()]
    for name in {name for name in names if names.count(name) > 1}:
        fields.refuse("data_volumes", f"two volumes have the name {name!r}; each needs its own")
    if len(names) > _MOST_DATA_VOLUMES:
        fields.refuse("data_volumes", f"has {len(names)} volumes; the most is {_MOST_DATA_VOLUMES}")
    return volumes
