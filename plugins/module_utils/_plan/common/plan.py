# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""A plan under construction: its steps, and all that stands in their way."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

from ..._model.kinds import KINDS, deleted_before
from ..._model.marks import Slot
from ..._model.resources import Resource
from ..._model.steps import GONE, Await, Barrier, Change, Create, Operation, Step, readable, steps_named_in
from ..._spec.problems import Problems


class Plan:
    def __init__(self, faulty_input: Problems) -> None:
        self.steps: list[Step] = []
        self.problems = Problems()
        self.warnings: dict[str, None] = {}
        self.leftovers: list[str] = []  # what cannot be removed; the run does the rest, then fails
        self.deferred: list[str] = []  # the warnings that tell of work for another playbook
        self.expected: list[Change] = []
        self.expected_uses: Counter[str] = Counter()
        self._subjects: tuple[str, ...] = ()
        self.prerequisites: frozenset[int] = frozenset()
        self.first: list[int] = []  # every later step waits for these
        self._faulty_input = faulty_input
        self._machine: Slot | None = None
        self._by_machine: dict[Slot | None, list[Step]] = {}
        # By kind and machine, the steps after which something is gone. Those of all machines are also under None.
        self._removals: dict[tuple[str, Slot | None], list[int]] = defaultdict(list)

    @property
    def writes(self) -> bool:
        return any(step.writes for step in self.steps)

    @property
    def length(self) -> int:
        """Grows whenever work is planned."""
        return len(self.steps) + len(self.expected)

    def summary(self, *, with_optional: bool = True) -> list[dict[str, str]]:
        """The writes, and the waits for what is already under way."""
        steps = (step for step in self.steps if with_optional or not step.is_optional)
        return [step.summary() for step in steps if step.writes or not step.after] + [
            each.summary() for each in self.expected
        ]

    def all_problems(self) -> list[str]:
        return self._faulty_input.lines(self.problems)

    def refuse(self, where: str, what: str) -> None:
        if not self._faulty_input.touch(where):  # else it only follows from a fault already named
            self.problems.add(where, readable(what))

    def warn(self, text: str) -> None:
        self.warnings[text] = None

    def defer(self, text: str) -> None:
        self.deferred.append(text)
        self.warn(text)

    def expect(self, action: str, kind: str, name: str, reason: str, *, uses: Mapping[str, int] | None = None) -> None:
        """Shows a change that a later round will plan."""
        self.expected.append(Change(action, kind, name, reason, (name, *self._subjects)))
        self.expected_uses.update(uses or {})

    @contextmanager
    def concerning(self, subject: str) -> Iterator[None]:
        """Steps added inside are shown under the stage that works on this machine or part."""
        outer, self._subjects = self._subjects, (subject, *self._subjects)
        yield
        self._subjects = outer

    @contextmanager
    def about(self, machine: Slot | None, after: Iterable[int] = ()) -> Iterator[None]:
        """Steps added inside belong to this machine, and wait for these steps."""
        outer = self._machine, self.prerequisites
        self._machine, self.prerequisites = machine, frozenset(after)
        yield
        self._machine, self.prerequisites = outer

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
        destroys: Resource | None = None,
    ) -> int:
        """A create counts against its kind's quota, beside `uses`. A delete waits for the kinds that go before."""
        key = len(self.steps)
        earlier = self.prerequisites.union(after, self.first, steps_named_in(operation))
        quotas = dict(uses or {})
        if isinstance(operation, Create):
            quotas |= KINDS[kind].uses
        if action == "delete":
            earlier = earlier.union(self.removals_before(kind))
        machine = self._machine
        subjects = (machine.name, *self._subjects) if machine else self._subjects
        step = Step(
            key, action, kind, name, reason, operation, earlier, machine, quotas, advice, destroys, subjects=subjects
        )
        self.steps.append(step)
        self._by_machine.setdefault(self._machine, []).append(step)
        if action == "delete" or (isinstance(operation, Await) and operation.done == (GONE,)):
            self._removals[kind, None].append(key)
            if self._machine:
                self._removals[kind, self._machine].append(key)
        return key

    def removals_before(self, kind: str) -> list[int]:
        """The steps so far that remove what must be gone first: of the present machine, or with none, of all."""
        return [key for other in deleted_before(kind) for key in self._removals.get((other, self._machine), ())]

    def wait(
        self, kind: str, name: str, goal: Await, *, after: Iterable[int] = (), advice: tuple[str, str] | None = None
    ) -> int:
        return self.add("wait", kind, name, goal, f"until {goal.done[0]}", after=after, advice=advice)

    def barrier(self, steps: list[int]) -> int:
        """One step that is done when all of these are."""
        last = self.steps[steps[-1]]
        return self.add("wait", last.kind, last.name, Barrier(), "for the steps before", after=steps)

    def steps_of(self, machine: Slot | None) -> list[Step]:
        return self._by_machine.get(machine, [])

    def since(self, start: int) -> list[int]:
        """The keys of the steps added since the plan had this many."""
        return list(range(start, len(self.steps)))
