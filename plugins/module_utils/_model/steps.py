# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The steps of a plan, as plain data."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, fields, is_dataclass, replace
from typing import Any

from .marks import Slot
from .resources import Resource
from .snapshot import Query, Record

# No option may hold a NUL, so nothing that the user wrote can pass for a placeholder.
_LATER = re.compile("\x00([0-9]+):([a-z0-9_.]+)\x00")


def later(step: int, path: str = "id") -> str:
    """Stands for a field of what a step will make. A step that uses it waits for that one."""
    return f"\x00{step}:{path}\x00"


def is_later(text: str) -> bool:
    return "\x00" in text


def readable(text: str, name_of: Callable[[int], str] | None = None) -> str:
    """`name_of` a step stands for the id of what that step will make."""

    def text_for(found: re.Match[str]) -> str:
        return name_of(int(found[1])) if name_of and found[2].endswith("id") else "(not known yet)"

    return _LATER.sub(text_for, text)


@dataclass(frozen=True)
class Create:
    body: Record
    beside: Record = field(default_factory=dict)  # sent next to the record, as Nova's hints are
    microversion: str | None = None


@dataclass(frozen=True)
class Send:
    """Any other write. Sent twice, it does no harm; `if_repeated` are the answers that say so."""

    method: str
    path: str
    body: Record | None = None
    microversion: str | None = None
    if_repeated: tuple[int, ...] = ()
    via: str | None = None  # the kind whose service takes the request, if not the step's own


@dataclass(frozen=True)
class Amend:
    """Change lists that others also write to, such as a port's groups, without losing their entries."""

    id: str
    add: Mapping[str, list[Any]]
    remove: Mapping[str, list[Any]]
    values: Record


@dataclass(frozen=True)
class Delete:
    id: str
    if_forbidden: Send | None = None


@dataclass(frozen=True)
class Await:
    """Wait until the resource has one of the `done` statuses; "gone" is the status of one that is no more."""

    id: str
    done: tuple[str, ...]
    failed: tuple[str, ...] = ()
    among: Query | None = None  # a list that answers for many waits at once
    size: int = 0
    host: bool = False  # only until the server has a host; what follows goes on even if it never gets one
    nudge: tuple[str, Send] | None = None  # a request to send once, on seeing this status
    seen: Record | None = None  # what the snapshot showed, so that a known failure needs no waiting
    stuck: tuple[str, ...] = ()  # statuses that mean failure if they last: the cloud has given up, and says no more
    holder: str = ""  # a multiattach volume counts as available once this server has let go of it


@dataclass(frozen=True)
class Barrier:
    """Does nothing. Many steps that wait for many others wait for this one instead."""


GONE = "gone"
Operation = Create | Send | Amend | Delete | Await | Barrier  # pylint: disable=unsupported-binary-operation


@dataclass(frozen=True)
class Step:
    key: int
    action: str
    kind: str
    name: str
    reason: str
    operation: Operation
    after: frozenset[int]
    machine: Slot | None
    uses: Mapping[str, int]  # of quotas; negative for what a replacement frees first
    advice: tuple[str, str] | None = None  # what to tell the user if a failure holds this text
    destroys: Resource | None = None  # the server that it deletes, if that has booted
    subjects: tuple[str, ...] = ()  # the machine and the parts that it belongs to, the narrowest first

    @property
    def writes(self) -> bool:
        return not isinstance(self.operation, (Await, Barrier))

    @property
    def is_barrier(self) -> bool:
        return isinstance(self.operation, Barrier)

    @property
    def is_optional(self) -> bool:
        """The cloud's policy may forbid it, and then it is planned again by every run."""
        return isinstance(self.operation, Delete) and self.operation.if_forbidden is not None

    def summary(self) -> dict[str, str]:
        return {"action": self.action, "kind": self.kind, "name": readable(self.name), "reason": readable(self.reason)}


@dataclass(frozen=True)
class Change:
    """One line of a plan that stands for no request of this round: a later round, or a phase, makes it."""

    action: str
    kind: str
    name: str
    reason: str
    subjects: tuple[str, ...] = ()
    destroys_data: bool = False

    def summary(self) -> dict[str, str]:
        return {"action": self.action, "kind": self.kind, "name": self.name, "reason": self.reason}


def steps_named_in(value: Any) -> Iterator[int]:
    if isinstance(value, str):
        if is_later(value):
            yield from (int(step) for step, path in _LATER.findall(value))
    elif isinstance(value, Mapping):
        yield from steps_named_in(list(value.values()))
    elif isinstance(value, (list, tuple)):
        for item in value:
            yield from steps_named_in(item)
    elif is_dataclass(value):
        yield from steps_named_in([getattr(value, each.name) for each in fields(value)])


def filled(value: Any, results: Mapping[int, Record | None]) -> Any:
    """A copy with each placeholder replaced by the real value."""
    if isinstance(value, str):
        return _LATER.sub(lambda found: _field(results[int(found[1])], found[2]), value)
    if isinstance(value, Mapping):
        return {key: filled(item, results) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return type(value)(filled(item, results) for item in value)
    if is_dataclass(value) and not isinstance(value, type):
        return replace(value, **{each.name: filled(getattr(value, each.name), results) for each in fields(value)})
    return value


def _field(record: Any, path: str) -> str:
    for key in path.split("."):
        record = (record or {}).get(key)
    return str(record or "")
