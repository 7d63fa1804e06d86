# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The work of os_capo_plan."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from .._apply.engine import Engine, Job
from .._model.marks import Slot
from .._model.snapshot import Query, Record
from .._model.survey import Survey
from .._plan.common.context import Context
from .._plan.common.infrastructure import read_infrastructure
from .._plan.definition import CLUSTER, Definition, DefinitionPlan, plan_definition
from .._plan.kubernetes.checks import check_kubernetes
from .._plan.kubernetes.control_plane import dead_machines
from .._plan.kubernetes.nodes import plan_kubernetes
from .._plan.stages import plan_stages
from .._report.changes import describe_changes
from .._report.clusters import describe_cluster, no_such_cluster, with_survey
from .._report.findings import findings_of
from .._report.plan_text import step_line
from .._report.text import cluster_table
from .._report.work import describe_work
from .._spec.fields import Fields
from .._spec.modules import OS_CAPO_PLAN, PlanCall
from .._spec.problems import Failure, Refused
from .._spec.run import Run
from .call import Module
from .definition import read_definition
from .machines import stop_unless_named


def _prepare(fields: Fields, run: Run) -> Callable[[Engine], Record]:
    given, definition = PlanCall.read(fields), read_definition(fields, run)
    name, run_id = given.name, run.run_id or run.id
    lenient = given.on_problem == "warn" or run.stage is not None
    if not name:
        stop_unless_named(fields, "name")

    kubernetes = definition.install.kubernetes
    if given.restore and not kubernetes:
        fields.require("kubernetes")
    # Not in mid-run: a controller in the cluster may have changed at once what was just applied.
    with_addons = definition.applies_addons and not run.stage
    if kubernetes:
        from .survey import prepare_survey  # only now, since Ansible compiles it anew for each run

        thorough = (definition.roll or given.on_problem == "warn") and not run.stage
        take_survey = prepare_survey(name, definition, fields.problems, with_addons=with_addons, thorough=thorough)

    # Read side by side with the rest, and not one after another as the planner comes to them.
    reads = ["server", "server_group", "router"]
    if definition.cluster and definition.cluster.api.load_balancer:
        reads += ["load_balancer", "listener", "balancer_pool"]

    def plan_the_cloud(engine: Engine, wanted: Definition) -> tuple[Context, DefinitionPlan]:
        def plan(ctx: Context) -> DefinitionPlan:
            planned = plan_definition(ctx, wanted)
            if kubernetes:
                check_kubernetes(ctx, wanted, planned)
            return planned

        job = Job(Slot(name), Query("server"), True, replace(run, stage=None), fields.problems, plan, tuple(reads))
        return engine.plan(job, capacity=not lenient)

    def survey(engine: Engine) -> Record:
        ctx, planned = plan_the_cloud(engine, definition)
        seen = Survey()
        if kubernetes and not fields.problems.lines():
            seen = take_survey(engine, ctx, planned, fetch=given.in_role and not engine.host.check_mode)
            if dead := dead_machines(ctx, definition, seen):
                ctx, planned = plan_the_cloud(engine, replace(definition, named=dead))
            with ctx.plan.concerning(CLUSTER):
                plan_kubernetes(ctx, definition, planned, kubernetes, seen, compared=with_addons)
        problems = ctx.plan.all_problems()
        if fields.problems.lines():
            raise Refused(problems)
        if not run.stage:  # else the run's first plan has given them
            engine.journal.warnings += ctx.plan.warnings  # they may say why a run is refused
        if problems and not lenient:
            raise Refused(problems)
        steps = engine.journal.planned = ctx.plan.summary(with_optional=not run.stage)
        engine.journal.warnings += problems + [f"This would stay: {each}." for each in ctx.plan.leftovers]
        result = engine.reading(lambda: _describe(ctx, definition, planned, seen, run_id))
        engine.journal.changes = result["changes"]
        return result | {
            "plan": steps,
            "plan_lines": [step_line(step) for step in steps],
            "writes": any(step["action"] != "wait" for step in steps),
            "leased": bool(engine.lease(Slot(name)).among(engine.groups())[1]),
        }

    return partial(_under_the_lease, Slot(name), survey) if given.in_role and not run.stage else survey


def _under_the_lease(cluster: Slot, survey: Callable[[Engine], Record], engine: Engine) -> Record:
    """A plan with work ends with the lease held, and with nobody else's work between the two."""
    result = survey(engine)
    if engine.host.check_mode or not (result["stages"] or result["leased"]):
        return result
    lease = engine.lease(cluster)
    engine.acquire(lease)
    try:
        if result["leased"] or lease.met_a_rival:
            engine.journal.warnings.clear()
            engine.snapshot.forget()
            result = survey(engine)
    except Failure:
        lease.release()
        raise
    finally:
        lease.stop_renewing()
    return result | {"holds_lease": lease.held}


def _describe(ctx: Context, definition: Definition, planned: DefinitionPlan, seen: Survey, run_id: str) -> Record:
    infra, stages = read_infrastructure(ctx), plan_stages(ctx, definition, planned, run_id)
    cluster = describe_cluster(ctx, infra, planned.diffs, {pool.name: pool for pool in definition.pools})
    if definition.install.kubernetes:
        cluster = with_survey(cluster, seen, definition.install.kubeconfig_path(ctx.cluster))
    changes = describe_changes(ctx, stages, with_optional=not definition.under_way)
    exists = bool(infra.anchor or any(cluster[key] for key in ("machines", "kept_volumes", "orphans")))
    findings = [*findings_of(cluster, changes), *ctx.plan.deferred, *ctx.plan.all_problems()]
    return {
        "run_id": run_id,
        "stages": stages,
        "stage_lines": [f"{number}. {stage['name']}" for number, stage in enumerate(stages, 1)],
        "changes": changes,
        "gated": bool(definition.gates.defined or definition.before_delete),
        "work": describe_work(planned, rolling=definition.roll),
        "cluster": cluster,
        "exists": exists,
        "findings": findings if exists else [no_such_cluster(ctx)],
        "holds_lease": False,
        "table": cluster_table(cluster) if exists else [no_such_cluster(ctx)],
    }


PLAN = Module(OS_CAPO_PLAN, _prepare, writes=False)
