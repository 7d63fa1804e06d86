# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The work of os_capo_kubernetes, and the look at Kubernetes that os_capo_plan takes."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from datetime import UTC, datetime

from .._apply.engine import Engine, Job, Report
from .._kubeadm.actions import Actions
from .._kubeadm.cluster import Cluster, read_cluster
from .._kubeadm.inputs import Addon, check_controller, read_addons
from .._kubeadm.machines import Machines
from .._kubeadm.manifests import cloud_config
from .._kubeadm.ssh import Connections
from .._kubeadm.surroundings import Surroundings
from .._kubeadm.survey import survey
from .._model.marks import Note, Slot
from .._model.snapshot import Query, Record
from .._model.survey import Survey
from .._plan.common import marked
from .._plan.common.context import Context
from .._plan.common.infrastructure import read_infrastructure
from .._plan.definition import Definition, DefinitionPlan
from .._plan.kubernetes import opens_the_way
from .._report.machines import describe_machine
from .._spec.fields import Fields
from .._spec.modules import OS_CAPO_KUBERNETES, KubernetesCall
from .._spec.problems import Failure, Problems
from .._spec.run import Run
from .call import Module
from .definition import read_definition

_ONLY_READ = {"ready", "kubeconfig"}


def _cluster_of(ctx: Context, definition: Definition) -> Cluster | None:
    infra = read_infrastructure(ctx)
    machines = [describe_machine(ctx, infra, each) for each in ctx.owned.machines() if each.server and not each.deleted]
    return read_cluster(ctx, infra, machines, definition.install, definition.node_settings, definition.dns_name)


@contextmanager
def _machines(engine: Engine, cluster: Cluster) -> Iterator[Machines]:
    def is_gone(server_id: str) -> bool:
        server = engine.reading(lambda: engine.snapshot.get("server", server_id))
        return not server or server["status"] in ("DELETED", "SOFT_DELETED")

    def tell(action: str, kind: str, name: str, reason: str) -> None:
        now = datetime.now(UTC).isoformat(timespec="milliseconds")
        engine.journal.events.append({"action": action, "kind": kind, "name": name, "reason": reason, "time": now})

    around = Surroundings(
        engine.cloud.console_log, is_gone, engine.guard, tell, engine.host.say, engine.journal.warnings.append
    )
    with Connections(around, cluster.install.ssh_private_key_file) as connections:
        yield Machines(cluster, connections, around)


def _with_cloud_config(engine: Engine, cluster: Cluster, addons: list[Addon]) -> list[Addon]:
    secret = cloud_config(cluster, engine.cloud.http.login.auth_url, engine.snapshot.region)
    return [secret, *addons] if secret else addons


def prepare_survey(
    name: str, definition: Definition, problems: Problems, *, with_addons: bool
) -> Callable[[Engine, Context, DefinitionPlan], Survey]:
    """Notes what the controller lacks, and returns the work to do once the cloud is read."""
    check_controller(name, definition.install, problems)
    addons = read_addons(definition.install, problems) if with_addons else []

    def take(engine: Engine, ctx: Context, planned: DefinitionPlan) -> Survey:
        if not (cluster := engine.reading(lambda: _cluster_of(ctx, definition))):
            return Survey()
        if opens_the_way(ctx, planned) and not cluster.has_public_way_in:
            # A private address may well be some other computer's, where the controller stands.
            return Survey(unknown="The way to its machines is yet to be made." if cluster.initialised else None)
        with _machines(engine, cluster) as machines:
            return survey(machines, _with_cloud_config(engine, cluster, addons) if with_addons else [])

    return take


def _prepare(fields: Fields, run: Run) -> Callable[[Engine], Record]:
    given, definition = KubernetesCall.read(fields), read_definition(fields, run)
    if not definition.install.kubernetes:
        fields.require("kubernetes")
    check_controller(given.name, definition.install, fields.problems)
    addons = read_addons(definition.install, fields.problems) if "addons" in given.actions else []
    fields.problems.raise_any()

    def job(plan: Callable[[Context], Report]) -> Job:
        return Job(Slot(given.name), Query("server"), False, replace(run, stage=None), fields.problems, plan)

    def note_initialised(ctx: Context) -> Report:
        if anchor := read_infrastructure(ctx).anchor:
            marked.update(ctx, anchor, notes={Note.INITIALISED: "1"}, reason="Kubernetes is initialised")
        return dict

    def work(engine: Engine) -> Record:
        with ExitStack() as stack:
            stack.enter_context(engine.holding(Slot(given.name), needed=bool(set(given.actions) - _ONLY_READ)))
            ctx = engine.plan(job(lambda ctx: dict), capacity=False)[0]
            cluster = engine.reading(lambda: _cluster_of(ctx, definition))
            if not cluster or not read_infrastructure(ctx).note(Note.POD_CIDR):
                raise Failure(f"The cluster {given.name} is not set up for Kubernetes; run the playbook cluster.")
            names = (
                list(given.machines)
                if fields.given("machines")
                else [each.name for each in cluster.members if each.settings]
            )
            machines = stack.enter_context(_machines(engine, cluster))
            actions = Actions(machines, names)
            by_name: dict[str, Callable[[], None]] = {
                "drain": actions.drain,
                "forget": actions.forget,
                "join": lambda: actions.join(lambda: engine.carry_out(job(note_initialised))),
                "addons": lambda: actions.apply_addons(_with_cloud_config(engine, cluster, addons)),
                "ready": actions.await_ready,
                "kubeconfig": actions.fetch_kubeconfig,
            }
            for name in (name for name in by_name if name in given.actions):
                by_name[name]()
        return {"kubeconfig": str(cluster.kubeconfig_path)}

    return lambda engine: {} if engine.host.check_mode else work(engine)


KUBERNETES = Module(OS_CAPO_KUBERNETES, _prepare)
