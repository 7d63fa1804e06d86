# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Renews certificates. It needs no API, so it also mends a cluster whose certificates have expired."""

from __future__ import annotations

from collections.abc import Sequence

from .._node import certificates, prepare, service
from .cluster import Member
from .config import init_config
from .control import Control
from .decisions import Holds
from .host_files import preparation
from .machines import Machines, on_each, step
from .service import nodes_by_server, pause, reconnect, resume, withdraw
from .settings import image_version

_CLIENTS = ["kube-controller-manager", "kube-scheduler"]


def renew(machines: Machines, members: Sequence[Member], *, serving: bool) -> None:
    """etcd reads its certificates at each handshake, so it restarts only where the cluster is down anyway."""
    cluster = machines.cluster
    members = [
        each
        for each, visit in zip(members, on_each(members, machines.visit), strict=True)
        if visit.holds is Holds.OUR_CLUSTER
    ]
    plane = [each for each in members if each.is_control_plane]

    def control_on(member: Member) -> Control:
        return Control(cluster, member, machines.visit(member).remote)

    def refresh(member: Member) -> None:
        wanted = preparation(cluster, member, cluster.spec.version, machines.visit(member).facts.interface or "")
        with step(member, "noting the API's address"):
            machines.visit(member).remote.call(
                prepare.refresh_files, files=wanted["files"], services=wanted["services"]
            )

    def make(member: Member) -> None:
        with step(member, "reading its version"):
            version = image_version(control_on(member).static_pod("kube-apiserver"))
        machines.do(
            member, "renewing its certificates", certificates.renew, config=init_config(cluster, member, version)
        )
        machines.around.tell("update", "node", member.name, "its certificates are renewed")
        reconnect(machines, control_on(member), member, version)
        components = _CLIENTS if serving else [*_CLIENTS, "kube-apiserver", "etcd"]
        machines.do(member, "restarting", service.restart, components=components, server=None)

    on_each(members, refresh)
    on_each(plane, make)
    on_each(
        plane, lambda each: machines.do(each, "waiting for its API", service.await_api, server=cluster.api_of(each))
    )
    control = control_on(plane[0]) if plane else machines.await_control()
    on_each([each for each in members if not each.is_control_plane], lambda each: reconnect(machines, control, each))
    on_each(members, lambda each: machines.do(each, "waiting for its kubelet's login", certificates.await_login))
    registered = nodes_by_server(control)
    for member in plane:
        # An API server has a certificate for calls to itself, which only a restart renews.
        if serving and member.id in registered:
            pause(control, [member])
            if len(plane) > 1:
                withdraw(machines, member)
            resume(machines, control, member, restarting=["kube-apiserver"])
        with step(member, "noting the renewal"):
            machines.visit(member).remote.call(certificates.end_renewal)
