# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Renews certificates. It needs no API, so it also mends a cluster whose certificates have expired."""

from __future__ import annotations

from ..._node import certificates, host, service
from ..cluster import Machine
from ..control import Control
from ..kubeadm.config import init_config
from ..kubeadm.host_files import preparation
from ..kubeadm.node_data import Holds
from ..kubeadm.recorded_settings import image_version
from ..node_state import PAUSED
from ..pausing import nodes_by_server, pause, reconnect_kubelet, restart_node, uncordon, withdraw
from ..session import doing, on_each
from .call import PhaseCall

_CLIENTS = ["kube-controller-manager", "kube-scheduler"]


def renew(call: PhaseCall) -> None:
    """etcd reads its certificates at each handshake, so it restarts only where the cluster is down anyway."""
    session, cluster, serving = call.session, call.cluster, bool(call.find_control())
    call.known_control = None  # it holds the old kubeconfig
    on_each(call.machines, session.connect)
    machines = [each for each in call.machines if session.connect(each).holds is Holds.OUR_CLUSTER]
    plane = [each for each in machines if each.is_control_plane]

    def control_on(machine: Machine) -> Control:
        return Control(cluster, machine, session.connect(machine).remote)

    def refresh(machine: Machine) -> None:
        wanted = preparation(cluster, machine, cluster.spec.version, session.connect(machine).facts.interface or "")
        with doing(machine, "noting the API's address"):
            session.connect(machine).remote.call(host.refresh_files, files=wanted["files"], services=wanted["services"])

    def make(machine: Machine) -> None:
        with doing(machine, "reading its version"):
            version = image_version(control_on(machine).static_pod("kube-apiserver"))
        session.run(
            machine, "renewing its certificates", certificates.renew, config=init_config(cluster, machine, version)
        )
        session.record("update", "node", machine.name, "its certificates are renewed")
        reconnect_kubelet(session, control_on(machine), machine, version)
        components = _CLIENTS if serving else [*_CLIENTS, "kube-apiserver", "etcd"]
        session.run(machine, "restarting", service.restart, components=components, server=None)

    on_each(machines, refresh)
    on_each(plane, make)
    on_each(
        plane, lambda each: session.run(each, "waiting for its API", service.await_api, server=cluster.api_of(each))
    )
    control = control_on(plane[0]) if plane else session.await_control()
    on_each(
        [each for each in machines if not each.is_control_plane], lambda each: reconnect_kubelet(session, control, each)
    )
    on_each(machines, lambda each: session.run(each, "waiting for its kubelet's login", certificates.await_login))
    registered = nodes_by_server(control)
    for machine in plane:
        # An API server has a certificate for calls to itself, which only a restart renews.
        if serving and machine.id in registered:
            pause(control, [machine])
            withdraw(session, machine)
            node = restart_node(session, control, machine, components=["kube-apiserver"])
            uncordon(control, machine, node, {PAUSED: None})
        with doing(machine, "noting the renewal"):
            session.connect(machine).remote.call(certificates.end_renewal)
    with doing(control.machine, "fetching the kubeconfig"):
        control.fetch_kubeconfig()
