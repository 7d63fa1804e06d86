# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Reads a cluster that we manage through one control-plane node, and changes nothing."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from .._model.etcd import Etcd
from .._model.observation import MachineFacts, NodeState, Observation, Patches
from .._model.versions import refuses_cgroup_v1
from .._node import certificates, disks, packages, service
from .._spec.fields import value_at
from .._spec.kubernetes import OWN_ADDONS
from .._spec.problems import Failure
from .addons.addon import Addon
from .addons.state import addon_facts
from .client.errors import KubeError
from .cluster import Machine
from .components import Components
from .control import Control
from .demand import read_demand
from .kubeadm.config import against_moving_data, certified_names, etcd_folder
from .kubeadm.node_data import Holds, left_alone
from .kubeadm.recorded_settings import has_own_addon_settings, image_version, recorded, to_record, version_in
from .kubeadm.unrecorded import unrecorded_settings
from .labels import relabelling
from .node_state import by_server, state_of
from .outage import in_quorum, why_lost
from .pausing import is_cut_off
from .phases.forget import stale_nodes
from .phases.keys import useless_keys
from .session import Connection, NodeFailure, Session, doing, on_each


@dataclass(frozen=True)
class Scope:
    """What to look at, beside the nodes, the components and etcd."""

    addons: Sequence[Addon] | None = None
    thorough: bool = False  # connect to the rest of the control plane too, and to each node that is not Ready
    local_volumes: bool = False
    host_keys: bool = False  # look for those that the cloud lacks
    restoring: bool = False
    patient: bool = False  # in mid-run, an API server that is just restarting is no reason to fail
    fetch_kubeconfig: bool = False  # write it on the controller, where it is missing or differs

    upgrading: bool = False  # connect to each node whose next kubelet may refuse its cgroups
    patching: bool = False  # ask each machine of the run for its updates
    upkeep: bool = False  # connect to the whole control plane, read etcd's size, and go by the cluster's clock
    demand: bool = False  # read what the pods ask for
    boot_keys: Sequence[str] = ()  # try whether a server with one of these would admit the controller


def observe(session: Session, scope: Scope) -> Observation:
    if scope.patching and session.cluster.initialised and not session.find_control():
        _await_reboots(session)
    if (scope.patient or scope.patching) and session.cluster.initialised:
        with suppress(Failure):
            session.await_control()
    if not (control := session.find_control()):
        return _without_the_api(session, restoring=scope.restoring)
    # A dead worker would keep every pass waiting.
    plane = session.control_plane if scope.upkeep or scope.thorough else [control.machine]
    with ThreadPoolExecutor(1) as beside:
        facts = beside.submit(_facts_of, session, plane)
        try:
            with doing(control.machine, "reading the cluster"):
                seen = control.patiently(lambda: _read(session, control, scope))
        except NodeFailure as failure:
            return Observation(unknown=str(failure))
    machines = []
    if scope.thorough and not scope.upkeep:
        workers = (each for each in session.cluster.machines if not each.is_control_plane and each.id in seen.nodes)
        machines = [each for each in workers if not seen.nodes[each.id].ready]
    if scope.upgrading and refuses_cgroup_v1(session.cluster.spec.version):
        others = seen.nodes.keys() - {each.id for each in (*plane, *machines)}
        nodes = (each for each in session.cluster.machines if each.id in others)
        machines += [each for each in nodes if not refuses_cgroup_v1(seen.nodes[each.id].version)]
    seen = replace(seen, machines=facts.result() | _facts_of(session, machines))
    if scope.patching:
        seen = replace(seen, patches=_patches_of(session))
    if scope.boot_keys:
        seen = replace(seen, useless_keys=useless_keys(session, control, scope.boot_keys))
    if scope.thorough:
        seen = replace(seen, unrecorded=unrecorded_settings(session, control))
    return _with_host_keys(session, seen) if scope.host_keys else seen


def _await_reboots(session: Session) -> None:
    """A patch run may have been stopped while the bastion or a lone control plane was down."""
    with suppress(NodeFailure):
        on_each(session.control_plane, session.connect)
    session.forget_connections()


def _patches_of(session: Session) -> dict[str, Patches]:
    cluster = session.cluster
    machines = [each for each in (cluster.bastion, *cluster.machines) if each and each.running]
    machines = [each for each in machines if each.settings or each is cluster.bastion]

    def read(machine: Machine) -> Patches:
        if isinstance(connection := session.try_connect(machine), Connection):
            with suppress(NodeFailure), doing(machine, "listing its updates"):  # its turn says why
                return Patches(connection.remote.ask(packages.updates), connection.remote.ask(packages.why_reboot))
        return Patches()

    return dict(zip((each.id for each in machines), on_each(machines, read), strict=True))


def _with_host_keys(session: Session, seen: Observation) -> Observation:
    """An unproven machine's is stored as it joins."""
    cluster, keys = session.cluster, session.connections.host_keys
    unproven = {each.id for each in cluster.machines if not each.proven}
    routes = [each for each in cluster.routes if not each.host_key and each.server_id not in unproven]
    keys.look_for(routes)
    can_be_had = [each.name for each in routes if each.server_id in keys.learned or keys.trusts_the_first]
    return replace(
        seen, unstored_keys=can_be_had, keyless=[each.name for each in routes if each.name not in can_be_had]
    )


def _without_the_api(session: Session, *, restoring: bool) -> Observation:
    if not session.cluster.initialised:
        foreign = (Holds.OTHER_DATA,) if restoring else (Holds.OTHER_DATA, Holds.OLD_ETCD)
        blank = []
        for machine in session.control_plane:
            if isinstance(connection := session.try_connect(machine), Connection):
                if connection.holds in foreign:
                    return Observation(refusal=left_alone(machine.name, connection.facts))
                blank.append(machine.id)
        return Observation(blank=blank)
    seen = Observation(unknown=session.why_no_api(), machines=_facts_of(session, session.control_plane))
    if control := in_quorum(session):
        return replace(seen, etcd=_read_etcd(control)[0])
    # Undoing a stopped update may bring the quorum back.
    tries = map(session.try_connect, session.control_plane)
    if not restoring and any(isinstance(each, Connection) and each.facts.updating for each in tries):
        return seen
    return replace(seen, lost=why_lost(session))


def _read_etcd(control: Control) -> tuple[Etcd | None, str | None]:
    """It, or why it could not be read. Each change of its members asks for itself."""
    try:
        return control.etcd.look(), None
    except KubeError as error:
        return None, f"{control.machine.name}: {error}"


def _facts_of(session: Session, machines: list[Machine]) -> dict[str, MachineFacts]:
    folder = etcd_folder(session.cluster)

    def read(machine: Machine) -> MachineFacts:
        if not isinstance(connection := session.try_connect(machine), Connection):
            refuses = machine.id in session.refusing
            return MachineFacts(silent=not refuses, refuses=refuses, unread=connection)
        if connection.holds is not Holds.OUR_CLUSTER:
            return MachineFacts()
        try:
            must_renew = connection.facts.renewing or is_cut_off(session, machine, connection)
            stopped = connection.facts.stopped or connection.facts.updating
            facts = MachineFacts(must_renew=must_renew, stopped=stopped, cgroup_v1=connection.facts.cgroup_v1)
            if not machine.is_control_plane:
                return facts
            with doing(machine, "reading its certificates"):
                first, authority = map(datetime.fromisoformat, connection.remote.ask(certificates.expiry))
            with doing(machine, "reading its disks"):
                unguarded = not machine.adopted and connection.remote.ask(disks.unguarded, etcd_folder=folder)
        except NodeFailure as failure:
            return MachineFacts(unread=str(failure))
        return replace(facts, certificates_expire=first, authority_expires=authority, unguarded_disks=unguarded or ())

    return dict(zip((each.id for each in machines), on_each(machines, read), strict=True))


def _read(session: Session, control: Control, scope: Scope) -> Observation:
    with ThreadPoolExecutor(2) as beside:
        of_etcd = beside.submit(_read_etcd, control)
        of_addons = beside.submit(lambda: {} if scope.addons is None else addon_facts(session, control, scope.addons))
        seen = _read_the_api(session, control, scope)
    etcd, why = of_etcd.result()
    seen = replace(seen, etcd=etcd, etcd_unknown=why, **of_addons.result())
    if scope.upkeep:
        now = datetime.fromtimestamp(control.remote.ask(service.clock), UTC)
        sizes = control.etcd.sizes(etcd) if etcd else ()
        seen = replace(seen, time=now, etcd_sizes=sizes, etcd_quota=control.etcd_quota)
    return seen


def _read_the_api(session: Session, control: Control, scope: Scope) -> Observation:
    cluster, components, configuration = control.cluster, Components.read(control.api), control.configuration()
    if scope.fetch_kubeconfig and not cluster.kubeconfig.obstacle():  # the plan refuses that
        cluster.kubeconfig.write(control.admin_kubeconfig(configuration))
    version, settings = version_in(configuration), recorded(control)
    certified, due = value_at(configuration, "apiServer.certSANs") or (), to_record(cluster, version)[OWN_ADDONS]
    api_servers = (pod for pod in components.pods if pod.labels.get("component") == "kube-apiserver")
    members = (pod for pod in components.pods if pod.labels.get("component") == "etcd")
    seen = Observation(
        nodes=_nodes_of(cluster.machines, components),
        has_nodes=True,
        local_volumes=control.api.local_volumes() if scope.local_volumes else {},
        version=version,
        api_versions=frozenset(image_version(pod.spec) for pod in api_servers),
        etcd_images={pod.node: pod.spec["containers"][0]["image"] for pod in members},
        faults=components.faults(cluster, explain=True),
        crowded_dns=components.crowded_dns(),
        stale_nodes=[node.name for node in stale_nodes(session, components.node_items)],
        settings=settings,
        hardening=cluster.hardening,
        own_addons_are_due=settings.get(OWN_ADDONS, due) != due,
        own_addons_were_set=has_own_addon_settings(cluster, settings, configuration),
        uncertified_names=[each for each in certified_names(cluster) if each not in (*certified, cluster.adopted_host)],
        image_repository=configuration["imageRepository"],
        moved_data=against_moving_data(cluster, configuration),
        moved=configuration["controlPlaneEndpoint"] != cluster.endpoint,
    )
    return replace(seen, demand=read_demand(control, components.node_items)) if scope.demand else seen


def _nodes_of(machines: Sequence[Machine], components: Components) -> dict[str, NodeState]:
    items, nodes = by_server(components.node_items), {}
    for machine in (each for each in machines if each.id in items):
        nodes[machine.id] = node = state_of(items[machine.id])
        if machine.settings and node.joined:
            nodes[machine.id] = replace(node, changes=relabelling(machine, items[machine.id]).changes)
    return nodes
