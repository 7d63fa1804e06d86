# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The two forms of a claim to a cluster's lease. Both are a stored format: see docs/stored-format.md.

It is a security group, the one thing that every member can make, even in an empty project. Where the quota has no room
for that, it is a tag on the cluster's anchor. One list of the project's groups shows both.
"""

from __future__ import annotations

import re
import secrets
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

from .._model.marks import ANCHOR, LEASE, Mark, Note, Slot, mark_of
from .._model.snapshot import Record

_TAG = re.compile(r"capo-lease:(\w+):(\d+):(\d+)\.\w+:(.*)")
_LONGEST_TAG = 60


@dataclass(frozen=True)
class Claim:
    group: Record  # the claim itself, or the anchor
    run: str
    holder: str
    seconds: int
    renewed: float  # by the cloud's clock
    tags: tuple[str, ...] = ()  # each renewal adds one, and removes the earlier ones

    @property
    def version(self) -> object:
        return self.tags[-1] if self.tags else (self.group["id"], self.group.get("revision_number"))

    @property
    def since(self) -> str:
        """To follow the holder's name."""
        return "" if self.tags else f" since {self.group.get('created_at')}"


def claims_on(slot: Slot, groups: Iterable[Record], usual_seconds: int) -> Iterator[Claim]:
    for group, mark in _marked(slot, groups):
        if mark.part == LEASE:
            seconds = mark.note(Note.LEASE_SECONDS)
            renewed = datetime.fromisoformat(group["updated_at"]).replace(tzinfo=UTC).timestamp()
            yield Claim(
                group, mark.run, mark.note(Note.HOLDER), int(seconds) if seconds.isdigit() else usual_seconds, renewed
            )
        elif mark.part == ANCHOR:
            yield from _in_tags(group)


def anchor_among(slot: Slot, groups: Iterable[Record]) -> Record | None:
    return next((group for group, mark in _marked(slot, groups) if mark.part == ANCHOR), None)


def tag_for(mark: Mark, now: float) -> str:
    """Two processes of a run may renew in the same second, and each must know its own."""
    beat = f"{int(now)}.{secrets.token_hex(2)}"
    return f"capo-lease:{mark.run}:{mark.note(Note.LEASE_SECONDS)}:{beat}:{mark.note(Note.HOLDER)}"[:_LONGEST_TAG]


def _marked(slot: Slot, groups: Iterable[Record]) -> Iterator[tuple[Record, Mark]]:
    for group in groups:
        if (mark := mark_of("security_group", group)) and mark.slot == slot:
            yield group, mark


def _in_tags(anchor: Record) -> Iterator[Claim]:
    by_run: dict[str, list[re.Match[str]]] = {}
    for tag in sorted(anchor.get("tags") or ()):
        if found := _TAG.fullmatch(tag):
            by_run.setdefault(found[1], []).append(found)
    for tags in by_run.values():
        run, seconds, renewed, holder = tags[-1].groups()
        yield Claim(anchor, run, holder, int(seconds), int(renewed), tuple(each[0] for each in tags))
