# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""A server's SSH host key, in its metadata. This is a stored format: see docs/stored-format.md."""

from __future__ import annotations

import re

from .marks import LONGEST_TEXT
from .snapshot import Record

HOST_KEY = "capo:host_key"
KEY = re.compile(r"\b(?:ssh-ed25519|ssh-rsa|ecdsa-sha2-nistp\d+) AAAA[A-Za-z0-9+/]+={0,2}")
WITHOUT_A_KEY = (
    "Run the playbook cluster once where ~/.ssh/known_hosts has the key under the server's id, as on a controller that "
    "has worked on the cluster. Or set capo_cluster_trust_first_host_key=true, on a network that you trust."
)


def stored_key(server: Record) -> str | None:
    metadata = server.get("metadata") or {}
    key = "".join(metadata[name] for name in sorted(metadata) if name.startswith(HOST_KEY))
    return key if HOST_KEY in metadata and KEY.fullmatch(key) else None


def key_metadata(key: str) -> dict[str, str]:
    """An RSA key is longer than one value."""
    pieces = (key[start : start + LONGEST_TEXT] for start in range(0, len(key), LONGEST_TEXT))
    return {HOST_KEY + (f":{number}" if number else ""): piece for number, piece in enumerate(pieces)}
