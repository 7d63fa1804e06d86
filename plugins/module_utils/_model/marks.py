# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The mark that makes a resource ours. This is a stored format: see docs/stored-format.md."""

from __future__ import annotations

import base64
import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import lru_cache
from typing import Any
from urllib.parse import unquote

from .kinds import KINDS
from .snapshot import Record

FORMAT = 1
MARK_KEY = "capo:mark"
OWNER_KEY = "capo:owner"
LEASE = "lease"  # the part of the security group that stands for a lease
ANCHOR = "group:control_plane"  # that of the one whose mark holds the cluster's settings
LONGEST_TEXT = 255
_MARK = re.compile(r"\[capo/([0-9]{1,4})((?: [a-z]+=[^ \[\]]*)+)\]")


class Note(StrEnum):
    """What a mark records beside identity. The values are short because a description is."""

    ROLE = "o"
    ZONE = "z"
    POSITION = "n"
    REPLACES = "x"  # the start of the id of the server that is being replaced
    SURGE = "s"
    GATES = "gate"  # those that a server has yet to pass
    SAFEGUARDS = "safe"  # those that a server was built with
    TRUNKED = "tr"
    OWN_ADDRESS = "f"  # the user's floating IP that we attached
    ID_STYLE = "y"
    SSH_USER = "u"
    KEEP = "keep"
    BOOTED = "booted"
    DROPPED = "dropped"
    LIFE = "life"
    BUILT_FROM = "from"
    RULE_SOURCE = "for"
    RULE_DIGEST = "d"
    RULE_LIMITS = "only"  # the keys without which the user's entry would make more rules
    NETWORK = "net"
    SUBNETS = "sub"
    ROUTER = "rt"
    EXTERNAL = "ext"
    API_MODE = "api"
    API_PORTS = "ap"
    API_FIXED_IP = "af"
    API_FLOATING = "ao"
    API_RESTRICTED = "ar"
    HAS_BALANCERS = "lbs"  # in front of pools; without it, Octavia need not be asked
    POOLS = "pools"
    TARGET_PORT = "to"
    POD_NETWORK = "cni"
    POD_CIDR = "pod"
    SERVICE_CIDR = "svc"
    INITIALISED = "init"
    UNMANAGED = "um"
    PROTECTED = "lock"
    ADOPTED = "ad"
    ADOPTING = "half"  # an adoption, or its undoing, is unfinished
    SERVER_GROUPS = "sg"
    ENDPOINT = "ep"
    NOVAS = "nv"  # Nova made the port, and deletes it with its server
    DESTROYING = "end"  # a destroy has begun
    TRIES = "try"  # the last things that `maintain` did to a machine
    IN_CARE = "care"  # since when it has had the machine in its care
    HOLDER = "by"
    LEASE_SECONDS = "ttl"
    BEAT = "beat"


@dataclass(frozen=True)
class Slot:
    """A machine's identity, which outlasts its servers. With no name, the cluster itself."""

    cluster: str
    name: str = ""
    pool: str = ""
    index: int | None = None

    @classmethod
    def in_pool(cls, cluster: str, pool: str, index: int | None = None) -> Slot:
        return cls(cluster, f"{cluster}-{pool}" + ("" if index is None else f"-{index}"), pool, index)

    @property
    def owner(self) -> str:
        """What a lease and a key pair belong to. No cluster's name starts with a slash."""
        return self.cluster or f"/{self.name}"

    @property
    def order(self) -> tuple[str, int, str]:
        return self.pool, self.index or 0, self.name


@dataclass(frozen=True)
class Mark:
    slot: Slot
    part: str
    run: str = ""
    notes: Mapping[str, str] = field(default_factory=dict)
    format: int = FORMAT

    def __str__(self) -> str:
        slot = self.slot
        index = "" if slot.index is None else str(slot.index)
        pairs = {"c": slot.cluster, "p": slot.pool, "i": index, "m": "" if slot.pool else slot.name}
        pairs |= {"k": self.part, "r": self.run, **dict(sorted(self.notes.items()))}
        return f"[capo/{self.format}" + "".join(f" {key}={_quote(text)}" for key, text in pairs.items() if text) + "]"

    def note(self, key: str) -> str:
        return self.notes.get(key, "")

    def noting(self, notes: Mapping[str, str | None]) -> Mark:
        """A copy with these notes set. An empty one is removed; None leaves one as it is."""
        merged = {**self.notes, **{str(key): text for key, text in notes.items() if text is not None}}
        return replace(self, notes={key: text for key, text in merged.items() if text})

    def beside(self, text: str) -> str:
        """A description: the user's text, then the mark."""
        return f"{text} {self}" if text else str(self)


def _quote(text: str) -> str:
    return re.sub(r"[% \[\]]", lambda found: f"%{ord(found[0]):02X}", text)


@lru_cache(maxsize=16384)  # a run plans several times over the same records
def parse_mark(text: str) -> Mark | None:
    found = _MARK.findall(text)
    if not found:
        return None
    version, body = found[-1]  # ours comes last, whatever the user's text holds
    pairs = {key: unquote(value) for key, value in (pair.split("=", 1) for pair in body[1:].split(" "))}
    cluster, pool, index, name, part, run = (pairs.pop(key, "") for key in "cpimkr")
    if not part or not (cluster or name) or not re.fullmatch("[0-9]{0,9}", index):
        return None
    slot = Slot.in_pool(cluster, pool, int(index) if index else None) if pool else Slot(cluster, name)
    return Mark(slot, part, run, pairs, int(version))


def mark_of(kind: str, record: Record) -> Mark | None:
    return parse_mark(mark_text(kind, record))


def mark_text(kind: str, record: Record) -> str:
    if KINDS[kind].mark == "metadata":
        return str((record.get("metadata") or {}).get(MARK_KEY, ""))
    return record.get("description") or ""


def text_beside_mark(description: str) -> str:
    last = [*_MARK.finditer(description)][-1]
    return (description[: last.start()].strip() + " " + description[last.end() :].strip()).strip()


def text_before_mark(description: str) -> str:
    """Exactly what `Mark.beside` was given."""
    last = [*_MARK.finditer(description)][-1]
    return description[: last.start()].removesuffix(" ") + description[last.end() :]


def flag(value: object) -> str:
    """As a note holds it. An empty note is left out of the mark."""
    return "1" if value else ""


def digest(value: Any, length: int = 8) -> str:
    """A short, stable digest of plain data, safe in names, marks and URLs."""
    text = json.dumps(value, sort_keys=True, separators=(",", ":"), default=str)
    return base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).decode()[:length]
