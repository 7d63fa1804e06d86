# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The work of os_capo_plan."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TypeVar

from .._apply.engine import Engine, Job
from .._kubernetes.kubeconfig import Kubeconfig
from .._model.marks import Note, Slot
from .._model.observation import Observation
from .._model.snapshot import Query, Record
from .._plan.common.context import Context
from .._plan.common.infrastructure import read_infrastructure
from .._plan.definition import CLUSTER, Definition, DefinitionPlan, plan_network_and_bastion
from .._plan.kubernetes.access import keys_in_doubt
from .._plan.patch import plan_patch
from .._plan.run import RunPlan, plan_run
from .._plan.safeguards import shrinks
from .._report.changes import describe_changes
from .._report.clusters import describe_cluster, no_such_cluster, with_kubernetes
from .._report.findings import findings_of, left_to_cluster, run_at_work
from .._report.plan_text import step_line
from .._report.text import cluster_table
from .._spec.fields import Fields
from .._spec.modules import OS_CAPO_PLAN, PlanCall
from .._spec.pool import BASTION
from .._spec.problems import Failure, Refused
from .._spec.run import Run
from .call import Module
from .definition import read_definition
from .machines import stop_unless_named

T = TypeVar("T")

_NOT_ASKED = "The collection installed it, and the definition lacks capo_cluster_kubernetes."


def _prepare(fields: Fields, run: Run) -> Callable[[Engine], Record]:
    planner = _Planner(fields, run)
    if planner.given.in_role and not run.stage:
        return partial(_under_the_lease, Slot(planner.given.name), planner.plan, waits=not planner.given.maintain)
    return planner.plan


class _Planner:
    """Plans the network and the bastion, looks at Kubernetes, and only then plans the pools and the stages."""

    def __init__(self, fields: Fields, run: Run) -> None:
        self.given, self._definition = PlanCall.read(fields), read_definition(fields, run)
        self._run, self._faulty_input, self._observer = run, fields.problems, None
        self._is_status = self.given.on_problem == "warn" and not run.stage
        for fault in self.given.misspelt:
            fields.problems.add("", fault)
        if not self.given.name:
            stop_unless_named(fields, "name")
        if self._definition.install.kubernetes:
            from .observe import Observer  # only now, since Ansible compiles it anew for each run

            self._observer = Observer(self.given.name, self._definition, fields.problems)
        elif self.given.restore or self.given.patch or self.given.maintain:
            fields.require("kubernetes")

    def plan(self, engine: Engine) -> Record:
        lenient = self._is_status or self._run.stage is not None
        if (
            self.given.maintain
            and not (self._run.stage or self._faulty_input.lines())
            and (aside := self._aside(engine))
        ):
            return aside
        seen = Observation() if self._faulty_input.lines() else self._observe(engine)
        ctx, planned = self._with_the_cloud(engine, partial(self._plan_run, seen), capacity=not lenient)
        problems = ctx.plan.all_problems()
        if self._faulty_input.lines():
            raise Refused(problems)
        if not self._run.stage:  # else the run's first plan has given them
            engine.journal.warnings += ctx.plan.warnings  # they may say why a run is refused
        if problems and not lenient:
            raise Refused(problems)
        steps = ctx.plan.summary(with_optional=not self._run.stage)
        steps += [change.summary() for stage in planned.stages for change in stage.changes]
        engine.journal.planned = steps
        engine.journal.warnings += problems + [f"This would stay: {each}." for each in ctx.plan.leftovers]
        result = engine.reading(lambda: _describe(ctx, self._definition, planned, self._run.run_id or self._run.id))
        engine.journal.changes = result["changes"]
        lease = engine.lease(Slot(self.given.name))
        if self._is_status and (holder := lease.live_rival(engine.groups())):
            result["findings"] = [run_at_work(holder), *result["cluster"]["faults"]]
        elif result["exists"]:
            result["findings"] += self._left_to_cluster(engine, seen)
        return result | {
            "plan": steps,
            "plan_lines": [step_line(step) for step in steps],
            "writes": any(step["action"] != "wait" for step in steps),
            "leased": bool(lease.among(engine.groups())[1]),
        }

    def _aside(self, engine: Engine) -> Record | None:
        """The result of a pass that finds another run at work."""
        ctx, infra = self._with_the_cloud(engine, read_infrastructure)
        if not (holder := engine.lease(Slot(self.given.name)).live_rival(engine.groups())):
            return None
        nothing = RunPlan(DefinitionPlan(infra), [])
        result = engine.reading(lambda: _describe(ctx, self._definition, nothing, self._run.run_id or self._run.id))
        return _stepping_aside(engine, result, holder)

    def _with_the_cloud(
        self, engine: Engine, plan: Callable[[Context], T], *, capacity: bool = False
    ) -> tuple[Context, T]:
        # Read side by side with the rest, and not one after another as the planner comes to them.
        reads: tuple[str, ...] = ("server", "server_group", "router")
        if self._definition.cluster and self._definition.cluster.api.load_balancer:
            reads += ("load_balancer", "listener", "balancer_pool")
        owner, run = Slot(self.given.name), replace(self._run, stage=None)
        return engine.plan(Job(owner, Query("server"), True, run, self._faulty_input, plan, reads), capacity=capacity)

    def _plan_run(self, seen: Observation, ctx: Context) -> RunPlan:
        ctx.seen = seen
        if self._observer and self._observer.refusal:
            ctx.plan.refuse(self._definition.install.backup_option, self._observer.refusal)
        if self._observer and (why := _kubeconfig_of(ctx, self._definition).obstacle()):
            ctx.plan.refuse("kubeconfig_dest", why)
        if self._definition.maintain:
            from .._plan.maintenance.order import plan_maintenance

            return plan_maintenance(ctx, self._definition)
        return (plan_patch if self._definition.patch else plan_run)(ctx, self._definition)

    def _observe(self, engine: Engine) -> Observation:
        definition = self._definition
        if not (self._observer or definition.kubeconfig or self._is_status):
            return Observation()
        ctx, planned = self._with_the_cloud(engine, lambda ctx: plan_network_and_bastion(ctx, definition))
        if self._observer and definition.maintain:
            from .._kubernetes.observe import Scope

            is_first = not definition.under_way
            scales = is_first and any(each.autoscale for each in definition.pools)
            scope = Scope(local_volumes=is_first, patient=not is_first, upkeep=True, demand=scales)
            return self._observer.observe(engine, ctx, planned, scope, lists_backups=True)
        takes_down = not (definition.under_way or definition.patch) and (
            definition.roll or engine.reading(lambda: shrinks(ctx, definition))
        )
        if self._observer:
            from .._kubernetes.observe import Scope

            scope = Scope(
                thorough=self._is_status or ((definition.roll or definition.patch) and not definition.under_way),
                local_volumes=takes_down,
                restoring=definition.restore,
                patient=definition.under_way,
                fetch_kubeconfig=self.given.in_role and not engine.host.check_mode,
                host_keys=not (definition.under_way or definition.patch),
                upgrading=definition.outdated and not definition.under_way,
                patching=definition.patch and not definition.under_way,
                boot_keys=() if self._is_status else engine.reading(lambda: keys_in_doubt(ctx, definition)),
            )
            return self._observer.observe(engine, ctx, planned, scope, lists_backups=self._is_status)
        nodes = (each for each in engine.reading(ctx.owned.machines) if each.slot.pool != BASTION)
        servers = [each.server.id for each in nodes if each.server]
        if definition.kubeconfig and servers and (takes_down or self._is_status):
            from .._kubernetes import external

            given = definition.kubeconfig
            return external.observe_external(given.path, given.context, given.kubectl, servers)
        if self._is_status and planned.infrastructure.note(Note.INITIALISED):
            return Observation(unknown=_NOT_ASKED)
        return Observation()

    def _left_to_cluster(self, engine: Engine, seen: Observation) -> list[str]:
        """What a roll leaves for the playbook cluster."""
        if not (spec := self._definition.left_to_cluster):
            return []
        rest = replace(self._definition, cluster=spec)
        ctx = self._with_the_cloud(engine, lambda ctx: plan_network_and_bastion(ctx, rest))[0]
        steps = (step for step in ctx.plan.steps if step.writes and not step.is_optional and CLUSTER in step.subjects)
        addons = [] if self._definition.applies_addons else [*seen.outdated_builtins, *(seen.outdated_addons or ())]
        found = left_to_cluster([step.summary() for step in steps], ctx.plan.problems.lines(), addons)
        return found + (self._observer.notes if self._observer else [])


def _kubeconfig_of(ctx: Context, definition: Definition) -> Kubeconfig:
    infra = read_infrastructure(ctx)
    hosts = (infra.api_address, infra.private_api_address, definition.dns_name)
    return Kubeconfig(ctx.cluster, ctx.snapshot.location, hosts, definition.install.kubeconfig_dest)


def _under_the_lease(cluster: Slot, plan: Callable[[Engine], Record], engine: Engine, *, waits: bool) -> Record:
    """A plan with work ends with the lease held, and with nobody else's work between the two."""
    result = plan(engine)
    if engine.host.check_mode or not (result["stages"] or result["leased"]):
        return result
    lease = engine.lease(cluster)
    if holder := engine.acquire(lease, waits=waits):
        return _stepping_aside(engine, result, holder)
    try:
        if result["leased"] or lease.met_a_rival:
            engine.journal.warnings.clear()
            engine.snapshot.forget()
            result = plan(engine)
    except Failure:
        lease.release()
        raise
    finally:
        lease.stop_renewing()
    return result | {"holds_lease": lease.held}


def _stepping_aside(engine: Engine, result: Record, holder: str) -> Record:
    engine.journal.planned, engine.journal.changes = [], []
    nothing: Record = {
        key: [] for key in ("stages", "stage_lines", "changes", "plan", "plan_lines", "alarms", "findings")
    }
    return result | nothing | {"writes": False, "leased": False, "busy": holder}


def _describe(ctx: Context, definition: Definition, planned: RunPlan, run_id: str) -> Record:
    infra, stages = read_infrastructure(ctx), planned.stages
    cluster = describe_cluster(ctx, infra, planned.cloud.diffs, {pool.name: pool for pool in definition.pools})
    if definition.install.kubernetes:
        cluster = with_kubernetes(
            cluster, ctx.seen, _kubeconfig_of(ctx, definition).path, planned.lacks, definition.install.backups
        )
    changes = describe_changes(ctx, stages, with_optional=not definition.under_way)
    exists = bool(infra.anchor or any(cluster[key] for key in ("machines", "kept_volumes", "orphans")))
    findings = [*findings_of(ctx, cluster, changes, definition), *ctx.plan.deferred, *ctx.plan.all_problems()]
    return {
        "run_id": run_id,
        "stages": [stage.as_record(run_id) for stage in stages],
        "stage_lines": [f"{number}. {stage.name}" for number, stage in enumerate(stages, 1)],
        "changes": changes,
        "gated": bool(definition.gates.defined or definition.before_delete),
        "cluster": cluster,
        "exists": exists,
        "findings": findings if exists else [no_such_cluster(ctx)],
        "alarms": planned.alarms,
        "busy": None,
        "holds_lease": False,
        "table": cluster_table(cluster) if exists else [no_such_cluster(ctx)],
    }


PLAN = Module(OS_CAPO_PLAN, _prepare, writes=False)
