# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The work of os_capo_rehearsal. It only reads the real cluster, and holds the lease of the copy."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from .._apply.engine import Engine
from .._kubernetes.addons.addon import Addon
from .._kubernetes.archive import Archive
from .._kubernetes.inputs import check_controller, read_addons, read_backup, read_stored_backup
from .._kubernetes.rehearsal.rehearsal import Rehearsal
from .._model.marks import Slot
from .._model.resources import CONTROL_PLANE
from .._model.snapshot import Record
from .._model.versions import against_upgrade
from .._plan.common.infrastructure import read_infrastructure
from .._plan.definition import Definition
from .._plan.rehearsal import copy_of, name_of_the_copy, plan_copy, plan_fence
from .._spec.fields import Fields
from .._spec.kubernetes import KubernetesSpec
from .._spec.modules import OS_CAPO_REHEARSAL, NamedCluster
from .._spec.problems import Failure, Refused
from .._spec.run import Run
from .call import Module
from .cluster import clearing_the_copy, has_a_copy
from .definition import read_definition
from .nodes import cluster_of, context_of, job_on, open_session, store_of


def _prepare(fields: Fields, run: Run) -> Callable[[Engine], Record]:
    name, definition = NamedCluster.read(fields).name, read_definition(fields, run)
    install, problems = definition.install, fields.problems
    if not install.kubernetes:
        fields.require("kubernetes")
    if not any(each.role == CONTROL_PLANE for each in definition.pools):
        fields.refuse("pools", "needs the control plane's, from whose template the copy is made")
    check_controller(install, problems)
    addons = read_addons(install, problems)
    file = None if install.restores_from_the_store else read_backup(install, problems)
    problems.raise_any()

    def work(engine: Engine) -> Record:
        started, real = time.monotonic(), context_of(engine, name)
        infra = engine.reading(lambda: read_infrastructure(real))
        archive = file or read_stored_backup(store_of(engine, name, install), install, infra)
        backup, version = archive.backup, (install.kubernetes or KubernetesSpec()).version
        if backup.cluster != name:
            raise Refused([f"{install.backup_option}: {archive.path} is a backup of {backup.cluster}, not of {name}"])
        if why := against_upgrade(version, [backup.version]):
            raise Refused([f"kubernetes.version: the backup has {backup.version}, and {why}"])
        copy = _Copy(engine, name, copy_of(definition, backup.pod_cidr, backup.service_cidr))
        told = {"copy": copy.name, "backup": archive.path, "from": backup.version, "to": version}
        if engine.host.check_mode or not copy.stands:  # what is left of an earlier one would count against the quota
            copy.check()
        if engine.host.check_mode:
            return {"rehearsal": told, "checks": []}
        urls = [f"https://{infra.api_address}:{port}" for port in infra.api_ports[:1] if infra.api_address]
        rehearsal = copy.rehearse(archive, [*urls, *engine.cloud.http.login.endpoints.values()], addons)
        seconds = copy.seconds | rehearsal.seconds | {"all": round(time.monotonic() - started, 1)}
        return {
            "rehearsal": told | {"seconds": seconds, "webhooks": rehearsal.webhooks},
            "checks": rehearsal.checks.as_records(),
        }

    return work


class _Copy:
    def __init__(self, engine: Engine, original: str, definition: Definition) -> None:
        self._engine, self._definition, self._original = engine, definition, original
        self.name, self.seconds = name_of_the_copy(original), dict[str, float]()
        self._building = replace(job_on(engine, self.name, lambda ctx: plan_copy(ctx, definition)), with_volumes=True)

    @property
    def stands(self) -> bool:
        return has_a_copy(self._engine, self._original)

    def check(self) -> None:
        ctx = self._engine.plan(self._building)[0]
        if problems := ctx.plan.all_problems():
            raise Refused(problems)
        if self._engine.host.check_mode:
            self._engine.journal.planned = ctx.plan.summary()

    def rehearse(self, archive: Archive, urls: list[str], addons: Sequence[Addon]) -> Rehearsal:
        engine, definition = self._engine, self._definition
        with engine.holding(Slot(self.name), needed=True):
            engine.settle(clearing_the_copy(engine, self._original))
            try:
                start = time.monotonic()
                engine.settle(self._building)
                self.seconds["build"] = round(time.monotonic() - start, 1)
                ctx = context_of(engine, self.name)
                if not (
                    cluster := engine.reading(
                        lambda: cluster_of(ctx, definition.install, definition.node_settings, None)
                    )
                ):
                    raise Failure("The copy has no IPv4 address for its API.")
                with open_session(engine, cluster) as session:
                    rehearsal = Rehearsal(session, archive)
                    rehearsal.run(lambda: engine.settle(job_on(engine, self.name, plan_fence)), urls, addons)
            except Failure:
                with suppress(Failure):  # the first failure is the one to report
                    engine.settle(clearing_the_copy(engine, self._original))
                raise
            engine.settle(clearing_the_copy(engine, self._original))
        return rehearsal


REHEARSAL = Module(OS_CAPO_REHEARSAL, _prepare)
