# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Takes nodes out of service and puts them back. An annotation lets the next run do that, if this one is killed."""

from __future__ import annotations

import base64
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import partial

from .._model.observation import NodeState
from .._model.snapshot import Record
from .._node import authority, certificates, diagnosis, service
from .client.deadline import Deadline
from .client.errors import Unavailable
from .client.objects import Json, Node
from .cluster import Cluster, Machine
from .control import Control
from .kubeadm.config import init_config
from .kubeadm.recorded_settings import version_in
from .node_state import (
    PAUSED,
    WAS_CORDONED,
    WAS_SCHEDULABLE,
    annotation_of,
    by_server,
    kubelet_version,
    state_of,
)
from .session import Connection, NodeFailure, Session, doing
from .yaml_text import load


def nodes_by_server(control: Control) -> dict[str, Json]:
    with doing(control.machine, "reading the cluster"):
        return by_server(control.nodes())


def node_states(control: Control) -> dict[str, NodeState]:
    """By server id."""
    return {server: state_of(node) for server, node in nodes_by_server(control).items()}


def pause(control: Control, machines: Sequence[Machine]) -> list[Machine]:
    """Returns those that were not paused yet."""
    nodes = nodes_by_server(control)
    fresh = [each for each in machines if each.id in nodes and not annotation_of(nodes[each.id], PAUSED)]
    for machine in fresh:
        before = WAS_SCHEDULABLE if Node.parse(nodes[machine.id]).schedulable else WAS_CORDONED
        annotate(control, machine, {PAUSED: before})
    return fresh


def annotate(control: Control, machine: Machine, annotations: Mapping[str, str | None]) -> None:
    with doing(machine, "annotating its node"):
        control.patiently(partial(control.patch_node, machine, {"metadata": {"annotations": annotations}}))


def uncordon(control: Control, machine: Machine, node: Json, annotations: Mapping[str, str | None]) -> None:
    """Unless someone else had cordoned it. The annotations go in the same request."""
    patch: Record = {"metadata": {"annotations": annotations}} if annotations else {}
    if annotation_of(node, PAUSED) == WAS_SCHEDULABLE:
        patch["spec"] = {"unschedulable": None}
    with doing(machine, "uncordoning its node"):
        control.patiently(partial(control.patch_node, machine, patch))


def withdraw(session: Session, machine: Machine) -> None:
    """New connections to the API go to the others, if there are any."""
    if not machine.is_control_plane or len(session.control_plane) < 2:
        return
    session.log(f"{machine.name}: leaving the API's endpoint")
    session.callbacks.balance([machine.name], False)
    if session.cluster.has_vip and isinstance(connection := session.try_connect(machine), Connection):
        with doing(machine, "giving up the VIP"):
            connection.remote.call(service.give_up_vip)


def is_cut_off(session: Session, machine: Machine, connection: Connection) -> bool:
    servers = [f"https://{session.cluster.endpoint}", session.cluster.api_of(machine)]
    with doing(machine, "checking its kubelet's login"):
        return connection.remote.ask(certificates.kubelet_is_cut_off, servers=servers)


def reconnect_kubelet(session: Session, control: Control, machine: Machine, version: str | None = None) -> None:
    """Gives a kubelet that needs one a new login. With `version`, the API is not asked."""
    if follow_authorities(session, control, machine, exactly=False, version=version):
        session.record("update", "node", machine.name, "its kubelet has certificates from the cluster's authority")
    if is_cut_off(session, machine, session.connect(machine)):
        login = _kubelets_login(control, machine, version, hours=1)  # with which it asks for one of its own
        session.run(machine, "reconnecting its kubelet", certificates.reconnect_kubelet, login=login)
        session.record("update", "node", machine.name, "its kubelet has a new login")


def follow_authorities(
    session: Session, control: Control, machine: Machine, *, exactly: bool, version: str | None = None
) -> float | None:
    """Where a rotation or a restore has changed them. Returns when the old kubelet had ended, if it restarted."""
    with doing(control.machine, "reading the authorities"):
        trusted = control.remote.ask(authority.trusted)
    with doing(machine, "checking its kubelet's authorities"):
        if session.connect(machine).remote.ask(certificates.follows, authorities=trusted, exactly=exactly):
            return None
    user = load(_kubelets_login(control, machine, version, hours=24 * authority.DAYS))["users"][0]["user"]
    client = b"".join(base64.b64decode(user[f"client-{part}-data"]) for part in ("certificate", "key")).decode()
    with doing(control.machine, f"making a certificate for {machine.name}"):
        serving = control.remote.ask(authority.issue, **machine.kubelet_names)
    given = {"authorities": trusted, "client": client, "serving": serving}
    return session.run(machine, "giving its kubelet the cluster's authorities", certificates.follow, **given)


def _kubelets_login(control: Control, machine: Machine, version: str | None, *, hours: int) -> str:
    with doing(control.machine, f"making a login for {machine.name}"):
        config = init_config(control.cluster, control.machine, version or version_in(control.configuration()))
        who = {"user": f"system:node:{machine.node_name}", "groups": ["system:nodes"]}
        return control.remote.ask(certificates.login_for, hours=hours, config=config, **who)


def own_api(cluster: Cluster, machine: Machine) -> str | None:
    return cluster.api_of(machine) if machine.is_control_plane else None


def restart_node(session: Session, control: Control, machine: Machine, *, components: Sequence[str] = ()) -> Json:
    """Restarts its kubelet. It stays paused."""
    reconnect_kubelet(session, control, machine)
    server = own_api(session.cluster, machine)
    ended = session.run(machine, "restarting", service.restart, components=components, server=server)
    return await_report(session, control, machine, ended)


def reported_since(control: Control, machine: Machine, time: float, version: str | None = None) -> Json:
    """Its Node, if that is Ready. It stays so for most of a minute after its kubelet has died, so the lease decides."""
    lease = control.get(f"/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/{machine.node_name}")
    if datetime.fromisoformat(lease["spec"]["renewTime"]).timestamp() < time:
        raise Unavailable("its kubelet has not reported since its restart")
    node = control.get(f"/api/v1/nodes/{machine.node_name}")
    if not Node.parse(node).ready or version not in (None, kubelet_version(node)):
        raise Unavailable(f"it runs {kubelet_version(node)}, and says: {Node.parse(node).condition}")
    return node


def await_report(
    session: Session,
    control: Control,
    machine: Machine,
    ended: float,
    *,
    version: str | None = None,
    watching: bool = False,
) -> Json:
    """Lets requests to the API come once its new kubelet has reported. `watching` gives up if that one ends."""
    cluster = session.cluster

    def reported() -> Json:
        if watching:
            session.connect(machine).remote.ask(service.check_kubelet)
        return reported_since(control, machine, ended, version)

    session.log(f"still waiting for the kubelet of {machine.name} to report")
    try:
        with doing(machine, "waiting for its kubelet"):
            node = Deadline(cluster.install.node_timeout, longest_pause=1).retry(reported)
    except NodeFailure as failure:
        with doing(machine, "reading its logs"):
            raise NodeFailure(session.connect(machine).remote.ask(diagnosis.explained, failure=str(failure))) from None
    if machine.is_control_plane:
        if cluster.has_vip:
            session.run(machine, "offering to hold the VIP", service.claim_vip)
        session.callbacks.balance([machine.name], True)
    return node
