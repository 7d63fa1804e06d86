# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Checks scheduler hints as Nova's schema does. In a replacement, Nova would refuse once the old server is gone."""

from __future__ import annotations

import ipaddress
import re
import uuid
from collections.abc import Callable
from typing import Any

from ..._spec.machine import MachineSpec
from ..common.context import Context


def _parses(parser: Callable[[str], object], value: Any) -> bool:
    try:
        return isinstance(value, str) and parser(value) is not None
    except ValueError:
        return False


def _are_ids(value: Any) -> bool:
    return all(_parses(uuid.UUID, each) for each in (value if isinstance(value, list) else [value]))


def _are_texts(value: Any) -> bool:
    return all(isinstance(each, str) for each in (value if isinstance(value, list) else [value]))


_HINTS: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "different_host": ("a server's id, or a list of ids", _are_ids),
    "same_host": ("a server's id, or a list of ids", lambda value: isinstance(value, str) or _are_ids(value)),
    "query": ("text or a mapping", lambda value: isinstance(value, (str, dict))),
    "target_cell": ("a cell's name", lambda value: _parses(re.compile(r"\S(.{0,253}\S)?").fullmatch, value)),
    "different_cell": ("a cell's name, or a list of names", _are_texts),
    "build_near_host_ip": ("an IP address", lambda value: _parses(ipaddress.ip_address, value)),
    "cidr": ("a prefix length, such as /24", lambda value: _parses(re.compile("/[0-9a-f.:]+").fullmatch, value)),
}


def check_hints(ctx: Context, spec: MachineSpec) -> None:
    for key, value in (spec.scheduler_hints or {}).items():
        if key in _HINTS:
            expected, is_valid = _HINTS[key]
            if not is_valid(value):
                ctx.plan.refuse(spec.at(f"scheduler_hints.{key}"), f"{value!r} is not {expected}")
