# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""A plan under construction: its steps, and all that stands in their way."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

from ..._model.marks import Slot
from ..._model.steps import Await, Operation, Step, readable, steps_named_in
from ..._spec.problems import Problems


class Plan:
    def __init__(self, faulty_input: Problems) -> None:
        self.steps: list[Step] = []
        self.problems = Problems()
        self.warnings: list[str] = []
        self.leftovers: list[str] = []  # what cannot be removed; the run does the rest, then fails
        self.foreseen: list[dict[str, str]] = []  # steps that a later round will plan
        self._faulty_input = faulty_input
        self._machine: Slot | None = None
        self._by_machine: dict[Slot | None, list[Step]] = {}
        self.gate: frozenset[int] = frozenset()

    @property
    def writes(self) -> bool:
        return any(step.writes for step in self.steps)

    def summary(self) -> list[dict[str, str]]:
        """The writes, and the waits for what is already under way."""
        return [step.summary() for step in self.steps if step.writes or not step.after] + self.foreseen

    def all_problems(self) -> list[str]:
        return self._faulty_input.lines() + self.problems.lines()

    def refuse(self, where: str, what: str) -> None:
        if not self._faulty_input.touch(where):  # else it only follows from a fault already named
            self.problems.add(where, readable(what))

    def warn(self, text: str) -> None:
        if text not in self.warnings:
            self.warnings.append(text)

    @contextmanager
    def about(self, machine: Slot | None, after: Iterable[int] = ()) -> Iterator[None]:
        """Steps added inside belong to this machine, and wait for these steps."""
        outer = self._machine, self.gate
        self._machine, self.gate = machine, frozenset(after)
        yield
        self._machine, self.gate = outer

    def add(
        self,
        action: str,
        kind: str,
        name: str,
        operation: Operation,
        reason: str = "missing",
        *,
        after: Iterable[int] = (),
        uses: Mapping[str, int] | None = None,
        advice: tuple[str, str] | None = None,
    ) -> int:
        key = len(self.steps)
        earlier = self.gate | frozenset(after) | frozenset(steps_named_in(operation))
        step = Step(key, action, kind, name, reason, operation, earlier, self._machine, uses or {}, advice)
        self.steps.append(step)
        self._by_machine.setdefault(self._machine, []).append(step)
        return key

    def steps_of(self, machine: Slot | None) -> list[Step]:
        return self._by_machine.get(machine, [])

    def wait(
        self, kind: str, name: str, goal: Await, *, after: Iterable[int] = (), advice: tuple[str, str] | None = None
    ) -> int:
        return self.add("wait", kind, name, goal, f"until {goal.done[0]}", after=after, advice=advice)

    def since(self, start: int) -> list[int]:
        """The keys of the steps added since the plan had this many."""
        return list(range(start, len(self.steps)))
