# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Reads a cluster through one control-plane node, and changes nothing."""

from __future__ import annotations

from collections.abc import Iterable

from .._kube.objects import Node
from .._model.snapshot import Record
from .._model.survey import SeenNode, Survey
from .control import Control
from .decisions import Facts, Holds, holds, left_alone
from .inputs import Addon
from .kubeconfig import is_current
from .labels import is_ours, relabelling
from .machines import Machines, NodeFailure, step
from .stale_nodes import stale_nodes

_LOST = (
    "The cluster was initialised before, and no control-plane server holds it any more. A new one is not started in "
    "its place: to begin again, destroy the cluster."
)


def survey(machines: Machines, addons: Iterable[Addon]) -> Survey:
    cluster = machines.cluster
    control, seen = machines.find_control()
    if control:
        try:
            with step(control.member, "reading the cluster"):
                return _read(machines, control, addons)
        except NodeFailure as failure:
            return Survey(unknown=str(failure))
    for name, facts in seen.items():
        if isinstance(facts, Facts) and holds(facts, cluster.life) is Holds.OTHER_DATA and not cluster.initialised:
            return Survey(refusal=left_alone(name, facts))
    if not cluster.initialised:
        return Survey()
    silent = [each for each in seen.values() if isinstance(each, str)]
    return Survey(unknown="\n".join(silent)) if silent else Survey(refusal=_LOST)


def version_in(configuration: Record) -> str:
    return configuration["kubernetesVersion"].removeprefix("v")


def certified_names(configuration: Record) -> list[str]:
    return configuration.get("apiServer", {}).get("certSANs", [])


def _read(machines: Machines, control: Control, addons: Iterable[Addon]) -> Survey:
    cluster, items, configuration = control.cluster, control.nodes(), control.configuration()
    members, nodes = {each.id: each for each in cluster.members}, {}
    for item in items:
        node = Node.parse(item)
        if member := members.get(node.server or ""):
            changes = relabelling(member, item).changes if member.settings and is_ours(item) else []
            version = item["status"]["nodeInfo"]["kubeletVersion"].removeprefix("v")
            nodes[member.id] = SeenNode(node.name, node.ready, version, is_ours(item), changes)
    names = certified_names(configuration)
    return Survey(
        version=version_in(configuration),
        nodes=nodes,
        stale_nodes=[node.name for node in stale_nodes(machines, items)],
        current_addons=frozenset(addon.name for addon in addons if addon.is_current(control)),
        certified_names=names,
        kubeconfig_is_current=is_current(cluster.kubeconfig_path, control.admin_kubeconfig(names)),
    )
