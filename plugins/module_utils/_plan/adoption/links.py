# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Follows the links from a server to its ports, addresses, volumes and group."""

from __future__ import annotations

import re

from ..._model.marks import mark_of
from ..._model.snapshot import Query, Record
from ..._spec.volumes import ROOT
from ..common.context import Context
from ..machine.removal import is_root_device
from ..machine.volumes import ATTACHED
from .inventory import FoundMachine, Inventory

_OF_A_CLAIM = ("cinder.csi.openstack.org/", "csi.storage.k8s.io/", "kubernetes.io/created-for/")


def main_network(ctx: Context, machines: list[FoundMachine]) -> str:
    """The one that most nodes are on. Of equals, that of the oldest port."""
    ports = [port for each in machines for port in ctx.snapshot.by("port", "device_id").get(each.server["id"], ())]
    networks = [port["network_id"] for port in sorted(ports, key=_age) if port["fixed_ips"]]
    return max(networks, key=networks.count, default="")


def _age(port: Record) -> tuple[str, str, str]:
    return port.get("created_at", ""), port["name"], port["id"]


def follow_links(ctx: Context, machine: FoundMachine, network_id: str, found: Inventory) -> None:
    server = machine.server
    ports = ctx.snapshot.by("port", "device_id").get(server["id"], [])
    machine.ports = sorted(ports, key=lambda port: (port["network_id"] != network_id, _age(port)))
    if not ports:
        ctx.plan.refuse("", f"The server {server['name']} has no port in this project.")
    for port in machine.ports:
        for address in ctx.snapshot.by("floating_ip", "port_id").get(port["id"], ()):
            if port is machine.ports[0] and not machine.floating_ip:
                machine.floating_ip = address
            else:
                found.leave("floating_ip", address, f"it is a further address of {server['name']}")
    machine.group = next((each for each in ctx.snapshot.all("server_group") if server["id"] in each["members"]), None)
    if server.get(ATTACHED):
        machine.tags = {each["id"]: each["tag"] for each in ctx.snapshot.read(Query("device_tag", id=server["id"]))}
    for attachment in server.get(ATTACHED) or ():
        if attachment.get("delete_on_termination"):
            machine.deleted_with_it.add(attachment["id"])
        for volume in ctx.snapshot.by("volume", "id").get(attachment["id"], ()):
            _sort_volume(machine, volume, found)


def _sort_volume(machine: FoundMachine, volume: Record, found: Inventory) -> None:
    server, name = machine.server, volume["name"] or ""
    if any(key.startswith(_OF_A_CLAIM) for key in volume["metadata"]) or re.match("(kubernetes-dynamic-)?pvc-", name):
        found.leave("volume", volume, "Kubernetes attached it for a claim")
    elif {each["server_id"] for each in volume["attachments"]} != {server["id"]}:
        found.leave("volume", volume, "other servers use it too")
    elif is_root_device(volume, server):
        machine.root = volume
    elif name.startswith(f"{server['name']}-") or volume["id"] in machine.deleted_with_it:
        machine.volumes[_label(machine, volume)] = volume
    else:
        found.leave("volume", volume, f"nothing shows that it belongs to {server['name']}, so a new server lacks it")


def _label(machine: FoundMachine, volume: Record) -> str:
    if mark := mark_of("volume", volume):
        return mark.part.partition(":")[2]
    name = (volume["name"] or "").removeprefix(f"{machine.server['name']}-")
    is_usable = re.fullmatch("[A-Za-z0-9][A-Za-z0-9._-]{0,40}", name) and name not in (ROOT, *machine.volumes)
    return name if is_usable else volume["attachments"][0]["device"].rpartition("/")[2]
