# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""How SSH reaches a cluster's machines. Values come from the cloud, so only harmless ones are passed on."""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Iterable
from dataclasses import dataclass

from .._model.host_keys import KEY
from .._model.snapshot import Record
from .._spec.pool import BASTION

_WORD = re.compile(r"[A-Za-z0-9_][A-Za-z0-9._-]*")
_TAKEN = ("localhost", "all", "ungrouped", BASTION)  # Ansible or Kubespray gives these host names a meaning


def is_plain(value: object) -> bool:
    """Whether ssh, a shell, Jinja and a host pattern all take it as one word with no special meaning."""
    return isinstance(value, str) and bool(_WORD.fullmatch(value))


def _is_address(value: object) -> bool:
    try:
        return "%" not in str(ipaddress.ip_address(str(value)))  # any text may follow the % of an IPv6 scope
    except ValueError:
        return False


@dataclass(frozen=True)
class Route:
    """The way to one machine. Every text but those in `machine` is safe to write anywhere."""

    machine: Record
    name: str
    address: str
    user: str | None
    jump: Route | None

    @property
    def server_id(self) -> str:
        return self.machine["id"]

    @property
    def starts_in_public(self) -> bool:
        """Whether its first hop is a floating IP."""
        return bool((self.jump or self).machine["floating_ip"])

    @property
    def host_key(self) -> str | None:
        """As the cloud holds it."""
        key = self.machine.get("host_key")
        return key if key and KEY.fullmatch(key) else None

    @property
    def key_options(self) -> dict[str, str]:
        """A replaced machine keeps its address but not its host key, so keys are filed under the server's id."""
        if not self.host_key:
            return {"HostKeyAlias": self.server_id, "StrictHostKeyChecking": "accept-new"}
        return {
            "HostKeyAlias": self.server_id,
            "StrictHostKeyChecking": "yes",
            "IgnoreUnknown": "KnownHostsCommand,UseKeychain",  # before OpenSSH 8.5; and it hides the user's own list
            "KnownHostsCommand": f"/bin/echo {self.server_id} {self.host_key}",
        }


def routes(machines: Iterable[Record], user: str | None = None, taken: Iterable[str] = ()) -> list[Route]:
    """The bastion comes first. A machine with no server or no address is left out; one with an odd name goes by id."""
    found: list[Route] = []
    jump: Route | None = None
    names = {*_TAKEN, *taken}
    for machine in sorted(machines, key=lambda each: each["role"] != BASTION):
        # With a bastion, the security groups let SSH in from nowhere else.
        address = machine["private_ip"] if jump else machine["floating_ip"] or machine["private_ip"]
        if not is_plain(machine["id"]) or not _is_address(address):
            continue
        name = machine["name"] if is_plain(machine["name"]) and machine["name"] not in names else machine["id"]
        names.add(name)
        login = next(filter(is_plain, (machine.get("ssh_user"), user, jump.user if jump else None)), None)
        found.append(Route(machine, name, address, login, jump))
        if machine["role"] == BASTION and not jump:
            jump = found[-1]
    return found


def ssh_config(machines: Iterable[Record]) -> str:
    return "\n".join(map(host_block, routes(machines)))


def host_block(route: Route, **more: str | None) -> str:
    jump = route.jump.name if route.jump else None
    settings = {"HostName": route.address, "User": route.user, **route.key_options, "ProxyJump": jump, **more}
    return f"Host {route.name}\n" + "".join(f"  {key} {value}\n" for key, value in settings.items() if value)
