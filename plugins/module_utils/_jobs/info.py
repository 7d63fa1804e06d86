# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The work of os_capo_info."""

from __future__ import annotations

from collections.abc import Callable

from .._apply.engine import Engine
from .._model.kinds import KINDS, NETWORK, VOLUME
from .._model.marks import LEASE, Slot, mark_of
from .._model.snapshot import Query, Record, Snapshot
from .._plan.common.context import Context
from .._plan.common.infrastructure import read_infrastructure
from .._report.clusters import describe_cluster
from .._report.text import cluster_table
from .._spec.fields import Fields
from .._spec.modules import OS_CAPO_INFO, InfoCall
from .._spec.run import Run
from .call import Module

_MARKED = ("server", *(name for name, kind in KINDS.items() if kind.of_cluster and kind.service == NETWORK))


def _prepare(fields: Fields, run: Run) -> Callable[[Engine], Record]:
    given = InfoCall.read(fields)
    name, role, asked_id = given.cluster, given.role, given.server
    fields.problems.raise_any()

    def describe(engine: Engine) -> list[Record]:
        snapshot, found = engine.snapshot, []
        for owner in [Slot(name)] if name else _owners(snapshot):
            ctx = Context.start(snapshot, run, fields.problems, owner, Query("server"), with_volumes=True)
            if not name:
                ctx.owned.volume_query = Query("volume")
            ctx.owned.need(*_MARKED, "volume", "server_group")
            kinds = (*_MARKED, *(["volume"] if ctx.owned.with_volumes else []))
            if any(resource.mark.part != LEASE for kind in kinds for resource in ctx.owned.all(kind)):
                found.append(describe_cluster(ctx, read_infrastructure(ctx), {}, {}))
            engine.journal.warnings += ctx.plan.problems.lines()
        return found

    def work(engine: Engine) -> Record:
        clusters = _with_lone_machines_together(engine.reading(lambda: describe(engine)))
        for cluster in clusters:
            machines = (each for each in cluster["machines"] if role in (None, each["role"]))
            cluster["machines"] = [each for each in machines if asked_id in (None, each["id"])]
        clusters = [cluster for cluster in clusters if cluster["machines"] or not asked_id]
        return {"clusters": clusters, "table": [line for cluster in clusters for line in cluster_table(cluster)]}

    return work


def _owners(snapshot: Snapshot) -> list[Slot]:
    queries = [snapshot.listing(kind) for kind in (*_MARKED, *(["volume"] if VOLUME in snapshot.services else []))]
    snapshot.need(queries)
    marks = (mark_of(query.kind, record) for query in queries for record in snapshot.read(query))
    slots = {mark.slot for mark in marks if mark}
    return sorted({Slot(slot.cluster) if slot.cluster else slot for slot in slots}, key=lambda slot: slot.owner)


def _with_lone_machines_together(found: list[Record]) -> list[Record]:
    """Machines of no cluster come last, in one entry whose name is null."""
    lone = [each for each in found if not each["name"]]
    together: Record = {
        key: [item for each in lone for item in each[key]] for key in ("machines", "kept_volumes", "orphans", "faults")
    }
    together["ssh_config"] = "\n".join(each["ssh_config"] for each in lone)
    return [each for each in found if each["name"]] + [each | together | {"name": None} for each in lone[:1]]


INFO = Module(OS_CAPO_INFO, _prepare, writes=False)
