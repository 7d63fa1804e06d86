# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""One pass of `maintain`, top to bottom. It does one piece of work on machines, so that none rests on an old look."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator

from ..._model.care import Notes
from ..._model.health import State
from ..._model.marks import Note
from ..._model.phases import Phase
from ..._model.rotation import ROTATION
from ..._model.steps import Change
from ..common.context import Context
from ..common.infrastructure import read_infrastructure
from ..definition import Definition, DefinitionPlan
from ..kubernetes.certificates import why_renewed
from ..run import RunPlan
from ..stages.steps import KubernetesStep, Stage, some
from .chores import backing_up, defragmenting, renewing, signing, stage_of
from .growth import plan_growth
from .healing import Diagnosis, diagnose
from .offers import scaled_pools
from .shrinking import Idleness, leftover_work
from .unfinished import why_unfinished
from .work import Work, healing_work, plan_work, problems_with

_NOTHING = "Nothing is healed or scaled."


def plan_maintenance(ctx: Context, definition: Definition) -> RunPlan:
    planned = DefinitionPlan(read_infrastructure(ctx))
    if not planned.infrastructure.note(Note.INITIALISED):
        ctx.plan.refuse(
            "", f"There is no cluster {ctx.cluster} with Kubernetes in this project, and a pass builds none."
        )
        return RunPlan(planned, [])
    work = _Pass(ctx, definition)
    if definition.under_way:
        return RunPlan(planned, [], alarms=list(_of_etcd(ctx)))
    return RunPlan(planned, work.stages(), alarms=work.alarms)


def _of_etcd(ctx: Context) -> Iterator[str]:
    seen = ctx.seen
    if seen.etcd and seen.etcd.is_full:
        yield "etcd is full, and defragmenting it has not made room. Raise quota-backend-bytes: see docs/recover.md."
    elif seen.etcd and seen.etcd.alarms:
        yield f"etcd has raised an alarm: {', '.join(seen.etcd.alarms)}. {_NOTHING}"


class _Pass:
    def __init__(self, ctx: Context, definition: Definition) -> None:
        self._ctx, self._definition = ctx, definition
        self.alarms: list[str] = []  # the pass does what it can, and then fails with these

    def stages(self) -> list[Stage]:
        ctx, seen = self._ctx, self._ctx.seen
        backup = backing_up(ctx, self._definition)
        if seen.backup.unlisted:
            self.alarms.append(f"No backup can be taken. {seen.backup.unlisted}.")
        # Expired certificates keep the API down, and a stopped renewal looks like a stopped update.
        is_spared = read_infrastructure(ctx).note(Note.DESTROYING) or ROTATION in seen.settings
        if (
            why_renewed(seen, asked=False, by_date=False)
            and not is_spared
            and (renewal := renewing(ctx, self._definition))
        ):
            return backup + renewal
        if why := why_unfinished(ctx):
            self.alarms.append(f"{why} {_NOTHING}")
            return backup
        if seen.etcd and seen.etcd.alarms:  # no node has been able to report, so none can be judged
            self.alarms += [] if seen.etcd.is_full else _of_etcd(ctx)
            return defragmenting(ctx) + backup
        if seen.unknown:
            self.alarms.append(f"Kubernetes cannot be read. {_NOTHING} {seen.unknown}")
            return backup
        if seen.etcd_unknown:
            self.alarms.append(f"etcd cannot be read, so it is not looked after. {seen.etcd_unknown}")
        found = diagnose(ctx, self._definition)
        if found.brake:
            self.alarms.append(f"{found.brake} {_NOTHING}")
            return backup
        self.alarms += found.alarms
        is_whole = all(ctx.health(each).state in (State.WORKING, State.HELD) for each in ctx.owned.control_plane())
        chores = [*renewing(ctx, self._definition), *signing(ctx)] if is_whole else []
        # The machines come first, so that a store which fails holds up no repair.
        return self._on_machines(found) + (defragmenting(ctx) if is_whole else []) + backup + chores

    def _on_machines(self, found: Diagnosis) -> list[Stage]:
        ctx, definition = self._ctx, self._definition
        pools = scaled_pools(ctx, definition)
        idleness = Idleness(ctx, pools)
        notes = self._notes(found, idleness)
        repairs = (healing_work(ctx, definition, each) for each in found.repairs)
        work = self._first_possible(itertools.chain(repairs, leftover_work(ctx, pools)))
        work = work or (plan_growth(ctx, definition, pools, self.alarms) if pools else None)
        work = work or self._first_possible(filter(None, [idleness.removal()]))
        return notes + (plan_work(ctx, definition, work) if work else self._tidying())

    def _first_possible(self, works: Iterable[Work]) -> Work | None:
        for work in works:
            if not (problems := problems_with(self._ctx, self._definition, work)):
                return work
            self.alarms.append(f"Nothing was done for {some(work.names)} ({work.reason}). {' '.join(problems)}")
        return None

    def _notes(self, found: Diagnosis, idleness: Idleness) -> list[Stage]:
        changes = [
            *(
                Change("update", "port", name, "sick from now on" if care.since else "well again")
                for name, care in found.noticed.items()
            ),
            *(
                Change("update", "node", name, "idle from now on" if since else "no longer idle")
                for name, since in idleness.marks.items()
            ),
        ]
        notes = Notes({name: care.notes for name, care in found.noticed.items()}, idleness.marks)
        return [stage_of("Note what has changed", Phase.NOTE, changes, notes=notes)] if changes else []

    def _tidying(self) -> list[Stage]:
        """So that the pods of a deleted server move, also where it cannot be replaced."""
        changes = [Change("delete", "node", name, "its server is gone") for name in self._ctx.seen.stale_nodes]
        title, phases = "Remove the old Node objects", [Phase.RELEASE, Phase.FORGET]
        return [Stage(title, [KubernetesStep(title, phases, [], [], changes)])] if changes else []
