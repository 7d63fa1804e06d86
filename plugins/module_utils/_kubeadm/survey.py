# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Reads a cluster through one control-plane node, and changes nothing."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime

from .._kube.errors import KubeError
from .._kube.objects import Node
from .._model.etcd import Etcd
from .._model.survey import SeenMachine, SeenNode, Survey
from .._node import certificates
from .._spec.kubernetes import OWN_ADDONS, value_at
from .cluster import Member
from .config import certified_names
from .control import Control
from .decisions import Holds, left_alone
from .inputs import Addon
from .kubeconfig import write_kubeconfig
from .labels import is_ours, relabelling
from .machines import Machines, NodeFailure, Visit, on_each, step
from .outage import in_quorum, why_lost
from .service import is_cut_off, paused
from .settings import image_version, kubelet_version, recorded, settings_of, to_record, version_in
from .stale_nodes import stale_nodes


def survey(machines: Machines, addons: Iterable[Addon], *, thorough: bool, restoring: bool, fetch: bool) -> Survey:
    """A `thorough` one also visits the rest of the control plane, and each node that is not Ready.

    With `fetch`, it writes the kubeconfig on the controller where that is missing or differs.
    """
    cluster = machines.cluster
    if not (control := machines.find_control()):
        return _without_the_api(machines, restoring=restoring)
    try:
        with step(control.member, "reading the cluster"):
            seen = _read(machines, control, addons, thorough=thorough, fetch=fetch)
    except NodeFailure as failure:
        return Survey(unknown=str(failure))
    unready = [each for each in cluster.members if each.id in seen.nodes and not seen.nodes[each.id].ready]
    visited = [*machines.control_plane, *(each for each in unready if not each.is_control_plane)]
    return replace(seen, machines=_visit(machines, visited if thorough else [control.member]))


def _without_the_api(machines: Machines, *, restoring: bool) -> Survey:
    if not machines.cluster.initialised:
        foreign = (Holds.OTHER_DATA,) if restoring else (Holds.OTHER_DATA, Holds.OLD_ETCD)
        for member in machines.control_plane:
            if isinstance(visit := machines.glance(member), Visit) and visit.holds in foreign:
                return Survey(refusal=left_alone(member.name, visit.facts))
        return Survey()
    unknown = "\n".join(["No API server is ready.", *machines.silences()])
    control = in_quorum(machines)
    lost = None if control else why_lost(machines)
    return Survey(
        unknown=unknown,
        lost=lost,
        etcd=_etcd(control) if control else None,
        machines=_visit(machines, machines.control_plane),
    )


def _etcd(control: Control) -> Etcd | None:
    with contextlib.suppress(KubeError):  # each change of its members asks for itself
        return control.etcd.look()
    return None


def _visit(machines: Machines, members: list[Member]) -> dict[str, SeenMachine]:
    def look(member: Member) -> SeenMachine:
        if not isinstance(visit := machines.glance(member), Visit):
            return SeenMachine(silent=True)
        if visit.holds is not Holds.OUR_CLUSTER:
            return SeenMachine()
        try:
            with step(member, "reading its certificates"):
                ends = map(
                    datetime.fromisoformat, visit.remote.ask(certificates.expiry) if member.is_control_plane else ()
                )
            must_renew = visit.facts.renewing or is_cut_off(machines, member, visit)
        except NodeFailure as failure:
            machines.around.warn(str(failure))
            return SeenMachine()
        return SeenMachine(next(ends, None), next(ends, None), must_renew, visit.facts.stopped)

    return dict(zip((each.id for each in members), on_each(members, look), strict=True))


def _read(machines: Machines, control: Control, addons: Iterable[Addon], *, thorough: bool, fetch: bool) -> Survey:
    cluster, items, configuration = control.cluster, control.nodes(), control.configuration()
    members, nodes = {each.id: each for each in cluster.members}, {}
    for item in items:
        node = Node.parse(item)
        if member := members.get(node.server or ""):
            changes = relabelling(member, item).changes if member.settings and is_ours(item) else []
            state = (node.ready, kubelet_version(item), is_ours(item), changes, settings_of(item), bool(paused(item)))
            nodes[member.id] = SeenNode(node.name, *state)
    if fetch:
        write_kubeconfig(cluster.kubeconfig_path, control.admin_kubeconfig(configuration))
    version, settings = version_in(configuration), recorded(control)
    names, due = value_at(configuration, "apiServer.certSANs") or (), to_record(cluster, version)[OWN_ADDONS]
    api_servers = control.api.control_plane_pods("kube-apiserver") if thorough else ()
    return Survey(
        version=version,
        api_versions=frozenset(image_version(each["spec"]) for each in api_servers),
        nodes=nodes,
        etcd=_etcd(control),
        stale_nodes=[node.name for node in stale_nodes(machines, items)],
        current_addons=frozenset(addon.name for addon in addons if addon.is_current(control)),
        settings=settings,
        own_addons_are_due=settings.get(OWN_ADDONS, due) != due,
        uncertified_names=[each for each in certified_names(cluster) if each not in (*names, cluster.adopted_host)],
        moved=configuration["controlPlaneEndpoint"] != cluster.endpoint,
    )
