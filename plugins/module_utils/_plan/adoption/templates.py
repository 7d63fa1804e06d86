# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""A pool's template, from what its servers have in common."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from ..._model.snapshot import Record
from ..._spec.ports import pair_text
from ..._spec.references import Ref
from ..common.context import Context
from ..common.lookup import image_query
from .inventory import FoundMachine, Inventory, reference_to

T = TypeVar("T")


def image_id_of(machine: FoundMachine) -> str | None:
    origin = (machine.root or {}).get("volume_image_metadata") or {}
    return (machine.server.get("image") or {}).get("id") or origin.get("image_id")


class Template:
    """No option of it may make a run change a server that stands."""

    def __init__(self, ctx: Context, found: Inventory, machines: list[FoundMachine], network_id: str) -> None:
        self.ctx, self.found, self.machines, self.network_id = ctx, found, machines, network_id
        self.pool = machines[0].slot.pool

    def options(self) -> Record:
        servers = [each.server for each in self.machines]
        group = self._same("server group", lambda each: each.group and each.group["id"]) and self.machines[0].group
        options = {
            "image": self._image(),
            "flavor": self._flavor(),
            "key_name": self._key(),
            "config_drive": all(each.get("config_drive") for each in servers),
            "server_group": reference_to(self.ctx, "server_group", group) if group else None,
            "metadata": dict(_shared(filter(_is_the_users, each["metadata"].items()) for each in servers)),
            "root_volume": self._same("root volume", lambda each: each.root and _volume(each, each.root)),
            "data_volumes": self._same("data volumes", _data_volumes),
            "floating_ip": self._same("floating IP", lambda each: bool(each.floating_ip)),
            **self._ports(),
        }
        return {key: value for key, value in options.items() if value}

    def _note(self, text: str) -> None:
        self.found.notes.append(f"{self.pool}: {text}")

    def _same(self, what: str, read: Callable[[FoundMachine], T]) -> T | None:
        values = list(map(read, self.machines))
        if all(each == values[0] for each in values):
            return values[0]
        self._note(f"its machines differ in their {what}, so the template says nothing. Add what a new one needs.")
        return None

    def _commonest(self, what: str, read: Callable[[FoundMachine], str | None]) -> str | None:
        value = Counter(map(read, self.machines)).most_common(1)[0][0]
        if others := [each.server["name"] for each in self.machines if read(each) != value]:
            self._note(f"{', '.join(others)} have another {what}, and get the template's once they are replaced.")
        return value

    def _image(self) -> str | None:
        image_id = self._commonest("image", image_id_of)
        image = self.ctx.snapshot.get("image", image_id) if image_id else None
        if not image:
            self._note("FILL IN the image, since Glance no longer shows the one that its servers booted from.")
            return image_id
        namesakes = self.ctx.snapshot.read(image_query(Ref("", image["name"]))) if image["name"] else []
        return image["name"] if [each["id"] for each in namesakes] == [image_id] else image_id

    def _flavor(self) -> str | None:
        name = self._commonest("flavor", lambda each: each.server["flavor"].get("original_name"))
        if name not in self.ctx.snapshot.by("flavor", "name"):
            self._note(f"FILL IN the flavor, since Nova no longer offers {name}.")
        return name

    def _key(self) -> str | None:
        name = self._commonest("key", lambda each: each.server.get("key_name"))
        if not name:
            self._note("FILL IN key_name or ssh_public_key, since its servers have no key pair.")
        elif name not in self.ctx.snapshot.by("keypair", "name"):
            self._note(f"FILL IN key_name or ssh_public_key, since the key pair {name} is not this user's.")
        return name

    def _ports(self) -> Record:
        if not self._same("networks", lambda each: [port["network_id"] for port in each.ports]):
            return {}
        ports = [self._port(column) for column in zip(*(each.ports for each in self.machines), strict=True)]
        if len(ports) > 1 or ports[0].keys() - {"security_groups", "allowed_address_pairs", "trunk"}:
            return {"ports": ports}
        pairs = [each["ip_address"] for each in ports[0].pop("allowed_address_pairs", ())]
        return ports[0] | {"pod_cidrs": pairs}

    def _port(self, ports: tuple[Record, ...]) -> Record:
        """`ports` are at the same position on each machine."""
        snapshot, first = self.ctx.snapshot, ports[0]
        groups = _shared(each.get("security_groups") or () for each in ports)
        pairs = _shared(map(_own_pairs, ports))
        if any(
            len(each.get("security_groups") or ()) > len(groups) or len(_own_pairs(each)) > len(pairs) for each in ports
        ):
            self._note("the template has only the security groups and address pairs that all its machines share.")
        network = snapshot.by("network", "id").get(first["network_id"], [{"id": first["network_id"]}])[0]
        known = snapshot.by("security_group", "id")
        options: dict[str, Any] = {
            "network": network["id"] != self.network_id and reference_to(self.ctx, "network", network),
            "security_groups": [
                reference_to(self.ctx, "security_group", known.get(id_, [{"id": id_}])[0]) for id_ in groups
            ],
            "allowed_address_pairs": [{"ip_address": each} for each in pairs],
            "trunk": all(each.get("trunk_details") for each in ports),
        }
        vnic_types = {each.get("binding:vnic_type", "normal") for each in ports}
        options["vnic_type"] = len(vnic_types) == 1 and vnic_types != {"normal"} and first["binding:vnic_type"]
        options = {key: value for key, value in options.items() if value}
        unguarded = all(each.get("port_security_enabled") is False for each in ports)
        return options | ({"port_security": False} if unguarded and network.get("port_security_enabled") else {})


def _shared(lists: Iterable[Iterable[Any]]) -> list[Any]:
    return sorted(set.intersection(*map(set, lists)))


def _is_the_users(item: tuple[str, str]) -> bool:
    """The definition would trim a value, and so change it."""
    return not item[0].lower().startswith("capo:") and item[1] == item[1].strip() and item[1].isprintable()


def _own_pairs(port: Record) -> list[str]:
    pairs = port.get("allowed_address_pairs") or ()
    return [pair_text(each["ip_address"]) for each in pairs if each["mac_address"] == port["mac_address"]]


def _volume(machine: FoundMachine, volume: Record) -> Record:
    goes = volume["id"] in machine.deleted_with_it
    options = {"size": volume["size"], "type": volume["volume_type"], "delete_on_termination": goes}
    tag = machine.tags.get(volume["id"])
    return options | ({"tag": tag} if tag and volume is not machine.root else {})


def _data_volumes(machine: FoundMachine) -> list[Record]:
    in_order = sorted(machine.volumes.items(), key=lambda each: each[1]["attachments"][0]["device"])
    return [{"name": name, **_volume(machine, volume)} for name, volume in in_order]
