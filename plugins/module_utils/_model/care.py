# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What `maintain` remembers between passes. These are stored formats: see docs/stored-format.md."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from datetime import UTC, datetime, timedelta
from enum import StrEnum

from .marks import Note
from .resources import CurrentMachine

MOST_TRIES = 3
_HOUR, _DAY = timedelta(hours=1), timedelta(days=1)
_FIRST_REST, _LONGEST_REST = timedelta(minutes=5), timedelta(hours=3)


class Remedy(StrEnum):
    REBOOT = "r"  # or start, if it is off
    REPLACE = "n"
    RESUME = "j"  # join it, or put it back in service
    REMOVE = "x"


def _time_in(text: str) -> datetime:
    return datetime.fromtimestamp(int(text, 16), UTC)


def _stamp(time: datetime) -> str:
    return f"{int(time.timestamp()):08x}"


@dataclass(frozen=True)
class Care:
    """Of one machine. It is kept on its first port, which outlives its servers."""

    tries: tuple[tuple[Remedy, datetime], ...] = ()  # the oldest first
    since: datetime | None = None  # None once it has been seen to work again

    @classmethod
    def of(cls, machine: CurrentMachine) -> Care:
        tries = re.findall(f"([{''.join(Remedy)}])([0-9a-f]{{8}})", machine.note(Note.TRIES))
        since = re.fullmatch("[0-9a-f]{8}", machine.note(Note.IN_CARE))
        return cls(tuple((Remedy(kind), _time_in(text)) for kind, text in tries), since and _time_in(since[0]))

    @property
    def notes(self) -> dict[str, str]:
        tries = "".join(f"{remedy}{_stamp(time)}" for remedy, time in self.tries)
        return {Note.TRIES.value: tries, Note.IN_CARE.value: _stamp(self.since) if self.since else ""}

    @property
    def in_hand(self) -> Remedy | None:
        """The last try, unless the machine has worked since."""
        return self.tries[-1][0] if self.since and self.tries and self.tries[-1][1] >= self.since else None

    def counted(self, now: datetime) -> list[Remedy]:
        """The tries of the last hour, and for a day those that have not helped."""
        start = max(min(self.since or now, now - _HOUR), now - _DAY)
        return [remedy for remedy, time in self.tries if time >= start]

    def trying(self, remedy: Remedy, now: datetime) -> Care:
        return Care((*self.tries, (remedy, now))[-MOST_TRIES:], self.since or now)

    def ended(self) -> Care:
        return replace(self, since=None)


@dataclass(frozen=True)
class PoolRecord:
    """Of one pool that scales by itself. It is kept in a ConfigMap, and its times are seconds since 1970."""

    template: str = ""  # a digest; all else is void once that differs
    grown: float = 0
    rests_until: float = 0
    failures: int = 0  # how often in a row new nodes have not come to work
    misses: int = 0  # or have not helped
    allocatable: Mapping[str, float] = field(default_factory=dict)  # as its nodes last showed, for growing from zero
    labels: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def parse(cls, text: str | None, template: str) -> PoolRecord:
        held = json.loads(text or "{}")
        if held.get("template") != template:
            return cls(template)
        return cls(**{each.name: held[each.name] for each in fields(cls) if each.name in held})

    def __str__(self) -> str:
        return json.dumps(asdict(self), sort_keys=True)

    def resting(self, setbacks: int, now: datetime) -> PoolRecord:
        rest = min(_FIRST_REST * 2 ** min(setbacks - 1, 10), _LONGEST_REST)
        return replace(self, rests_until=(now + rest).timestamp())


@dataclass(frozen=True)
class Notes:
    """What one call writes down. An empty text removes a note."""

    ports: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # by machine
    idle_since: Mapping[str, str] = field(default_factory=dict)  # by machine
    pools: Mapping[str, str] = field(default_factory=dict)
