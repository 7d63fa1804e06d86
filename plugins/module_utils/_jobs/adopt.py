# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The work of os_capo_adopt."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from .._apply.engine import Engine, Job, Report
from .._files import can_be_written
from .._model.adoption import FoundKubernetes
from .._model.marks import Note, Slot
from .._model.snapshot import Query, Record
from .._plan.adoption.cluster import describe, find_cluster
from .._plan.adoption.inventory import entry
from .._plan.adoption.marking import anchor_of, plan_marks, plan_undo
from .._plan.common.context import Context
from .._plan.definition import Definition, plan_definition
from .._report.plan_text import step_line
from .._spec.adoption import AdoptionSpec
from .._spec.fields import Fields
from .._spec.modules import OS_CAPO_ADOPT, NamedCluster
from .._spec.problems import Problems, Refused
from .._spec.run import Run
from .adopted_nodes import mark_kubernetes, read_found_kubernetes, unmark_kubernetes
from .call import Module
from .definition import read_definition

T = TypeVar("T")
_LET_GO = (
    "{} must let go of this cluster first, or it will undo the collection's work or delete the servers. See "
    "docs/migrating.md for the steps."
)


class _Adopter:
    def __init__(self, engine: Engine, name: str, spec: AdoptionSpec) -> None:
        self.engine, self.name, self.spec = engine, name, spec

    def job(self, plan: Callable[[Context], T]) -> Job[T]:
        return Job(Slot(self.name), Query("server"), True, self.engine.run, Problems(), plan)

    def look(self, plan: Callable[[Context], T]) -> tuple[Context, T]:
        ctx, found = self.engine.plan(self.job(plan), capacity=False)
        if problems := ctx.plan.all_problems():
            raise Refused(problems)
        return ctx, found

    def adopt(self) -> Record:
        engine, spec = self.engine, self.spec
        ctx, adoption = self.look(lambda ctx: find_cluster(ctx, spec))
        anchor = anchor_of(ctx)
        if Path(spec.dest or "").expanduser().exists() and not anchor:
            raise Refused([f"dest: {spec.dest} exists, and would be lost; name another file"])
        if anchor and anchor.mark.note(Note.INITIALISED) and anchor.adopted and not spec.ssh_user:
            raise Refused(["ssh_user: is required, since this cluster's Kubernetes is adopted too"])
        kubernetes = read_found_kubernetes(engine, self.name, spec, adoption)
        engine.journal.warnings.append(_LET_GO.format(adoption.tool or "Whatever tool built it"))
        result = self.look(self._marking(kubernetes, last=True))[1]()
        definition = self._checked(result["definition"])
        in_two_parts = bool(definition.install.kubernetes) and not kubernetes.is_marked
        if in_two_parts and not engine.host.check_mode:
            engine.converge(self.job(self._marking(kubernetes, last=False)))
            mark_kubernetes(engine, self.name, definition)
        result = engine.converge(self.job(self._marking(kubernetes, last=True)))
        if not engine.host.check_mode:
            self._warn_of_what_is_left(definition)
        return result

    def _marking(self, kubernetes: FoundKubernetes, *, last: bool) -> Callable[[Context], Report]:
        def plan(ctx: Context) -> Report:
            adoption = find_cluster(ctx, self.spec)
            definition, notes = describe(ctx, self.spec, adoption, kubernetes)
            found = adoption.found
            plan_marks(ctx, found, notes, last=last)
            taken = [
                entry(each.kind, each.record, f"as part of {each.mark.slot.name or self.name}") for each in found.taken
            ]
            taken += [entry("server_group", each, f"as part of {self.name}") for each in found.server_groups]
            return lambda: {
                "tool": adoption.tool,
                "adopted": taken,
                "referred_to": list(found.referred.values()),
                "left_out": list(found.left_out.values()),
                "definition": definition,
                "notes": found.notes,
            }

        return plan

    def _checked(self, variables: Record) -> Definition:
        """No mark is written for a definition that the other playbooks would refuse."""
        key = {name: getattr(self.spec, name) for name in ("ssh_private_key_file", "trust_first_host_key")}
        fields = Fields(variables | key, "", None, Problems())
        definition = read_definition(fields, self.engine.run)
        if problems := fields.problems.lines():
            raise Refused(f"The definition would be refused. {each}" for each in problems)
        return definition

    def _warn_of_what_is_left(self, definition: Definition) -> None:
        ctx = self.engine.plan(self.job(lambda ctx: plan_definition(ctx, definition)), capacity=False)[0]
        if left := [*map(step_line, ctx.plan.summary()), *ctx.plan.all_problems()]:
            self.engine.journal.warnings.append(f"The playbook cluster would still find this: {'; '.join(left)}")

    def undo(self) -> Record:
        engine = self.engine

        def undoing(*, kubernetes_is_marked: bool) -> Callable[[Context], Report]:
            def plan(ctx: Context) -> Report:
                held = plan_undo(ctx, kubernetes_is_marked=kubernetes_is_marked)
                listed = [entry(each.kind, each.record, "its mark is taken off") for each in held]
                return lambda: {"given_back": listed}

            return plan

        ctx, report = self.look(undoing(kubernetes_is_marked=False))
        anchor = anchor_of(ctx)
        if anchor and anchor.mark.note(Note.INITIALISED):
            if not self.spec.ssh_user:
                raise Refused(["ssh_user: is required, since this cluster's Kubernetes is adopted too"])
            if not engine.host.check_mode:
                engine.converge(self.job(undoing(kubernetes_is_marked=True)))
                unmark_kubernetes(engine, self.name, self.spec)
        engine.converge(self.job(undoing(kubernetes_is_marked=False)))
        return report()


def _prepare(fields: Fields, run: Run) -> Callable[[Engine], Record]:
    name, spec = NamedCluster.read(fields).name, AdoptionSpec.read(fields)
    if spec.dest and not spec.undo and not can_be_written(Path(spec.dest).expanduser()):
        fields.refuse("dest", f"{spec.dest} cannot be written as a file")
    fields.problems.raise_any()
    return lambda engine: _Adopter(engine, name, spec).undo() if spec.undo else _Adopter(engine, name, spec).adopt()


ADOPT = Module(OS_CAPO_ADOPT, _prepare)
