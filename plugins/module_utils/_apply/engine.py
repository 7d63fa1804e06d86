# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The one way through, for every module: snapshot, plan, apply, result."""

from __future__ import annotations

import itertools
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from .._cloud.cloud import Cloud
from .._cloud.errors import Stopped, TimedOut
from .._cloud.lease import Lease
from .._model.kinds import KINDS
from .._model.marks import Slot
from .._model.snapshot import Query, Record, Snapshot, Unread
from .._model.steps import Step
from .._plan.common.capacity import check_capacity
from .._plan.common.context import Context
from .._plan.rollback import plan_rollback
from .._spec.connection import ConnectionSpec
from .._spec.problems import Failure, Problems, Refused
from .._spec.run import Run
from .history import History
from .runner import Outcome, Runner

T = TypeVar("T")
Report = Callable[[], Record]

_MOST_ROUNDS = 6
_UNDO_SECONDS = 600
_REPLICA_SECONDS = 2  # a service may answer a read from a database replica that lags this far behind
# What a role's call has read that stays true, kept for the run's next call in this process: the next item of a loop.
_CARRIED_OVER: dict[tuple[str | None, ...], dict[Query, list[Record]]] = {}


@dataclass(frozen=True)
class Job(Generic[T]):
    """`plan` adds steps to the context. To converge, it returns a function that describes the snapshot."""

    owner: Slot
    servers: Query
    with_volumes: bool
    run: Run
    faulty_input: Problems
    plan: Callable[[Context], T]
    also_reads: tuple[str, ...] = ("server",)  # kinds that it is sure to ask for, read along with the usual ones


@dataclass(frozen=True)
class Host:
    """What the engine needs from whoever runs it."""

    check_mode: bool = False
    log: Callable[[str], None] = lambda text: None
    abandoned: Callable[[], bool] = lambda: False  # true once nobody waits for the result any more
    lease_seconds: float = 45


@dataclass
class Journal:
    """What happened, for the result of a run that fails as much as of one that succeeds."""

    events: list[Record] = field(default_factory=list)
    pending: list[Record] = field(default_factory=list)
    planned: list[Record] = field(default_factory=list)
    shown: Context | None = None  # where `planned` comes from
    changes: list[Record] = field(default_factory=list)  # `planned`, with its values
    warnings: list[str] = field(default_factory=list)
    secrets: set[str] = field(default_factory=set)
    api_requests: dict[str, dict[str, int]] = field(default_factory=dict)


class Engine:
    def __init__(self, connection: ConnectionSpec, run: Run, host: Host, journal: Journal) -> None:
        self.run, self.host, self.journal = run, host, journal
        self.cloud = Cloud(connection, run.timeout, run.concurrency)
        journal.api_requests = self.cloud.http.counts
        journal.secrets |= self.cloud.http.login.secrets
        self.snapshot = Snapshot("", ())
        self._made: set[str] = set()

    def __enter__(self) -> Engine:
        try:
            self.snapshot = self.cloud.open()
        except BaseException:
            self.cloud.close()
            raise
        self.snapshot.answers |= _CARRIED_OVER.get(self._run_key(), {})
        return self

    def __exit__(self, *error: object) -> None:
        self.cloud.close()
        _CARRIED_OVER.clear()
        if self.run.stage and error[0] is None:
            answers = self.snapshot.answers
            lasting = (query for query in answers if _lasts(query.kind))
            _CARRIED_OVER[self._run_key()] = {query: answers[query] for query in lasting}

    def _run_key(self) -> tuple[str | None, ...]:
        return self.run.id, self.snapshot.project_id, self.snapshot.region

    def reading(self, work: Callable[[], T]) -> T:
        """Call a pure function until the snapshot holds all that it asks for."""
        while True:
            try:
                return work()
            except Unread as unread:
                self.cloud.read_into(self.snapshot, unread.queries)

    def plan(self, job: Job[T], *, capacity: bool = True) -> tuple[Context, T]:
        def attempt() -> tuple[Context, T]:
            ctx = self.context(job)
            kinds = ("security_group", "port", "floating_ip", "network", "subnet", "volume", *job.also_reads)
            ctx.owned.need(*(kind for kind in kinds if KINDS[kind].service in self.snapshot.services))
            report = job.plan(ctx)
            if capacity:
                own = self.lease(job.owner).among(self.snapshot.all("security_group"))[0]
                check_capacity(ctx, lease_held=bool(own))
            return ctx, report

        return self.reading(attempt)

    def context(self, job: Job[T]) -> Context:
        return Context.start(
            self.snapshot, job.run, job.faulty_input, job.owner, job.servers, with_volumes=job.with_volumes
        )

    def lease(self, owner: Slot) -> Lease:
        return Lease(self.cloud.http, owner, self.run.id, self.host.lease_seconds, self.host.log)

    def groups(self) -> list[Record]:
        return self.reading(lambda: self.snapshot.all("security_group"))

    def converge(self, job: Job[Report]) -> Record:
        ctx, report = self.plan(job, capacity=not self.run.stage)
        if self.host.check_mode or job.faulty_input.lines():
            self._refuse_or_warn(ctx)
            self.journal.planned, self.journal.shown = ctx.plan.summary(), ctx
            self.journal.warnings += [f"This would stay: {each}." for each in ctx.plan.leftovers]
            return self.reading(report)
        lease = self.lease(job.owner)
        self.cloud.http.before_write = lambda: self._may_write(lease)
        try:
            result = self._rounds(job, lease, ctx, report)
        except Failure:
            self._let_go(lease)
            raise
        finally:
            lease.stop_renewing()  # an interrupted run writes nothing more, not even this: its lease expires
        self._let_go(lease)
        return result

    @contextmanager
    def holding(self, owner: Slot, *, needed: bool) -> Iterator[None]:
        """Keeps the lease for work that is not a plan's steps. That work calls `guard` before it acts.

        Its waits have limits of their own, so `timeout` holds only for each change to the cloud.
        """
        lease = self.lease(owner)
        self.cloud.http.before_write = lambda: self._may_write(lease)
        if needed and not lease.resume(self.groups()):
            self.acquire(lease)
            self._read_again()
        self.cloud.http.deadline = math.inf
        try:
            yield
        finally:
            lease.stop_renewing()
            self._let_go(lease)

    def guard(self) -> None:
        if self.cloud.http.before_write:
            self.cloud.http.before_write()

    def carry_out(self, job: Job[T]) -> None:
        """One round, under the lease that is held."""
        ctx = self.plan(job, capacity=False)[0]
        self._refuse_or_warn(ctx)
        self._one_round(job, ctx.plan.steps)

    def settle(self, job: Job[T]) -> None:
        """As many rounds as it takes, under the lease that is held."""
        history = History()
        for round_number in itertools.count():
            ctx = self.plan(job, capacity=False)[0]
            self._refuse_or_warn(ctx)
            history.check_progress(ctx.plan.steps, last_round=round_number == _MOST_ROUNDS)
            if not (steps := history.still_to_try(ctx.plan.steps)):
                break
            self._one_round(job, steps)
            history.add(steps)
        self.journal.warnings += [f"This stays: {each}." for each in ctx.plan.leftovers]

    def _one_round(self, job: Job[T], steps: list[Step]) -> None:
        self.cloud.http.deadline = time.monotonic() + self.run.timeout
        try:
            outcome = self._apply(steps, "ready")
        finally:
            self.cloud.http.deadline = math.inf
        if outcome.failed or outcome.halt:
            raise self._failure(job, outcome)
        self._read_again({step.kind for step in outcome.done} | outcome.awaited)

    def _let_go(self, lease: Lease) -> None:
        if lease.held and not self.run.shared and not self.host.abandoned():
            deadline, self.cloud.http.deadline = self.cloud.http.deadline, time.monotonic() + 30
            try:
                lease.release()
            except Failure as error:
                self.journal.warnings.append(f"The lease could not be released, and expires by itself. {error}")
            self.cloud.http.deadline = deadline
            self.snapshot.forget(["security_group"])  # a call that goes on must not find that lease

    def _may_write(self, lease: Lease) -> None:
        if self.host.abandoned():
            self.cloud.http.stopped.set()
            raise Stopped("The run was interrupted.")
        if time.monotonic() > self.cloud.http.deadline:
            raise TimedOut("The timeout passed.")
        lease.check()

    def _refuse_or_warn(self, ctx: Context) -> None:
        if problems := ctx.plan.all_problems():
            raise Refused(problems)
        if not self.run.stage:  # else the run's own plan has given them
            self.journal.warnings += list(ctx.plan.warnings)

    def _rounds(self, job: Job[Report], lease: Lease, ctx: Context, report: Report) -> Record:
        """Plan and apply until nothing is left: some steps show only once others are done."""
        if self._sit_out(lease, ctx):
            self._read_again()
            ctx, report = self.plan(job, capacity=not self.run.stage)
        history = History()
        for round_number in itertools.count():
            if self._take_turn(lease, ctx):
                self._read_again()
                ctx, report = self.plan(job, capacity=not round_number and not self.run.stage)
            if history.without_effect(ctx.plan.steps):
                self.cloud.http.sleep(_REPLICA_SECONDS)
                self._read_again()
                ctx, report = self.plan(job, capacity=False)
            steps = history.still_to_try(ctx.plan.steps)
            if steps or not round_number:
                self._refuse_or_warn(ctx)
            history.check_progress(ctx.plan.steps, last_round=round_number == _MOST_ROUNDS)
            if not steps:
                break
            outcome = self._apply(steps, self.run.until)
            if outcome.failed or outcome.halt:
                raise self._failure(job, outcome)
            history.add(outcome.done)
            changed = {step.kind for step in outcome.done} | outcome.awaited
            if outcome.pending and self.run.stage:  # a later call of the stage goes on, and reads for itself
                result = self.reading(report)
                self.snapshot.forget(changed)
                return result
            self._read_again(changed)
            ctx, report = self.plan(job, capacity=False)
            if outcome.pending:
                self.journal.pending = [
                    step.summary() for step in history.still_to_try(ctx.plan.steps) if not step.is_barrier
                ]
                self.journal.pending += [each.summary() for each in ctx.plan.expected]
                if self.journal.pending:
                    return self.reading(report)
        if ctx.plan.leftovers:
            stays = "; ".join(ctx.plan.leftovers)
            raise Failure(f"All else is gone, but this stays until what is in its way is removed: {stays}.")
        return self.reading(report)

    def _sit_out(self, lease: Lease, ctx: Context) -> bool:
        """With nothing to write, still mind another run: what looks wrong may be half done, or its lease dead."""
        groups, faulty = self.groups(), bool(ctx.plan.all_problems())
        if not lease.among(groups)[1] or (ctx.plan.writes and not faulty):
            return False
        lease.outlast(groups, only_if_dead=not faulty)
        return True

    def _take_turn(self, lease: Lease, ctx: Context) -> bool:
        """Get the lease if the plan needs it. Returns whether another run may have written since the snapshot."""
        if lease.held or not ctx.plan.steps:
            return False
        groups = self.groups()
        if lease.resume(groups) or ctx.plan.all_problems() or not ctx.plan.writes:
            return False
        self.acquire(lease)
        return True

    def acquire(self, lease: Lease, *, waits: bool = True) -> str | None:
        """A stage's call only ever goes on with the lease that its run holds: without it, the plan is out of date."""
        if self.run.stage and not lease.among(self.groups())[0]:
            raise Failure("This run lost its lease for a while, so another may have changed the cluster. Run it again.")
        return lease.acquire(self.groups(), waits=waits)

    def _read_again(self, kinds: set[str] | None = None) -> None:
        stale = self.snapshot.forget(kinds)
        # Lists only: what was asked by id, or of a pool that may be gone, is asked again if it is still needed.
        self.cloud.read_into(self.snapshot, [each for each in stale if not each.id and each.kind != "member"])

    def _apply(self, steps: list[Step], until: str) -> Outcome:
        self._check_consent(steps)
        outcome = Runner(self.cloud, steps, until, self.host.log).run()
        self.journal.events += outcome.events
        self.journal.pending = [step.summary() for step in outcome.pending]
        self.journal.warnings += outcome.warnings
        self._made |= {event["id"] for event in outcome.events if event["action"] == "create"}
        return outcome

    def _check_consent(self, steps: list[Step]) -> None:
        """Under a role, no booted server goes unless the plan that the run showed names it."""
        stage = self.run.stage
        doomed = [step.destroys for step in steps if step.destroys]
        if stage and (unshown := [each for each in doomed if not stage.allows_deleting(each, self.run.id)]):
            names = ", ".join(f"{server.name} ({server.id})" for server in unshown)
            raise Failure(
                f"The run stopped before it deleted {names}, which its plan did not name: the cluster has changed "
                "since the plan was made. Run it again."
            )

    def _failure(self, job: Job[T], outcome: Outcome) -> Failure:
        lines = [_failure_line(step, why) for step, why in outcome.failed]
        pending = self.journal.pending
        if isinstance(outcome.halt, TimedOut):
            waits = [f"{step.kind} {step.name}" for step in outcome.pending if not step.writes][:10]
            lines.append(f"{outcome.halt} Still to come: {', '.join(waits) or f'{len(pending)} steps'}.")
        elif outcome.halt:
            lines.append(str(outcome.halt))
        failed = {step.machine for step, why in outcome.failed if step.machine}
        if outcome.halt:
            lines.append("Nothing was undone; run again to go on.")
        elif failed and self.run.present and self.run.rollback:
            lines += self._undo(job, failed)
        elif failed and self.run.present:
            lines.append("What was made is kept for inspection; the next run makes a failed server again.")
        self.journal.pending = pending
        return Failure("\n".join(lines))

    def _undo(self, job: Job[T], failed: set[Slot]) -> list[str]:
        def attempt() -> Context:
            ctx = self.context(job)
            # Under a role, not even this deletes a server that has booted.
            plan_rollback(ctx, failed, () if self.run.stage else self._made)
            return ctx

        self.cloud.http.deadline = time.monotonic() + _UNDO_SECONDS
        self.host.log(f"undoing {', '.join(sorted(slot.name for slot in failed))}")
        try:
            self._read_again()
            ctx = self.reading(attempt)
            if problems := ctx.plan.problems.lines():
                raise Refused(problems)
            steps = ctx.plan.steps
            outcome = self._apply(steps, "ready")
        except Failure as error:
            return [f"What this run made could not be undone; the next run takes it up. {error}"]
        removed = [step for step in steps if step.action == "delete"]
        finished = {step.key for step in outcome.done}
        lines = [_failure_line(step, why) for step, why in outcome.failed]
        for label, went in (("Undone", True), ("Left behind, for the next run to take up", False)):
            names = [f"{step.kind} {step.name}" for step in removed if (step.key in finished) == went]
            lines += [f"{label}: {', '.join(names)}."] if names else []
        return lines


def _lasts(kind: str) -> bool:
    return kind == "image_name" or (kind in KINDS and not KINDS[kind].changes_unasked)


def _failure_line(step: Step, why: str) -> str:
    doing = (
        f"Could not {step.action} the {step.kind} {step.name}" if step.writes else f"The {step.kind} {step.name} failed"
    )
    return f"{doing}: {why}"
