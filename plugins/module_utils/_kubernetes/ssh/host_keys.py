# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Host keys, as cloud-init prints them on a server's console."""

from __future__ import annotations

import re

_BLOCK = re.compile(r"-----BEGIN SSH HOST KEY KEYS-----(.*?)-----END SSH HOST KEY KEYS-----", re.DOTALL)
_KEY = re.compile(r"\b((?:ssh-ed25519|ssh-rsa|ecdsa-sha2-nistp\d+) AAAA[A-Za-z0-9+/]+={0,2})(?=\s)")
_CLOUD_INIT = re.compile(r"Cloud-init v\. \S+ (running|finished)")
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_LAST_LINES = 12


def keys_in(console: str) -> list[str]:
    """Those of the last boot that printed any. A line may start with a time stamp."""
    return _KEY.findall("".join(_BLOCK.findall(console)[-1:]))


def keys_are_to_come(console: str) -> bool:
    """cloud-init prints them near its end, when sshd has long been answering."""
    return not keys_in(console) and _CLOUD_INIT.findall(console)[-1:] == ["running"]


def end_of(console: str) -> str:
    lines = [line.rstrip() for line in _COLOUR.sub("", console).splitlines() if line.strip()]
    return "\n".join(["Its console log ends:", *lines[-_LAST_LINES:]]) if lines else "Its console log is empty."
