# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The work of os_capo_plan."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from .._apply.engine import Engine, Job, Report
from .._model.gates import GATE_OPTIONS, Gates
from .._model.marks import Slot
from .._model.snapshot import Query, Record
from .._plan.common.context import Context
from .._plan.common.infrastructure import read_infrastructure
from .._plan.definition import Definition, plan_definition
from .._plan.stages import plan_stages
from .._report.clusters import describe_cluster
from .._report.text import cluster_table, step_line
from .._report.work import describe_work
from .._spec.cluster import ClusterSpec
from .._spec.definition import MOST_MACHINES, split_definition
from .._spec.fields import Fields
from .._spec.modules import OS_CAPO_PLAN, PARTS, PlanCall, RolloutSpec
from .._spec.pool import BASTION, PoolName, PoolSpec, check_name_length, read_bastion, read_pool
from .._spec.problems import Refused, nearest
from .._spec.run import Run
from .call import Module
from .machines import stop_unless_named


def read_definition(fields: Fields, run: Run) -> Definition:
    given, rollout = PlanCall.read(fields), RolloutSpec.read(fields)
    parts = given.parts or PARTS
    if parts == (BASTION,):  # asking for the bastion alone is enough to get one
        fields.raw.setdefault(BASTION, {})
    split = split_definition(fields)
    check_name_length(fields, f"{given.name}-{BASTION}")
    pools, absent = _read_pools(fields, split.pools, given.name)
    names = [*(pool.name for pool in pools), *absent]
    for unknown in sorted(set(rollout.only_pools) - {*names, BASTION}):
        fields.refuse("only_pools", f"there is no pool {unknown!r}; {nearest(unknown, [*names, BASTION])}")

    def chosen(part: str, pool: str) -> bool:
        return bool(pool) and part in parts and (not rollout.only_pools or pool in rollout.only_pools)

    bastion = None
    bastion_absent = bool(split.bastion and split.bastion["state"] == "absent")
    if split.bastion and not bastion_absent:
        bastion = read_bastion(Fields(split.bastion, BASTION, None, fields.problems), given.name)
    cluster = ClusterSpec.read(Fields(split.cluster, "", None, fields.problems))
    if cluster.security and bastion_absent:
        for rule in cluster.security.rules:
            if BASTION in rule.remote_roles:
                fields.problems.add(f"{rule.where}.remote_roles", "names the bastion, which is not enabled")
    named = rollout.replace_machines if run.replace else ()
    gates = [gate for gate, option in GATE_OPTIONS.items() if getattr(rollout, option)]
    return Definition(
        cluster=cluster if "cluster" in parts else None,
        bastion=bastion if chosen(BASTION, BASTION) else None,
        bastion_absent=bastion_absent and chosen(BASTION, BASTION) and not run.replace,
        pools=[pool for pool in pools if chosen("pools", pool.name)],
        absent_pools=[each for each in absent if chosen("pools", each) and not run.replace],
        all_pool_names=names if "pools" in parts and fields.given("pools") else None,
        roll=run.replace,
        outdated=run.replace and not named,
        named=() if run.stage else named,  # in mid-run, a machine that is done would count again
        gates=Gates.of(gates, rolling=run.replace, cloud_only=rollout.cloud_only),
        before_delete=bool(rollout.before_delete),
        cloud_only=rollout.cloud_only,
        prune=run.prune and "cluster" in parts,
    )


def _read_pools(fields: Fields, arguments: list[Record], cluster: str) -> tuple[list[PoolSpec], list[str]]:
    """Returns those that are present, and the names of those that are absent."""
    present, absent = [], []
    for raw in arguments:
        pool = Fields(raw, f"pools[{raw.get('name') or ''}]", None, fields.problems)
        if raw["state"] == "absent":
            absent.append(PoolName.read(pool).name)
        else:
            present.append(read_pool(pool, cluster))
    if (total := sum(pool.size or 0 for pool in present)) > MOST_MACHINES:
        fields.refuse("pools", f"have {total} machines in all; the most is {MOST_MACHINES}")
        fields.problems.raise_any()
    return present, absent


def _prepare(fields: Fields, run: Run) -> Callable[[Engine], Record]:
    given, definition = PlanCall.read(fields), read_definition(fields, run)
    name, run_id = given.name, run.run_id or run.id
    lenient = given.on_problem == "warn" or run.stage is not None
    if not name:
        stop_unless_named(fields, "name")

    # Read side by side with the rest, and not one after another as the planner comes to them.
    reads = ["server", "server_group", "router"]
    if definition.cluster and definition.cluster.api.load_balancer:
        reads += ["load_balancer", "listener", "balancer_pool"]

    def plan(ctx: Context) -> Report:
        planned = plan_definition(ctx, definition)
        specs = {pool.name: pool for pool in definition.pools}
        return lambda: {
            "stages": plan_stages(ctx, definition, planned, run_id),
            "gated": bool(definition.gates.defined or definition.before_delete),
            "work": describe_work(planned, rolling=definition.roll),
            "cluster": describe_cluster(ctx, read_infrastructure(ctx), planned.diffs, specs),
        }

    def survey(engine: Engine) -> Record:
        whole_run = replace(run, stage=None)
        job = Job(Slot(name), Query("server"), True, whole_run, fields.problems, plan, tuple(reads))
        ctx, report = engine.plan(job, capacity=not lenient)
        problems = ctx.plan.all_problems()
        if fields.problems.lines():
            raise Refused(problems)
        engine.journal.warnings += ctx.plan.warnings  # they may say why a run is refused
        if problems and not lenient:
            raise Refused(problems)
        steps = engine.journal.planned = ctx.plan.summary(with_optional=not run.stage)
        engine.journal.warnings += problems + [f"This would stay: {each}." for each in ctx.plan.leftovers]
        result = engine.reading(report)
        cluster = result["cluster"]
        exists = any(cluster[key] for key in ("machines", "kept_volumes", "orphans")) or read_infrastructure(ctx).anchor
        return result | {
            "plan": steps,
            "run_id": run_id,
            "plan_lines": [step_line(step) for step in steps],
            "stage_lines": [f"{number}. {stage['name']}" for number, stage in enumerate(result["stages"], 1)],
            "writes": any(step["action"] != "wait" for step in steps),
            "leased": bool(engine.lease(job.owner).among(engine.groups())[1]),
            "table": cluster_table(cluster) if exists else [f"There is no cluster {name} in this project."],
        }

    return survey


PLAN = Module(OS_CAPO_PLAN, _prepare, writes=False)
