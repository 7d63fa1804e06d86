# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Tells our entries in a shared list from other people's.

For each option that feeds a list (tags, groups, pairs, metadata keys), the mark holds a short digest
of every entry that we set. An entry goes only if it is recorded there and no longer wanted.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from ..._model.marks import digest

# By the key under which they are recorded. None: the option was omitted, so its entries stay.
# pylint: disable-next=unsupported-binary-operation
Sources = Mapping[str, Sequence[str] | None]

OWN_TAGS, MACHINE_TAGS, CLUSTER_TAGS = "t", "tm", "tc"
GROUPS, OWN_PAIRS, POD_PAIRS, METADATA = "g", "a", "pp", "md"
_LENGTH = 4


@dataclass(frozen=True)
class Change:
    add: list[str]
    remove: list[str]
    notes: dict[str, str]


def settle(current: Collection[str], sources: Sources, notes: Mapping[str, str]) -> Change:
    recorded = {key: notes.get(key, "") for key in sources}
    new = {key: recorded[key] if items is None else _record(items) for key, items in sources.items()}
    dropped = _digests("".join(recorded.values())) - _digests("".join(new.values()))
    desired = dict.fromkeys(item for items in sources.values() for item in items or ())
    return Change(
        add=[item for item in desired if item not in current],
        remove=[item for item in current if digest(item, _LENGTH) in dropped],
        notes=new,
    )


def recorded_in(note: str, current: Collection[str]) -> tuple[str, ...]:
    digests = _digests(note)
    return tuple(item for item in current if digest(item, _LENGTH) in digests)


def _record(items: Sequence[str]) -> str:
    return "".join(sorted({digest(item, _LENGTH) for item in items}))


def _digests(note: str) -> set[str]:
    return {note[start : start + _LENGTH] for start in range(0, len(note), _LENGTH)}
