# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Removes the Node objects and etcd members of servers that are gone."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial

from ..._model.etcd import Etcd, EtcdMember, abandoned, against_leaving
from ..client.objects import Json, Node
from ..control import Control
from ..node_state import is_ours
from ..session import Session, doing
from .call import PhaseCall


def forget(call: PhaseCall) -> None:
    delete_stale_nodes(call.session, call.control, call.names)
    remove_abandoned_members(call.session, call.control)


def stale_nodes(session: Session, items: Iterable[Json], at_hand: Iterable[str] = ()) -> list[Node]:
    """One that we never labelled counts only under the name of a machine at hand."""
    names = {name.lower() for name in at_hand}
    nodes = (Node.parse(item) for item in items if is_ours(item) or item["metadata"]["name"] in names)
    unlisted = (node for node in nodes if node.server not in session.cluster.servers)
    # A server that has only lost its mark still runs pods.
    return [node for node in unlisted if node.server and session.callbacks.is_gone(node.server)]


def delete_stale_nodes(session: Session, control: Control, at_hand: Iterable[str]) -> None:
    with doing(control.machine, "removing Node objects"):
        for node in stale_nodes(session, control.nodes(), at_hand):
            control.patiently(partial(control.api.delete, node))
            session.record("delete", "node", node.name, "its server is gone")


def remove_abandoned_members(session: Session, control: Control) -> None:
    held = [(each.name, each.address) for each in session.control_plane]

    def choose(etcd: Etcd) -> list[EtcdMember]:
        return abandoned(etcd, session.cluster.name, held)

    with doing(control.machine, "removing etcd members"):
        for name in control.etcd.remove(choose, lambda etcd: against_leaving(etcd, choose(etcd))):
            session.record("delete", "etcd_member", name, "its server is gone")
