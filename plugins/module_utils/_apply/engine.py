# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The one way through, for every module: snapshot, plan, apply, result."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from .._cloud.cloud import Cloud
from .._cloud.errors import CloudError, Stopped, TimedOut
from .._cloud.lease import Lease
from .._model.marks import Slot
from .._model.snapshot import Query, Record, Snapshot, Unread
from .._model.steps import Create, Step, readable
from .._plan.common.capacity import check_capacity
from .._plan.common.context import Context
from .._plan.rollback import plan_rollback
from .._spec.connection import ConnectionSpec
from .._spec.problems import Failure, Problems, Refused
from .._spec.run import Run
from .runner import Outcome, Runner

T = TypeVar("T")
Report = Callable[[], Record]

_MOST_ROUNDS = 6
_UNDO_SECONDS = 600
# What the cloud offers, kept for the run's next call in this process, such as the next item of a task's loop.
_CATALOG_KINDS = ("image", "flavor", "compute_zone", "volume_zone", "volume_type", "extension")
_CATALOGS: dict[tuple[str | None, ...], dict[Query, list[Record]]] = {}


@dataclass(frozen=True)
class Job:
    """`plan` adds steps to the context, and returns a function that describes the snapshot."""

    owner: Slot
    servers: Query
    with_volumes: bool
    run: Run
    faulty_input: Problems
    plan: Callable[[Context], Report]
    also_reads: tuple[str, ...] = ("server",)  # kinds that it is sure to ask for, read along with the usual ones


@dataclass(frozen=True)
class Host:
    """What the engine needs from whoever runs it."""

    check_mode: bool = False
    say: Callable[[str], None] = lambda text: None
    abandoned: Callable[[], bool] = lambda: False  # true once nobody waits for the result any more
    lease_seconds: float = 45


@dataclass
class Journal:
    """What happened, for the result of a run that fails as much as of one that succeeds."""

    events: list[Record] = field(default_factory=list)
    pending: list[Record] = field(default_factory=list)
    planned: list[Record] = field(default_factory=list)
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
        self._unguarded = False
        self._made: set[str] = set()

    def __enter__(self) -> Engine:
        try:
            self.snapshot = self.cloud.open()
        except BaseException:
            self.cloud.close()
            raise
        self.snapshot.answers |= _CATALOGS.get(self._catalog_key(), {})
        return self

    def __exit__(self, *error: object) -> None:
        self.cloud.close()
        _CATALOGS.clear()
        _CATALOGS[self._catalog_key()] = {
            key: found for key, found in self.snapshot.answers.items() if key.kind in _CATALOG_KINDS
        }

    def _catalog_key(self) -> tuple[str | None, ...]:
        return self.run.id, self.snapshot.project_id, self.snapshot.region

    def reading(self, work: Callable[[], T]) -> T:
        """Call a pure function until the snapshot holds all that it asks for."""
        while True:
            try:
                return work()
            except Unread as unread:
                self.cloud.read_into(self.snapshot, unread.queries)

    def plan(self, job: Job, *, capacity: bool = True) -> tuple[Context, Report]:
        def attempt() -> tuple[Context, Report]:
            ctx = self.context(job)
            kinds = ("security_group", "port", "floating_ip", "network", "subnet", "volume", *job.also_reads)
            ctx.owned.need(*kinds)
            report = job.plan(ctx)
            if capacity:
                own = self.lease(job.owner).among(self.snapshot.all("security_group"))[0]
                check_capacity(ctx, lease_held=bool(own))
            return ctx, report

        return self.reading(attempt)

    def context(self, job: Job) -> Context:
        return Context.start(
            self.snapshot, job.run, job.faulty_input, job.owner, job.servers, with_volumes=job.with_volumes
        )

    def lease(self, owner: Slot) -> Lease:
        return Lease(self.cloud.http, owner, self.run.id, self.host.lease_seconds, self.host.say)

    def groups(self) -> list[Record]:
        return self.reading(lambda: self.snapshot.all("security_group"))

    def converge(self, job: Job) -> Record:
        ctx, report = self.plan(job, capacity=not self.run.checked)
        if self.host.check_mode or job.faulty_input.lines():
            self._refuse_or_warn(ctx)
            self.journal.planned = ctx.plan.summary()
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

    def _let_go(self, lease: Lease) -> None:
        if lease.held and not self.run.shared and not self.host.abandoned():
            self.cloud.http.deadline = time.monotonic() + 30
            try:
                lease.release()
            except Failure as error:
                self.journal.warnings.append(f"The lease could not be released, and expires by itself. {error}")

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
        self.journal.warnings += ctx.plan.warnings

    def _rounds(self, job: Job, lease: Lease, ctx: Context, report: Report) -> Record:
        """Plan and apply until nothing is left: some steps show only once others are done."""
        done: set[tuple[str, ...]] = set()
        for round_number in range(_MOST_ROUNDS):
            if not round_number and self._sit_out(lease, ctx):
                self._read_again()
                ctx, report = self.plan(job)
            if self._take_turn(lease, ctx):
                self._read_again()
                ctx, report = self.plan(job, capacity=not round_number)
            steps = _not_yet_tried(ctx.plan.steps, done)
            if steps or not round_number:
                self._refuse_or_warn(ctx)
            if not steps:
                break
            outcome = self._apply(steps, self.run.until)
            if outcome.failed or outcome.halt:
                raise self._failure(job, outcome)
            done |= {_identity(step) for step in outcome.done}
            self._read_again({step.kind for step in outcome.done} | outcome.awaited)
            ctx, report = self.plan(job, capacity=False)
            if outcome.pending:
                self.journal.pending = [step.summary() for step in _not_yet_tried(ctx.plan.steps, done)]
                self.journal.pending += ctx.plan.foreseen
                if self.journal.pending:
                    break
        if ctx.plan.leftovers and not self.journal.pending:
            raise Failure(
                "All else is gone, but this stays until what is in its way is removed: "
                + "; ".join(ctx.plan.leftovers)
                + "."
            )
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
        if lease.held or self._unguarded or not ctx.plan.steps:
            return False
        groups = self.groups()
        if lease.resume(groups) or ctx.plan.all_problems() or not ctx.plan.writes:
            return False
        self.acquire(lease)
        return True

    def acquire(self, lease: Lease) -> None:
        try:
            lease.acquire(self.groups())
        except CloudError as error:
            if error.status != 409 or "quota" not in str(error).lower():
                raise
            self._unguarded = True
            self.journal.warnings.append(
                f"The quota has no room for the lease, so nothing keeps other runs out. {error}"
            )

    def _read_again(self, kinds: set[str] | None = None) -> None:
        stale = self.snapshot.forget(kinds)
        # Lists only: what was asked by id, or of a pool that may be gone, is asked again if it is still needed.
        self.cloud.read_into(self.snapshot, [each for each in stale if not each.id and each.kind != "member"])

    def _apply(self, steps: list[Step], until: str) -> Outcome:
        outcome = Runner(self.cloud, steps, until, self.host.say).run()
        self.journal.events += outcome.events
        self.journal.pending = [step.summary() for step in outcome.pending]
        self.journal.warnings += outcome.warnings
        self._made |= {event["id"] for event in outcome.events if event["action"] == "create"}
        return outcome

    def _failure(self, job: Job, outcome: Outcome) -> Failure:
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

    def _undo(self, job: Job, failed: set[Slot]) -> list[str]:
        def attempt() -> Context:
            ctx = self.context(job)
            plan_rollback(ctx, failed, self._made)
            return ctx

        self.cloud.http.deadline = time.monotonic() + _UNDO_SECONDS
        self.host.say(f"undoing {', '.join(sorted(slot.name for slot in failed))}")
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


def _failure_line(step: Step, why: str) -> str:
    doing = (
        f"Could not {step.action} the {step.kind} {step.name}" if step.writes else f"The {step.kind} {step.name} failed"
    )
    return f"{doing}: {why}"


def _not_yet_tried(steps: list[Step], done: set[tuple[str, ...]]) -> list[Step]:
    """A write that is planned again did not have its effect, and sending it once more will not help."""
    again = [step for step in steps if step.writes and _identity(step) in done]
    if missing := [step for step in again if isinstance(step.operation, Create)]:
        raise Failure(f"The {missing[0].kind} {missing[0].name} was made, but is gone or cannot be seen. Run again.")
    return [step for step in steps if step not in again]


def _identity(step: Step) -> tuple[str, ...]:
    """The same for a step that is done and for the same step planned anew."""
    return step.kind, readable(step.name), "" if isinstance(step.operation, Create) else repr(step.operation)
