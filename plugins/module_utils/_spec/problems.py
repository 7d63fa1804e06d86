# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Faults in the input, gathered so that one message can name them all."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable


class Failure(Exception):
    """An outcome that the user reads as a message, with no traceback."""


class Refused(Failure):
    """The run was turned down before it wrote anything."""

    def __init__(self, problems: Iterable[str]) -> None:
        self.problems = list(problems)
        if len(self.problems) == 1:
            super().__init__(self.problems[0])
        else:
            super().__init__(f"{len(self.problems)} problems:" + "".join(f"\n- {line}" for line in self.problems))


class Problems:
    """What is wrong, by the path of the option at fault. Repeats count once."""

    def __init__(self) -> None:
        self._found: dict[tuple[str, str], None] = {}
        self._at_fault: set[str] = set()
        self._above_a_fault: set[str] = set()
        self.typed_as: dict[str, str] = {}  # by its path in a machine, where the user wrote an inherited option

    def add(self, where: str, what: str) -> None:
        self._found[where, what] = None
        self._at_fault.add(where)
        self._above_a_fault.update(_path_to(where))

    def touch(self, where: str) -> bool:
        """Whether this option, or one above or below it, is already at fault."""
        return where in self._above_a_fault or not self._at_fault.isdisjoint(_path_to(where))

    def lines(self, *more: Problems) -> list[str]:
        found = ((self._as_typed(where), what) for each in (self, *more) for where, what in each._found)
        return [f"{where}: {what}" if where else what for where, what in dict.fromkeys(found)]

    def _as_typed(self, where: str) -> str:
        start = next((each for each in reversed(_path_to(where)) if each in self.typed_as), "")
        return self.typed_as.get(start, "") + where.removeprefix(start)

    def raise_any(self) -> None:
        if self._found:
            raise Refused(self.lines())


def _path_to(where: str) -> list[str]:
    """For `a.b[0]`: `a`, `a.b` and `a.b[0]`."""
    return [where[: found.start()] for found in re.finditer(r"(?<=.)([.\[]|$)", where)]


def nearest(word: str, names: Iterable[str], most: int = 5) -> str:
    """A hint that lists the names most like the word."""
    known = sorted({name for name in names if name})
    if not known:
        return "there are none"
    close = difflib.get_close_matches(word, known, n=most, cutoff=0)
    return ("nearest: " if len(known) > most else "there are: ") + ", ".join(close)
