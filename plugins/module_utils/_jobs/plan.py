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
from .._spec.cluster import read_cluster
from .._spec.definition import DEFINITION_OPTIONS, split_definition
from .._spec.fields import Fields, to_choice, to_text
from .._spec.pool import BASTION, PoolSpec, check_name_length, read_bastion, read_pool, read_pool_name
from .._spec.problems import Refused, nearest
from .._spec.run import Run
from .call import Module
from .machines import read_cluster_name, stop_unless_named

_PARTS = ("cluster", "bastion", "pools")
_GATES = ("kubeconfig", "before_delete", "after_create")
_OPTIONS = (
    *(*DEFINITION_OPTIONS, *_GATES, "cloud_only", "force", "only_pools", "replace_machines", "replace"),
    *("reuse_volumes", "purge_volumes", "prune", "parts", "on_problem", "timeout", "concurrency", "run_id", "stage"),
)


def read_definition(fields: Fields, name: str) -> Definition:
    parts = fields.values("parts", lambda value: to_choice(value, _PARTS)) or _PARTS
    if parts == (BASTION,):  # asking for the bastion alone is enough to get one
        fields.raw.setdefault(BASTION, {})
    split = split_definition(fields)
    check_name_length(fields, f"{name}-{BASTION}")
    pools: list[PoolSpec] = []
    absent = []
    for raw in split.pools:
        pool = Fields(raw, f"pools[{raw.get('name') or ''}]", None, fields.problems)
        if raw["state"] == "absent":
            absent.append(read_pool_name(pool))
        else:
            pools.append(read_pool(pool, name))
    names = [*(pool.name for pool in pools), *absent]
    only = fields.values("only_pools", to_text) or None
    for unknown in sorted(set(only or ()) - {*names, BASTION}):
        fields.refuse("only_pools", f"there is no pool {unknown!r}; {nearest(unknown, [*names, BASTION])}")

    def chosen(part: str, pool: str) -> bool:
        return bool(pool) and part in parts and (not only or pool in only)

    has_bastion = bool(split.bastion and split.bastion["state"] == "present")
    bastion = read_bastion(Fields(split.bastion, BASTION, None, fields.problems), name) if has_bastion else None
    cluster = read_cluster(Fields(split.cluster, "", None, fields.problems))
    for rule in cluster.security.rules if cluster.security and split.bastion and not has_bastion else ():
        if BASTION in rule.remote_roles:
            fields.problems.add(f"{rule.where}.remote_roles", "names the bastion, which is not enabled")
    roll, cloud_only = bool(fields.flag("replace")), bool(fields.flag("cloud_only"))
    named = (fields.values("replace_machines", to_text) or ()) if roll else ()
    defined = [gate for gate, option in GATE_OPTIONS.items() if fields.given(option)]
    return Definition(
        cluster=cluster if "cluster" in parts else None,
        bastion=bastion if chosen(BASTION, BASTION) else None,
        bastion_absent=bool(split.bastion) and not has_bastion and chosen(BASTION, BASTION) and not roll,
        pools=[pool for pool in pools if chosen("pools", pool.name)],
        absent_pools=[each for each in absent if chosen("pools", each) and not roll],
        all_pool_names=names if "pools" in parts and fields.given("pools") else None,
        roll=roll,
        outdated=roll and not named,
        named=() if fields.given("stage") else named,  # in mid-run, a machine that is done would count again
        gates=Gates.of(defined, rolling=roll, cloud_only=cloud_only),
        before_delete=fields.given("before_delete"),
        cloud_only=cloud_only,
        prune=bool(fields.flag("prune")) and "cluster" in parts,
    )


def _prepare(fields: Fields, run: Run) -> Callable[[Engine], Record]:
    name = read_cluster_name(fields, "name")
    definition = read_definition(fields, name)
    lenient = fields.choice("on_problem", ("fail", "warn")) == "warn" or run.stage is not None
    run_id = fields.text("run_id") or run.id
    if not name:
        stop_unless_named(fields, "name")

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
        job = Job(
            Slot(name), Query("server"), True, whole_run, fields.problems, plan, ("server", "server_group", "router")
        )
        ctx, report = engine.plan(job, capacity=not lenient)
        problems = ctx.plan.all_problems()
        engine.journal.warnings += ctx.plan.warnings
        if fields.problems.lines() or (problems and not lenient):
            raise Refused(problems)
        steps = engine.journal.planned = ctx.plan.summary()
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


PLAN = Module(_OPTIONS, _prepare, writes=False)
