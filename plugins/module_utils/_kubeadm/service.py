# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Takes nodes out of service and puts them back. An annotation lets the next run do that, if this one is killed."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from functools import partial

from .._kube import drain as draining
from .._kube.deadline import Deadline
from .._kube.errors import KubeError, Unavailable
from .._kube.job import Job
from .._kube.objects import Machine, Node
from .._model.snapshot import Record
from .._node import certificates, service
from .._spec.problems import Failure
from .cluster import Member
from .config import init_config
from .control import Control
from .machines import Machines, Visit, step
from .settings import kubelet_version, version_in

PAUSED = "capo.infra/paused"  # a stored format: see docs/stored-format.md
_SCHEDULABLE, _CORDONED = "schedulable", "cordoned"


def paused(node: Record) -> str | None:
    """What it was before."""
    return node["metadata"].get("annotations", {}).get(PAUSED)


def nodes_by_server(control: Control) -> dict[str | None, Record]:
    with step(control.member, "reading the cluster"):
        return {Node.parse(item).server: item for item in control.nodes()}


def pause(control: Control, members: Sequence[Member]) -> list[Member]:
    """Returns those that were not paused yet."""
    nodes = nodes_by_server(control)
    fresh = [each for each in members if each.id in nodes and not paused(nodes[each.id])]
    for member in fresh:
        annotate(
            control, member, {PAUSED: _CORDONED if nodes[member.id]["spec"].get("unschedulable") else _SCHEDULABLE}
        )
    return fresh


def annotate(control: Control, member: Member, annotations: Mapping[str, str | None]) -> None:
    with step(member, "annotating its node"):
        control.patiently(partial(control.patch_node, member, {"metadata": {"annotations": annotations}}))


def on_nodes(machines: Machines, control: Control, members: Sequence[Member], work: Callable[[Job], None]) -> None:
    deadline = Deadline(machines.cluster.install.node_timeout, longest_pause=1)
    try:
        work(
            Job(
                control.api,
                [Machine(each.machine["name"], each.id) for each in members],
                deadline,
                False,
                machines.around.warn,
            )
        )
    except KubeError as error:
        raise Failure(str(error)) from None


def drain(machines: Machines, control: Control, members: Sequence[Member]) -> None:
    machines.around.say(f"draining {', '.join(each.name for each in members)}")
    fresh = pause(control, members)
    try:
        on_nodes(
            machines, control, members, partial(draining.drain, force=machines.cluster.install.drain_unmanaged_pods)
        )
    except Failure:
        for member in fresh:  # the drain has uncordoned them
            annotate(control, member, {PAUSED: None})
        raise
    for member in members:
        machines.around.tell("update", "node", member.name, "drained")


def withdraw(machines: Machines, member: Member) -> None:
    """New connections to the API go to the others."""
    machines.around.say(f"{member.name}: leaving the API's endpoint")
    machines.around.balance([member.name], False)
    if machines.cluster.has_vip and isinstance(visit := machines.glance(member), Visit):
        with step(member, "giving up the VIP"):
            visit.remote.call(service.give_up_vip)


def is_cut_off(machines: Machines, member: Member, visit: Visit) -> bool:
    servers = [f"https://{machines.cluster.endpoint}", machines.cluster.api_of(member)]
    with step(member, "checking its kubelet's login"):
        return visit.remote.ask(certificates.kubelet_is_cut_off, servers=servers)


def reconnect(machines: Machines, control: Control, member: Member, version: str | None = None) -> None:
    """Gives a kubelet that needs one a new login. With `version`, the API is not asked."""
    if not is_cut_off(machines, member, machines.visit(member)):
        return
    with step(control.member, f"making a login for {member.name}"):
        config = init_config(machines.cluster, control.member, version or version_in(control.configuration()))
        login = control.remote.call(certificates.login_for, node=member.node_name, config=config)
    machines.do(member, "reconnecting its kubelet", certificates.reconnect_kubelet, login=login)
    machines.around.tell("update", "node", member.name, "its kubelet has a new login")


def resume(
    machines: Machines,
    control: Control,
    member: Member,
    *,
    restarting: Sequence[str] = (),
    version: str | None = None,
    annotations: Mapping[str, str] | None = None,
) -> None:
    """Restarts its kubelet, and lets work and requests come only once the node has shown that it is well."""
    cluster = machines.cluster
    reconnect(machines, control, member)
    server = cluster.api_of(member) if member.is_control_plane else None
    ended = machines.do(member, "restarting", service.restart, components=restarting, server=server)

    def report() -> Record:
        # A Node stays Ready for most of a minute after its kubelet has died, so its lease must be a new one.
        lease = control.get(f"/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/{member.node_name}")
        if datetime.fromisoformat(lease["spec"]["renewTime"]).timestamp() < ended:
            raise Unavailable("its kubelet has not reported since its restart; see `journalctl -u kubelet` there")
        node = control.get(f"/api/v1/nodes/{member.node_name}")
        if not Node.parse(node).ready or version not in (None, kubelet_version(node)):
            raise Unavailable(f"it runs {kubelet_version(node)}, and says: {Node.parse(node).condition}")
        return node

    with step(member, "waiting for its kubelet"):
        node = Deadline(cluster.install.node_timeout, longest_pause=1).retry(report)
    if member.is_control_plane:
        if cluster.has_vip:
            machines.do(member, "offering to hold the VIP", service.claim_vip)
        machines.around.balance([member.name], True)
    machines.around.say(f"{member.name}: returning to service")
    patch: Record = {"metadata": {"annotations": {PAUSED: None, **(annotations or {})}}}
    patch |= {"spec": {"unschedulable": None}} if paused(node) == _SCHEDULABLE else {}
    with step(member, "uncordoning its node"):
        control.patiently(partial(control.patch_node, member, patch))
    machines.around.tell("update", "node", member.name, "back in service")
