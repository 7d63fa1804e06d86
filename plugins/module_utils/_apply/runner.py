# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Runs a graph of steps on a bounded pool of threads, with one poller for each kind that is waited on."""

from __future__ import annotations

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

from .._cloud.cloud import Cloud
from .._cloud.errors import CloudError, Stopped, TimedOut
from .._cloud.polls import News
from .._model.kinds import KINDS
from .._model.snapshot import Record
from .._model.steps import GONE, Await, Barrier, Create, Step, filled
from .._spec.problems import Failure

_BULK = 50
_FIRST_POLL, _SLOWEST_POLL = 0.7, 2.5
_SIGN_OF_LIFE = 10
_STUCK_SECONDS = 8  # longer than one service takes to tell another


@dataclass
class Outcome:
    events: list[Record] = field(default_factory=list)
    done: list[Step] = field(default_factory=list)
    failed: list[tuple[Step, str]] = field(default_factory=list)
    pending: list[Step] = field(default_factory=list)
    awaited: set[str] = field(default_factory=set)  # kinds that were still being waited for at the end
    warnings: list[str] = field(default_factory=list)
    halt: Failure | None = None  # why the run ended early; nothing is undone for it


@dataclass
class _Poller:
    waiting: dict[int, Step] = field(default_factory=dict)
    due: float = 0.0
    pause: float = _FIRST_POLL
    turn: int = 0
    busy: bool = False


class Runner:
    """All bookkeeping happens on the calling thread; the pool's threads only send requests."""

    def __init__(self, cloud: Cloud, steps: Iterable[Step], until: str, log: Callable[[str], None]) -> None:
        self._cloud, self._until, self._log = cloud, until, log
        self._open = {step.key: step for step in steps}
        self._total = len(self._open)
        self._missing = {step.key: set(step.after) & self._open.keys() for step in self._open.values()}
        self._followers = defaultdict(list)
        for key, needed in self._missing.items():
            for earlier in needed:
                self._followers[earlier].append(key)
        self._ready = [key for key, needed in self._missing.items() if not needed]
        self._alone: set[int] = set()  # steps of a failed bulk request, to be sent one by one
        self._results: dict[int, Record | None] = {}
        self._started: dict[int, float] = {}
        self._idle_since: dict[int, float] = {}
        self._running: dict[Future[Any], Callable[[Future[Any]], None]] = {}
        self._pollers: dict[str, _Poller] = defaultdict(_Poller)
        self._spoke = time.monotonic()
        self.outcome = Outcome()

    def run(self) -> Outcome:
        while True:
            while self._ready and not self.outcome.halt:
                self._start_ready()
            polling = self._should_poll()
            if polling:
                self._start_polls()
            elif not self._running:
                break
            if self._running:
                for future in wait(self._running, timeout=0.1, return_when=FIRST_COMPLETED).done:
                    self._running.pop(future)(future)
            else:
                self._cloud.http.sleep(0.05)
            self._keep_time()
        self.outcome.pending = [step for step in self._open.values() if not step.is_barrier]
        self.outcome.awaited = {kind for kind, poller in self._pollers.items() if poller.waiting}
        return self.outcome

    def _should_poll(self) -> bool:
        if self.outcome.halt or self._until == "blocked" or not any(each.waiting for each in self._pollers.values()):
            return False
        return self._until == "ready" or any(step.action == "create" for step in self._open.values())

    def _keep_time(self) -> None:
        now = time.monotonic()
        if now > self._cloud.http.deadline and self._open and not self.outcome.halt:
            self.outcome.halt = TimedOut("The timeout passed.")
        if now - self._spoke > _SIGN_OF_LIFE:
            self._spoke = now
            kinds = Counter(step.kind for each in self._pollers.values() for step in each.waiting.values())
            waits = ", ".join(
                f"{count} {kind.replace('_', ' ')}{'s' if count > 1 else ''}" for kind, count in kinds.items()
            )
            self._log(f"{len(self.outcome.done)} of {self._total} steps done" + (waits and f"; waiting for {waits}"))

    def _start_ready(self) -> None:
        ready, self._ready = sorted(self._ready), []
        batches = defaultdict(list)
        for key in ready:
            step = self._open[key]
            step = replace(step, operation=filled(step.operation, self._results))
            self._started.setdefault(key, time.time())
            if isinstance(step.operation, Barrier):
                del self._open[key]
                self._release_followers(step)
            elif isinstance(step.operation, Await):
                self._start_waiting(step, step.operation)
            elif isinstance(step.operation, Create):
                # Neutron takes the rules of only one group in a request.
                shared = KINDS[step.kind].bulk and key not in self._alone
                batches[step.kind, step.operation.body.get("security_group_id") if shared else key].append(step)
            else:
                self._submit(partial(self._cloud.change, step.kind, step.operation), partial(self._changed, step))
        for steps in batches.values():
            for start in range(0, len(steps), _BULK):
                batch = steps[start : start + _BULK]
                operations = [step.operation for step in batch if isinstance(step.operation, Create)]
                self._submit(partial(self._cloud.create, batch[0].kind, operations), partial(self._created, batch))

    def _submit(self, work: Callable[[], Any], then: Callable[[Future[Any]], None]) -> None:
        self._running[self._cloud.pool.submit(work)] = then

    def _start_waiting(self, step: Step, goal: Await) -> None:
        poller = self._pollers[step.kind]
        if not poller.waiting:
            poller.pause, poller.due = _FIRST_POLL, time.monotonic() + _FIRST_POLL
        poller.waiting[step.key] = step
        if goal.seen:
            self._judge(poller, step, goal, goal.seen)

    def _start_polls(self) -> None:
        for kind, poller in self._pollers.items():
            if poller.waiting and not poller.busy and time.monotonic() >= poller.due:
                poller.busy = True
                steps = list(poller.waiting.values())
                waits = [step.operation for step in steps if isinstance(step.operation, Await)]
                self._submit(partial(self._cloud.poll, kind, waits, poller.turn), partial(self._polled, poller, steps))

    def _created(self, steps: list[Step], future: Future[list[Record]]) -> None:
        try:
            records = future.result()
        except Failure as error:
            if len(steps) > 1 and isinstance(error, CloudError) and not error.transient:
                self._alone.update(step.key for step in steps)
                self._ready += [step.key for step in steps]
            else:
                self._fail_all(steps, error)
            return
        for step, record in zip(steps, records, strict=True):
            self._finish(step, record)

    def _changed(self, step: Step, future: Future[str | None]) -> None:
        try:
            forbidden = future.result()
        except Failure as error:
            self._fail_all([step], error)
            return
        if forbidden:
            self.outcome.warnings.append(
                f"The {step.kind} {step.name} is detached but still held, and a later run will use it. {forbidden}"
            )
        self._finish(replace(step, action="detach") if forbidden else step, None)

    def _polled(self, poller: _Poller, steps: list[Step], future: Future[News]) -> None:
        poller.busy = False
        poller.turn += 1
        poller.pause = min(poller.pause * 1.25, _SLOWEST_POLL)
        # A service that answers slowly is busy, most likely with our own machines: ask it less often.
        took = time.monotonic() - poller.due
        poller.due = time.monotonic() + max(poller.pause, min(took * 2, _SIGN_OF_LIFE / 2))
        try:
            news = future.result()
        except Failure as error:
            # Not being able to look says nothing about the machines, so none of them has failed.
            self.outcome.halt = self.outcome.halt or error
            return
        for step in steps:
            if isinstance(step.operation, Await) and step.operation.id in news:
                self._judge(poller, step, step.operation, news[step.operation.id])

    def _judge(self, poller: _Poller, step: Step, goal: Await, record: Record | None) -> None:
        status = str(record.get(KINDS[step.kind].status)) if record else GONE
        status = GONE if status == "DELETED" else status
        status = "placed" if goal.host and record and record.get("hostId") else status
        if goal.holder and record and status == "in-use":
            status = status if any(each["server_id"] == goal.holder for each in record["attachments"]) else "available"
        if status in goal.done and (not record or record.get("size", 0) >= goal.size):
            del poller.waiting[step.key]
            self._finish(step, record)
        elif not record or status in (GONE, *goal.failed) or self._is_stuck(step, goal, status, record):
            del poller.waiting[step.key]
            why = self._cloud.explain(step.kind, record) if record else ""
            what = f"it {'stays' if status in goal.stuck else 'went to'} {status}" if record else "it was deleted"
            self._fail(step, what + (why and f": {why}"))
        elif goal.nudge and status == goal.nudge[0]:
            poller.waiting[step.key] = replace(step, operation=replace(goal, nudge=None))
            self._submit(partial(self._cloud.change, step.kind, goal.nudge[1]), partial(self._nudged, poller, step))

    def _is_stuck(self, step: Step, goal: Await, status: str, record: Record) -> bool:
        if status not in goal.stuck or record.get("OS-EXT-STS:task_state"):
            self._idle_since.pop(step.key, None)
            return False
        return time.monotonic() - self._idle_since.setdefault(step.key, time.monotonic()) > _STUCK_SECONDS

    def _nudged(self, poller: _Poller, step: Step, future: Future[str | None]) -> None:
        try:
            future.result()
        except Failure as error:
            if poller.waiting.pop(step.key, None):
                self._fail_all([step], error)

    def _finish(self, step: Step, record: Record | None) -> None:
        del self._open[step.key]
        self._results[step.key] = record
        self.outcome.done.append(step)
        started = self._started[step.key]
        self.outcome.events.append(
            step.summary()
            | {
                "id": (record or {}).get("id") or getattr(step.operation, "id", None) or None,
                "time": datetime.fromtimestamp(started, UTC).isoformat(timespec="milliseconds"),
                "seconds": round(time.time() - started, 2),
            }
        )
        self._release_followers(step)

    def _release_followers(self, step: Step) -> None:
        for key in self._followers[step.key]:
            self._missing[key].discard(step.key)
            if not self._missing[key] and key in self._open:
                self._ready.append(key)

    def _fail_all(self, steps: list[Step], error: Failure) -> None:
        if isinstance(error, (Stopped, TimedOut)) or time.monotonic() > self._cloud.http.deadline:
            self.outcome.halt = self.outcome.halt or error
        else:
            for step in steps:
                self._fail(step, str(error))

    def _fail(self, step: Step, why: str) -> None:
        """What depends on a failed step is dropped; all else goes on."""
        if step.advice and step.advice[0] in why:
            why = f"{why.strip()} {step.advice[1]}"
        self.outcome.failed.append((step, why))
        dropped = [step.key]
        while dropped:
            lost = self._open.pop(dropped.pop(), None)
            if lost and isinstance(lost.operation, Await) and lost.operation.host:
                self._release_followers(lost)
            elif lost:
                dropped += self._followers[lost.key]
