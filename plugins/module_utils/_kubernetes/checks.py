# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The rows of what `verify` reports."""

from __future__ import annotations

from collections.abc import Iterable

from .._model.observation import Fault
from .._model.snapshot import Record


class Checks:
    def __init__(self) -> None:
        self._rows: list[Record] = []

        self.advice: list[Record] = []  # what does not hold, and is not claimed

    def add(self, name: str, claim: str, faults: Iterable[Fault]) -> None:
        """One row for each fault, or else one that says what holds."""
        rows = [{"name": name, "passed": False, "subject": each.subject, "detail": str(each)} for each in faults]
        self._rows += rows or [{"name": name, "passed": True, "subject": None, "detail": claim}]

    def hold_against(self, name: str, claim: str, faults: Iterable[Fault], *, claimed: bool) -> None:
        """For a benchmark's check."""
        if (found := list(faults)) and not claimed:
            self.advice.append({"name": name, "wants": claim, "detail": str(found[0])})
        else:
            self.add(name, claim, found)

    @property
    def all_pass(self) -> bool:
        return all(each["passed"] for each in self._rows)

    def as_records(self) -> list[Record]:
        return self._rows
