# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Which settings of a machine differ from those that it was last given. A stored format: see docs/stored-format.md."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache
from typing import Any

from .marks import digest

OWN_FILES, OWN_FILES_VERSION = "own_files", 1  # the collection's own, such as the service that keeps the routes
# By what a change takes.
LIVE = (OWN_FILES, "files", "block_metadata")
RESTARTING = ("proxy", "trusted_cas", "registries")  # containerd
DRAINING = ("containerd", "kubelet")
ALL = (*LIVE, *RESTARTING, *DRAINING)

CHANGING = "?"  # starts the note of a setting that a run began to change
AUTHORIZED_KEYS = "capo:authorized_keys"  # in a server's metadata, since the bastion is no node
_WITH_SECRETS = ("files", "proxy", "registries")


def note_of(key: str, value: Any, cluster: str) -> str | None:
    """None for a setting that is empty."""
    if not value:
        return None
    return _slow_digest(json.dumps(value, sort_keys=True), cluster) if key in _WITH_SECRETS else digest(value)


@lru_cache(maxsize=1024)
def _slow_digest(text: str, salt: str) -> str:
    """Whoever can list the nodes must not be able to try passwords against it quickly."""
    return hashlib.pbkdf2_hmac("sha256", text.encode(), salt.encode(), 200_000).hex()[:8]


def differing(
    wanted: Mapping[str, Any], notes: Mapping[str, str], cluster: str, among: Collection[str]
) -> dict[str, Any]:
    """An omitted key keeps what stands. But a first try that failed, and has left the definition, is undone."""
    tried = {key: None for key, note in notes.items() if note == CHANGING}
    candidates = ((key, value) for key, value in (tried | dict(wanted)).items() if key in among)
    return {key: value for key, value in candidates if note_of(key, value, cluster) != notes.get(key)}


def while_changing(notes: Mapping[str, str], keys: Iterable[str]) -> dict[str, str | None]:
    return {key: CHANGING + notes.get(key, "").removeprefix(CHANGING) for key in keys}


def note_of_keys(keys: Iterable[str]) -> str:
    """Their comments and their order make no difference. It is empty for none."""
    blobs = sorted({each.split()[1] for each in keys})
    return digest(blobs) if blobs else ""
