# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The Node objects and etcd members of servers that are gone."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial

from .._kube.objects import Node
from .._model.etcd import Etcd, EtcdMember, abandoned, against_leaving
from .._model.snapshot import Record
from .control import Control
from .labels import is_ours
from .machines import Machines, step


def stale_nodes(machines: Machines, items: Iterable[Record], at_hand: Iterable[str] = ()) -> list[Node]:
    """One that we never labelled counts only under the name of a machine at hand."""
    names = {name.lower() for name in at_hand}
    nodes = (Node.parse(item) for item in items if is_ours(item) or item["metadata"]["name"] in names)
    unlisted = (node for node in nodes if node.server not in machines.cluster.servers)
    # A server that has only lost its mark still runs pods.
    return [node for node in unlisted if node.server and machines.around.is_gone(node.server)]


def delete_stale_nodes(machines: Machines, control: Control, at_hand: Iterable[str]) -> None:
    with step(control.member, "removing Node objects"):
        for node in stale_nodes(machines, control.nodes(), at_hand):
            control.patiently(partial(control.api.delete, node))
            machines.around.tell("delete", "node", node.name, "its server is gone")


def remove_abandoned_members(machines: Machines, control: Control) -> None:
    held = [(each.name, each.address) for each in machines.control_plane]

    def choose(etcd: Etcd) -> list[EtcdMember]:
        return abandoned(etcd, machines.cluster.name, held)

    with step(control.member, "removing etcd members"):
        for name in control.etcd.remove(choose, lambda etcd: against_leaving(etcd, choose(etcd))):
            machines.around.tell("delete", "etcd_member", name, "its server is gone")
