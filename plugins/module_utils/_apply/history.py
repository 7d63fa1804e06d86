# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The writes that a call has sent, by which it knows that it is getting nowhere."""

from __future__ import annotations

from collections.abc import Iterable

from .._model.steps import Create, Delete, Step, readable
from .._spec.problems import Failure

_MOST_NAMED = 10


class History:
    def __init__(self) -> None:
        self._sent: set[tuple[str, ...]] = set()
        self._forbidden: set[tuple[str, ...]] = set()  # deletes for which a detach had to do

    def add(self, done: Iterable[Step]) -> None:
        for step in done:
            if isinstance(step.operation, Delete) and step.action == "detach":
                self._forbidden.add(_identity(step))
            elif step.writes:
                self._sent.add(_identity(step))

    def without_effect(self, steps: list[Step]) -> list[Step]:
        """Those that are planned again although the cloud accepted them. Sending them once more would not help."""
        return [step for step in steps if step.writes and _identity(step) in self._sent] if self._sent else []

    def still_to_try(self, steps: list[Step]) -> list[Step]:
        tried = self._sent | self._forbidden
        return [step for step in steps if not (tried and step.writes and _identity(step) in tried)]

    def check_progress(self, steps: list[Step], *, last_round: bool) -> None:
        again = self.without_effect(steps)
        if missing := [step for step in again if isinstance(step.operation, Create)]:
            raise Failure(
                f"The {missing[0].kind} {missing[0].name} was made, but is gone or cannot be seen. Run again."
            )
        if again:
            raise Failure(f"The run did not converge. The cloud accepted this, but it had no effect: {_named(again)}.")
        if last_round and (left := self.still_to_try(steps)):
            raise Failure(f"The run did not converge. After each round there was more to do, now: {_named(left)}.")


def _identity(step: Step) -> tuple[str, ...]:
    """The same for a step that is done and for the same step planned anew."""
    return step.kind, readable(step.name), "" if isinstance(step.operation, Create) else repr(step.operation)


def _named(steps: list[Step]) -> str:
    shown = [step for step in steps if step.writes] or steps
    return "; ".join("{action} {kind} {name} ({reason})".format_map(step.summary()) for step in shown[:_MOST_NAMED])
