# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The work of os_capo_kubernetes."""

from __future__ import annotations

from collections.abc import Callable, Collection

from .._apply.engine import Engine
from .._kubernetes.client.errors import KubeError
from .._kubernetes.cluster import Cluster
from .._kubernetes.inputs import against_restoring, check_controller, out_of_reach, read_addons, read_backup
from .._kubernetes.phases.call import PhaseCall
from .._kubernetes.phases.table import run_phases
from .._model.marks import Note, Slot
from .._model.phases import Phase
from .._model.snapshot import Record
from .._plan.common.infrastructure import read_infrastructure
from .._spec.fields import Fields
from .._spec.modules import OS_CAPO_KUBERNETES, KubernetesCall
from .._spec.problems import Failure, Refused, nearest
from .._spec.run import Run
from .call import Module
from .definition import read_definition
from .nodes import cluster_of, context_of, open_session

# These change no machine, so they need not keep other runs out.
_WITHOUT_THE_LEASE = {Phase.CHECK_QUORUM, Phase.BACK_UP, Phase.VERIFY, Phase.FETCH_KUBECONFIG, Phase.WRITE_LOGIN}
_WITH_THE_KUBECONFIG = {Phase.RENEW, Phase.JOIN, Phase.APPLY_ADDONS, Phase.BEGIN_ROTATION, Phase.FETCH_KUBECONFIG}
_NEEDS = {Phase.BACK_UP: ("backup_path",), Phase.WRITE_LOGIN: ("login_user", "login_dest")}
_WITH_ADDONS = {Phase.APPLY_BUILTINS, Phase.END_ROTATION, Phase.APPLY_ADDONS, Phase.AWAIT_ADDONS, Phase.VERIFY}


def _prepare(fields: Fields, run: Run) -> Callable[[Engine], Record]:
    given, definition = KubernetesCall.read(fields), read_definition(fields, run)
    install, phases = definition.install, set(map(Phase, given.actions))
    fields.require(*(option for phase in phases for option in _NEEDS.get(phase, ())))
    if not install.kubernetes:
        fields.require("kubernetes")
    check_controller(install, fields.problems)
    lenient = bool(run.stage or Phase.RESTORE in phases)  # a plan has judged them, and a backup holds its own
    addons = read_addons(install, fields.problems, lenient=lenient) if phases & _WITH_ADDONS else []
    for problem in out_of_reach(addons) if not (lenient or Phase.VERIFY in phases) else ():
        fields.problems.add("", problem)
    archive = read_backup(install, fields.problems) if Phase.RESTORE in phases else None
    fields.problems.raise_any()

    def read(engine: Engine) -> tuple[Cluster, frozenset[str]]:
        ctx = context_of(engine, given.name)
        cluster = engine.reading(lambda: cluster_of(ctx, install, definition.node_settings, definition.dns_name))
        if not cluster or not read_infrastructure(ctx).note(Note.POD_CIDR):
            raise Failure(f"The cluster {given.name} is not set up for Kubernetes; run the playbook cluster.")
        if archive and (why := against_restoring(archive, given.name, read_infrastructure(ctx))):
            raise Failure(f"backup_path: {why}")
        if phases & _WITH_THE_KUBECONFIG and (why := cluster.kubeconfig.obstacle()):
            raise Refused([f"kubeconfig_dest: {why}"])
        if Phase.WRITE_LOGIN in phases:
            _check_login(cluster, given)
        if not fields.given("machines"):
            return cluster, frozenset(each.name for each in cluster.machines if each.settings)
        names = frozenset(ctx.owned.slot_names(given.machines))
        if not (run.stage or phases == {Phase.FORGET}):  # a plan names only what it has seen
            _check_names(cluster, names)
        return cluster, names

    def work(engine: Engine) -> Record:
        if engine.host.check_mode:
            return {}
        if not run.stage:  # bad input is refused before the lease is written
            read(engine)
        writes = bool(phases - _WITHOUT_THE_LEASE)
        with engine.holding(Slot(given.name), needed=writes):
            cluster, names = read(engine)
            with open_session(engine, cluster, stores_keys=writes) as session:
                call = PhaseCall(session, phases, names, addons, archive, staged=bool(run.stage), login=given)
                call.discard_local_volumes = definition.discard_local_volumes
                try:
                    run_phases(call)
                except KubeError as error:
                    raise Failure(str(error)) from None
        return {"kubeconfig": str(cluster.kubeconfig.path), **call.result}

    return work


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


KUBERNETES = Module(OS_CAPO_KUBERNETES, _prepare)
