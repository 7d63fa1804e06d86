# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The work of os_capo_kubernetes."""

from __future__ import annotations

from collections.abc import Collection

from .._apply.engine import Engine
from .._kubernetes.client.errors import KubeError
from .._kubernetes.cluster import Cluster
from .._kubernetes.inputs import (
    against_restoring,
    check_controller,
    out_of_reach,
    read_addons,
    read_backup,
    read_stored_backup,
)
from .._kubernetes.phases.call import PhaseCall
from .._kubernetes.phases.table import run_phases
from .._model.marks import Note, Slot
from .._model.phases import Phase
from .._model.snapshot import Record
from .._plan.common.infrastructure import read_infrastructure
from .._spec.fields import Fields
from .._spec.install import InstallSpec
from .._spec.modules import OS_CAPO_KUBERNETES, KubernetesCall
from .._spec.problems import Failure, Refused, nearest
from .._spec.run import Run
from .call import Module
from .definition import read_definition
from .nodes import cluster_of, context_of, open_session, store_of

# These change no machine, so they need not keep other runs out.
_WITHOUT_THE_LEASE = {
    Phase.CHECK_QUORUM,
    Phase.BACK_UP,
    Phase.STORE_BACKUP,
    Phase.VERIFY,
    Phase.FETCH_KUBECONFIG,
    Phase.WRITE_LOGIN,
}
_WITH_THE_KUBECONFIG = {Phase.RENEW, Phase.JOIN, Phase.APPLY_ADDONS, Phase.BEGIN_ROTATION, Phase.FETCH_KUBECONFIG}
_NEEDS = {
    Phase.BACK_UP: ("backup_path",),
    Phase.STORE_BACKUP: ("backups",),
    Phase.WRITE_LOGIN: ("login_user", "login_dest"),
    **dict.fromkeys((Phase.REBOOT, Phase.FENCE), ("machines",)),
}
_WITH_ADDONS = {Phase.APPLY_BUILTINS, Phase.END_ROTATION, Phase.APPLY_ADDONS, Phase.AWAIT_ADDONS, Phase.VERIFY}


class _Call:
    """Reads all that it can on the controller, before the cloud is asked anything."""

    def __init__(self, fields: Fields, run: Run) -> None:
        self._given, self._definition = KubernetesCall.read(fields), read_definition(fields, run)
        self._run, self._has_names, install = run, fields.given("machines"), self._definition.install
        self._phases = phases = _phases_of(self._given, install)
        fields.require(*(option for phase in phases for option in _NEEDS.get(phase, ())))
        if not install.kubernetes:
            fields.require("kubernetes")
        check_controller(install, fields.problems)
        lenient = bool(run.stage or Phase.RESTORE in phases)  # a plan has judged them, and a backup holds its own
        self._addons = read_addons(install, fields.problems, lenient=lenient) if phases & _WITH_ADDONS else []
        for problem in out_of_reach(self._addons) if not (lenient or Phase.VERIFY in phases) else ():
            fields.problems.add("", problem)
        restores_a_file = Phase.RESTORE in phases and not install.restores_from_the_store
        self._archive = read_backup(install, fields.problems) if restores_a_file else None
        fields.problems.raise_any()

    def __call__(self, engine: Engine) -> Record:
        given, stage, phases = self._given, self._run.stage, self._phases
        if engine.host.check_mode:
            return {}
        if not stage:  # bad input is refused before the lease is written
            self._read(engine)
        writes = bool(phases - _WITHOUT_THE_LEASE)
        with engine.holding(Slot(given.name), needed=writes):
            cluster, names = self._read(engine)
            with open_session(engine, cluster, stores_keys=writes) as session:
                call = PhaseCall(session, phases, names, self._addons, self._archive, staged=bool(stage), login=given)
                call.store = store_of(engine, given.name, cluster.install)
                call.notes = stage.notes if stage else call.notes
                call.discard_local_volumes = self._definition.discard_local_volumes
                try:
                    run_phases(call)
                except KubeError as error:
                    raise Failure(str(error)) from None
        return {"kubeconfig": str(cluster.kubeconfig.path), **call.result}

    def _read(self, engine: Engine) -> tuple[Cluster, frozenset[str]]:
        given, definition, phases, install = self._given, self._definition, self._phases, self._definition.install
        ctx = context_of(engine, given.name)
        cluster = engine.reading(lambda: cluster_of(ctx, install, definition.node_settings, definition.dns_name))
        if not cluster or not (infra := read_infrastructure(ctx)).note(Note.POD_CIDR):
            raise Failure(f"The cluster {given.name} is not set up for Kubernetes; run the playbook cluster.")
        if Phase.RESTORE in phases:
            self._archive = self._archive or read_stored_backup(store_of(engine, given.name, install), install, infra)
            if why := against_restoring(self._archive, given.name, infra):
                raise Failure(f"{install.backup_option}: {why}")
        if phases & _WITH_THE_KUBECONFIG and (why := cluster.kubeconfig.obstacle()):
            raise Refused([f"kubeconfig_dest: {why}"])
        if Phase.WRITE_LOGIN in phases:
            _check_login(cluster, given)
        if not self._has_names:
            return cluster, frozenset(each.name for each in cluster.machines if each.settings)
        names = frozenset(ctx.owned.slot_names(given.machines))
        if not (self._run.stage or phases == {Phase.FORGET}):  # a plan names only what it has seen
            _check_names(cluster, names)
        return cluster, names


def _phases_of(given: KubernetesCall, install: InstallSpec) -> set[Phase]:
    """A backup goes to each place that the definition has, unless it is a handover's."""
    phases = set(map(Phase, given.actions))
    if Phase.BACK_UP in phases and Phase.LEAVE not in phases and install.backups:
        phases.add(Phase.STORE_BACKUP)
        if not install.backup_path:
            phases.remove(Phase.BACK_UP)
    return phases


def _check_login(cluster: Cluster, given: KubernetesCall) -> None:
    kubeconfig = cluster.kubeconfig.of_a_person(given.login_user, given.login_dest)
    if kubeconfig.path.resolve() == cluster.kubeconfig.path.resolve():
        raise Refused([f"login_dest: {kubeconfig.path} is the admin's kubeconfig; choose another file"])
    if why := kubeconfig.obstacle():
        raise Refused([f"login_dest: {why}"])


def _check_names(cluster: Cluster, names: Collection[str]) -> None:
    known = {each.name for each in (*cluster.machines, cluster.bastion) if each}
    if unknown := sorted(set(names) - known):
        raise Refused([f"machines: the cluster has no machine {name!r}; {nearest(name, known)}" for name in unknown])


KUBERNETES = Module(OS_CAPO_KUBERNETES, _Call)
