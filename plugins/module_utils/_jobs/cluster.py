# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The work of os_capo_cluster."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from .._apply.engine import Engine, Job, Report
from .._model.marks import Slot, mark_of
from .._model.snapshot import Query, Record
from .._plan.cluster.cluster import plan_cluster
from .._plan.common.context import Context
from .._plan.common.infrastructure import read_infrastructure
from .._plan.orphans import plan_prune
from .._plan.rehearsal import name_of_the_copy
from .._plan.service_balancers import claims_volumes
from .._plan.teardown import plan_teardown
from .._report.changes import describe_changes
from .._report.clusters import describe_infrastructure, no_such_cluster
from .._report.machines import kept_volumes
from .._report.plan_text import step_line
from .._spec.cluster import ClusterSpec
from .._spec.fields import Fields, to_flag
from .._spec.modules import OS_CAPO_CLUSTER, NamedCluster
from .._spec.pool import BASTION, check_name_length
from .._spec.problems import Problems
from .._spec.run import Run
from .call import Module, converging
from .machines import stop_unless_named


def _cluster_job(fields: Fields, run: Run) -> Job[Report]:
    name = NamedCluster.read(fields).name
    spec = ClusterSpec.read(fields) if run.present else None
    if spec:
        check_name_length(fields, f"{name}-{BASTION}")
    stop_unless_named(fields, "name")

    protected = bool(fields.value("protected", to_flag))
    first: list[list[Record]] = []  # the changes of a teardown, before any is made

    def plan(ctx: Context) -> Report:
        infra = read_infrastructure(ctx)
        if not spec:
            plan_teardown(ctx, infra, protected=protected)
            if not first:
                first.append(describe_changes(ctx))
            return lambda: _after_teardown(ctx, first[0])
        plan_cluster(ctx, spec, infra)
        if run.prune:
            plan_prune(ctx, infra)
        return lambda: {"cluster": describe_infrastructure(ctx, read_infrastructure(ctx))}

    everything = run.prune or not spec
    also_reads = ("router", "server") if everything else ("router",)
    return Job(Slot(name), Query("server"), everything, run, fields.problems, plan, also_reads)


def _after_teardown(ctx: Context, changes: list[Record]) -> Record:
    """In check mode the steps are still to come, and the summary lists them."""
    kept = kept_volumes(ctx)
    steps = [step_line(step) for step in ctx.plan.summary() if step["action"] == "delete"]
    leftovers = []
    if ctx.plan.leftovers:
        leftovers += ["The run would then fail, since this stays:", *ctx.plan.leftovers]
    if kept and not ctx.run.purge_volumes:
        leftovers.append("These volumes are kept; capo_cluster_purge_volumes=true deletes them:")
        leftovers += [f"{volume['name']} ({volume['size']} GiB, {volume['id']})" for volume in kept]
    if claimed := claims_volumes(ctx) if changes else []:
        leftovers.append("These volumes hold the data of its claims, and stay until you delete them:")
        leftovers += [f"{_claim_of(each)} ({each['size']} GiB, {each['id']})" for each in claimed]
    if not (changes or kept or ctx.plan.leftovers):
        summary = [no_such_cluster(ctx)]
    elif steps:
        summary = ["Still to do:", *steps, *leftovers]
    elif ctx.plan.leftovers:
        summary = leftovers
    else:
        summary = [f"The cluster {ctx.cluster} is gone.", *leftovers]
    result = {"cluster": None, "location": ctx.snapshot.location, "kept_volumes": kept}
    return result | {"summary": summary, "leftovers": leftovers, "changes": changes}


def _claim_of(volume: Record) -> str:
    parts = [volume["metadata"].get(f"csi.storage.k8s.io/pvc/{key}") for key in ("namespace", "name")]
    return "/".join(parts) if all(parts) else volume["name"]


def has_a_copy(engine: Engine, cluster: str) -> bool:
    """All else of a rehearsal's copy comes after its lease and its groups, and goes before them."""
    marks = (mark_of("security_group", each) for each in engine.groups())
    return any(each and each.slot.cluster == name_of_the_copy(cluster) for each in marks)


def clearing_the_copy(engine: Engine, cluster: str) -> Job[None]:
    run = replace(engine.run, state="absent", purge_volumes=True, purge_services=False, stage=None)
    owner = Slot(name_of_the_copy(cluster))
    return Job(owner, Query("server"), True, run, Problems(), lambda ctx: plan_teardown(ctx, read_infrastructure(ctx)))


def _prepare(fields: Fields, run: Run) -> Callable[[Engine], Record]:
    converge, name = converging(_cluster_job)(fields, run), NamedCluster.read(fields).name

    def work(engine: Engine) -> Record:
        """A destroy also clears what a killed rehearsal has left."""
        result = converge(engine)
        if run.present or not has_a_copy(engine, name):
            return result
        job = clearing_the_copy(engine, name)
        changes = engine.reading(partial(describe_changes, engine.plan(job, capacity=False)[0]))
        if not engine.host.check_mode:
            with engine.holding(job.owner, needed=True):
                engine.settle(job)
        return result | {"changes": [*result["changes"], *changes]}

    return work


CLUSTER = Module(OS_CAPO_CLUSTER, _prepare)
