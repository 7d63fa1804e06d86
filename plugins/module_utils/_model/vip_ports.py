# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The port that Octavia makes for a load balancer. It carries no mark, but its name holds the balancer's id."""

from __future__ import annotations

import re

from .snapshot import Record

_NAME = re.compile(r"(?:octavia-lb|ovn-lb-vip)-([0-9a-f-]{36})")


def balancer_of(port: Record) -> str | None:
    found = _NAME.fullmatch(port.get("name") or "")
    return found[1] if found else None
