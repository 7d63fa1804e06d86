# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""An SSH config for a cluster. Values come from the cloud, so only harmless ones are written."""

from __future__ import annotations

import re
from collections.abc import Iterable

from .._model.world import Record

_PLAIN = re.compile(r"[A-Za-z0-9_:][A-Za-z0-9._:-]*")


def is_plain(value: object) -> bool:
    """Whether ssh and a shell both take it as one word with no special meaning."""
    return isinstance(value, str) and bool(_PLAIN.fullmatch(value))


def ssh_config(machines: Iterable[Record]) -> str:
    """A replaced machine keeps its address but not its host key, so keys are filed under the server's id."""
    known = [each for each in machines if is_plain(each["id"]) and is_plain(each["floating_ip"] or each["private_ip"])]
    bastion = next((each for each in known if each["role"] == "bastion"), None)
    blocks = []
    for machine in known:
        jumps = bastion and machine is not bastion
        user = machine.get("ssh_user") or (bastion or {}).get("ssh_user")
        settings = {
            "HostName": machine["private_ip"] if jumps else machine["floating_ip"] or machine["private_ip"],
            "User": user,
            "HostKeyAlias": machine["id"],
            "StrictHostKeyChecking": "accept-new",
            "ProxyJump": _alias(bastion) if bastion and jumps else None,
        }
        lines = [f"  {key} {value}\n" for key, value in settings.items() if is_plain(value)]
        blocks.append(f"Host {_alias(machine)}\n" + "".join(lines))
    return "\n".join(blocks)


def _alias(machine: Record) -> str:
    return str(machine["name"] if is_plain(machine["name"]) else machine["id"])
