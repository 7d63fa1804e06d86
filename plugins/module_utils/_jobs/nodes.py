# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Joins the work on a cluster's nodes to the engine, which knows the cloud."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime

from .._apply.engine import Engine, Job
from .._kubeadm.cluster import Cluster, read_cluster
from .._kubeadm.inputs import Addon
from .._kubeadm.machines import Machines
from .._kubeadm.manifests import cloud_config
from .._kubeadm.ssh import Connections
from .._kubeadm.surroundings import Surroundings
from .._model.marks import Note, Slot
from .._model.snapshot import Query
from .._plan.cluster.members import plan_serving
from .._plan.common import marked
from .._plan.common.context import Context
from .._plan.common.infrastructure import read_infrastructure
from .._report.machines import describe_machine
from .._spec.kubernetes import InstallSpec
from .._spec.nodes import NodeSettings
from .._spec.problems import Problems


def cluster_of(
    ctx: Context, install: InstallSpec, pools: Mapping[str, NodeSettings], dns_name: str | None
) -> Cluster | None:
    infra = read_infrastructure(ctx)
    machines = [describe_machine(ctx, infra, each) for each in ctx.owned.machines() if each.server and not each.deleted]
    return read_cluster(ctx, infra, machines, install, pools, dns_name)


def job_on(engine: Engine, cluster: str, add_steps: Callable[[Context], None]) -> Job[None]:
    return Job(Slot(cluster), Query("server"), False, replace(engine.run, stage=None), Problems(), add_steps)


@contextmanager
def open_machines(engine: Engine, cluster: Cluster) -> Iterator[Machines]:
    turn = threading.Lock()  # each machine has a thread, and the engine has one snapshot

    def carry_out(add_steps: Callable[[Context], None]) -> None:
        with turn:
            engine.carry_out(job_on(engine, cluster.name, add_steps))

    def is_gone(server_id: str) -> bool:
        with turn:
            server = engine.reading(lambda: engine.snapshot.get("server", server_id))
        return not server or server["status"] in ("DELETED", "SOFT_DELETED")

    def balance(names: Collection[str], serving: bool) -> None:
        carry_out(lambda ctx: plan_serving(ctx, read_infrastructure(ctx), names, serving=serving))

    def note_initialised(identity: str) -> None:
        def add_steps(ctx: Context) -> None:
            if anchor := read_infrastructure(ctx).anchor:
                notes: dict[str, str] = {Note.INITIALISED: "1" if identity == cluster.life else identity}
                marked.update(ctx, anchor, notes=notes, reason="Kubernetes is initialised")

        carry_out(add_steps)

    def tell(action: str, kind: str, name: str, reason: str) -> None:
        now = datetime.now(UTC).isoformat(timespec="milliseconds")
        engine.journal.events.append({"action": action, "kind": kind, "name": name, "reason": reason, "time": now})

    around = Surroundings(
        console=engine.cloud.console_log,
        is_gone=is_gone,
        balance=balance,
        note_initialised=note_initialised,
        guard=engine.guard,
        tell=tell,
        say=engine.host.say,
        warn=engine.journal.warnings.append,
    )
    with Connections(around, cluster.install.ssh_private_key_file) as connections:
        yield Machines(cluster, connections, around)


def with_cloud_config(engine: Engine, cluster: Cluster, addons: list[Addon]) -> list[Addon]:
    secret = cloud_config(cluster, engine.cloud.http.login.auth_url, engine.snapshot.region)
    return [secret, *addons] if secret else addons
