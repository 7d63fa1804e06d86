# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The machine options, which an instance, a pool's template and a bastion share."""

from __future__ import annotations

import base64
import binascii
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from .fields import Fields, repeated, to_cidr, to_flag_or_address, to_tag, to_text
from .options import FLAG, TEXT, Spec, Type, any_mapping, choice, list_of, mappings, option, or_false, scalar
from .ports import MOST_PORTS, NetworkSpec, PortSpec
from .references import IMAGE_FILTERS, SUBNET_FILTERS, Ref, reference, references
from .user_data import MOST_USER_DATA, to_user_data
from .volumes import MOST_DATA_VOLUMES, ROOT_VOLUME, DataVolumeSpec, VolumeSpec

DRIFT_OPTIONS = (
    *("image", "flavor", "user_data", "key_name", "ssh_public_key", "availability_zone", "root_volume"),
    *("networks", "ports", "server_group", "config_drive", "scheduler_hints", "trunk", "data_volumes"),
)
_MAY_BE_FALSE = ("user_data", "root_volume", "key_name", "ssh_public_key", "server_group", "scheduler_hints")
MOST_TAGS = 50  # Nova's and Neutron's limit
_MOST_METADATA = 60  # as many as one metadata value can record as ours


def to_public_key(value: Any) -> str:
    # No message here may quote the value: it may be a private key, given by mistake.
    words = value.split() if isinstance(value, str) and len(value.strip().splitlines()) == 1 else []
    try:
        blob = base64.b64decode(words[1], validate=True)
    except (IndexError, binascii.Error, ValueError):
        blob = b""
    if not blob or not blob[4:].startswith(words[0].encode()):
        raise ValueError("must be one OpenSSH public key, such as the line in ~/.ssh/id_ed25519.pub")
    return " ".join(words)


def _read_metadata(parent: Fields, name: str) -> dict[str, str]:
    fields = parent.section(name, None)
    raw = parent.raw[name] if isinstance(parent.raw[name], Mapping) else {}
    metadata = {}
    for key in raw:
        if not re.fullmatch(r"[a-zA-Z0-9_:. -]{1,255}", str(key)) or not str(key).strip(". "):
            fields.refuse(str(key), "a key holds 1 to 255 letters, digits, spaces and '-_:.'")
        elif str(key).lower().startswith("capo:"):
            fields.refuse(str(key), "keys that start with 'capo:' are kept for the collection's marks")
        else:
            metadata[str(key)] = fields.value(key, to_text) or ""
    if len(metadata) > _MOST_METADATA:
        parent.refuse(name, f"has {len(metadata)} keys; the most is {_MOST_METADATA}")
    return metadata


@dataclass(frozen=True)
class MachineSpec(Spec):
    """None means that the option was omitted: inherit, or leave alone."""

    where: str = ""
    without: frozenset[str] = frozenset()  # the options that are given as false or empty, and so are not omitted
    image: Ref | None = option(reference(IMAGE_FILTERS), "A reference to the image. Needed to make a server.")
    flavor: Ref | None = option(reference(), "A reference to the flavor. Needed to make a server.")
    server_group: Ref | None = option(or_false(reference()), "A reference to an existing Nova server group to join.")
    key_name: str | None = option(or_false(TEXT), "The name of a key pair of yours. Cannot go with C(ssh_public_key).")
    ssh_public_key: str | None = option(
        or_false(scalar(to_public_key)),
        "One OpenSSH public key. A key pair is kept for it as long as a server uses it.",
        secret=False,
    )
    user_data: str | bytes | None = option(
        or_false(scalar(to_user_data)),
        "Text or binary data, not Base64. It arrives byte for byte, and is never logged or returned.",
        f"Nova takes {MOST_USER_DATA} bytes. Longer text is compressed with gzip, which cloud-init unpacks.",
        secret=True,
    )
    user_data_placeholders: bool = option(
        FLAG, "Fill in C(@name@), C(@index@) and C(@api_address@) in C(user_data).", default=False
    )
    metadata: Mapping[str, str] | None = option(
        Type("dict", _read_metadata),
        f"Up to {_MOST_METADATA} keys for the server's metadata. Values become text. Keys that start with C(capo:) "
        "are refused.",
    )
    tags: tuple[str, ...] | None = option(
        list_of(scalar(to_tag)),
        "Tags for the server, its ports, trunks and floating IP, beside the cluster's. Each has at most 60 "
        "characters, and no slash or comma.",
    )
    config_drive: bool | None = option(FLAG, "Whether the server gets a config drive. By default the cloud decides.")
    availability_zone: str | None = option(
        TEXT, "The name of the Nova zone. By default Nova chooses, and a replaced machine stays in its zone."
    )
    scheduler_hints: Mapping[str, Any] | None = option(
        or_false(any_mapping()), "Hints for Nova's scheduler. For C(group), use C(server_group)."
    )
    root_volume: VolumeSpec | None = option(
        or_false(ROOT_VOLUME), "Boot from a volume named C(<machine>-root), and not from the flavor's disk."
    )
    data_volumes: tuple[VolumeSpec, ...] | None = option(
        mappings(DataVolumeSpec, MOST_DATA_VOLUMES),
        "One entry for each volume, attached in this order. A volume that leaves the list outdates the machine, "
        "and is kept when that is replaced.",
    )
    networks: tuple[NetworkSpec, ...] | None = option(
        mappings(NetworkSpec, MOST_PORTS),
        "The machine gets a port for each network that an entry matches, or for each subnet if the entry names "
        "subnets.",
        "With neither C(networks) nor C(ports), a new machine gets one port on its cluster's network.",
    )
    ports: tuple[PortSpec, ...] | None = option(
        mappings(PortSpec, MOST_PORTS), "One entry for each port. They come after the ports of C(networks)."
    )
    security_groups: tuple[Ref, ...] | None = option(
        references(),
        "References, for every port. The managed group of the machine's role is added. With neither, a port gets the "
        "project's default group.",
    )
    trunk: bool | None = option(
        FLAG,
        "Whether each port is the parent of a trunk. A new machine has none by default. A change needs a new server, "
        "but a trunk that was deleted is put back.",
    )
    pod_cidrs: tuple[str, ...] | None = option(
        list_of(scalar(to_cidr)),
        "CIDRs to allow as address pairs on the ports flagged C(pod_network), or else on the first port.",
    )
    access_subnet: Ref | None = option(
        reference(SUBNET_FILTERS),
        "A reference to the subnet whose address becomes the server's C(accessIPv4) or C(accessIPv6).",
    )
    floating_ip: bool | str | None = option(
        scalar(to_flag_or_address, "raw"),
        "V(true) allocates a floating IP, V(false) removes it, and an IPv4 address attaches one that the project "
        "holds.",
        "By default a new machine has none, unless it is a bastion or C(floating_network) is given.",
    )
    floating_network: Ref | None = option(
        reference(),
        "A reference to the external network to allocate from. By default the one that the port's router reaches.",
    )
    provider_id_style: str | None = option(
        choice("capo", "gardener"),
        "How the returned provider id is spelt. V(capo), as in a new machine, gives C(openstack:///<id>); "
        "V(gardener) gives C(openstack:///<region>/<id>).",
    )
    ignore_drift: tuple[str, ...] = option(
        list_of(choice(*DRIFT_OPTIONS)), "Options whose change never outdates the machine.", default=()
    )

    def checked(self, fields: Fields) -> Self:
        if self.key_name and self.ssh_public_key:
            fields.exclusive("key_name", "ssh_public_key")
        if "group" in (self.scheduler_hints or {}):
            fields.refuse("scheduler_hints.group", "name the group with server_group, or give a pool a policy")
        for name in repeated(volume.name for volume in self.data_volumes or ()):
            fields.refuse("data_volumes", f"two volumes have the name {name!r}; each needs its own")
        for suffix in repeated(port.name_suffix for port in self.ports or () if port.name_suffix):
            fields.refuse("ports", f"two ports have the name_suffix {suffix!r}; each needs its own")
        without = frozenset(key for key in _MAY_BE_FALSE if fields.given(key) and getattr(self, key) is None)
        return replace(self, without=without)

    def at(self, key: str) -> str:
        return f"{self.where}.{key}" if self.where else key

    def literal_addresses(self) -> list[str]:
        """The options whose value only one machine can hold."""
        found = [f"{entry.where}.fixed_ip" for entry in self.networks or () if entry.fixed_ip]
        for port in self.ports or ():
            found += [f"{port.where}.fixed_ips" for fixed in port.fixed_ips if fixed.ip_address]
            found += [f"{port.where}.mac_address"] if port.mac_address else []
        return found + ([self.at("floating_ip")] if isinstance(self.floating_ip, str) else [])
