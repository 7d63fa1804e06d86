# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The work of os_capo_kubernetes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict

from .._apply.engine import Engine
from .._kubeadm.actions import Actions
from .._kubeadm.inputs import against_restoring, check_controller, read_addons, read_backup
from .._model.marks import Note, Slot
from .._model.snapshot import Record
from .._plan.common.infrastructure import read_infrastructure
from .._spec.fields import Fields
from .._spec.modules import ACTIONS, OS_CAPO_KUBERNETES, KubernetesCall
from .._spec.problems import Failure
from .._spec.run import Run
from .call import Module
from .definition import read_definition
from .nodes import cluster_of, job_on, open_machines, with_cloud_config

_ONLY_READ = {"check", "backup", "ready", "kubeconfig"}


def _prepare(fields: Fields, run: Run) -> Callable[[Engine], Record]:
    given, definition = KubernetesCall.read(fields), read_definition(fields, run)
    install, wanted = definition.install, set(given.actions)
    if not install.kubernetes:
        fields.require("kubernetes")
    if "backup" in wanted:
        fields.require("backup_path")
    check_controller(given.name, install, fields.problems)
    addons = read_addons(install, fields.problems) if "addons" in wanted else []
    archive = read_backup(install, fields.problems) if "restore" in wanted else None
    fields.problems.raise_any()

    def work(engine: Engine) -> Record:
        ctx = engine.plan(job_on(engine, given.name, lambda ctx: None), capacity=False)[0]
        cluster = engine.reading(
            lambda: cluster_of(ctx, definition.install, definition.node_settings, definition.dns_name)
        )
        if not cluster or not read_infrastructure(ctx).note(Note.POD_CIDR):
            raise Failure(f"The cluster {given.name} is not set up for Kubernetes; run the playbook cluster.")
        if archive and (why := against_restoring(archive, given.name, read_infrastructure(ctx))):
            raise Failure(f"backup_path: {why}")
        names = given.machines if fields.given("machines") else [each.name for each in cluster.members if each.settings]
        result: Record = {"kubeconfig": str(cluster.kubeconfig_path)}

        def back_up() -> None:
            if install.archive_path:
                backup = actions.back_up(install.archive_path, handover="leave" in wanted)
                result["backup"] = {"path": str(install.archive_path), **asdict(backup)}

        with open_machines(engine, cluster) as machines:
            actions = Actions(machines, names)
            by_name: dict[str, Callable[[], None]] = {
                "renew": actions.renew,
                "configure": actions.configure,
                "check": actions.check,
                "upgrade": actions.upgrade,
                "drain": actions.drain,
                "leave": lambda: actions.leave(through_a_backup="backup" in wanted),
                "backup": back_up,
                "update": actions.update,
                "forget": actions.forget,
                "restore": lambda: actions.restore(archive) if archive else None,
                "join": actions.join,
                "addons": lambda: actions.apply_addons(with_cloud_config(engine, cluster, addons)),
                "ready": actions.await_ready,
                "kubeconfig": actions.fetch_kubeconfig,
            }
            for name in (name for name in ACTIONS if name in wanted):
                by_name[name]()
        return result

    def leased(engine: Engine) -> Record:
        with engine.holding(Slot(given.name), needed=bool(wanted - _ONLY_READ)):
            return work(engine)

    return lambda engine: {} if engine.host.check_mode else leased(engine)


KUBERNETES = Module(OS_CAPO_KUBERNETES, _prepare)
