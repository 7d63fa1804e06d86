# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What is wrong with a cluster whose API does not answer."""

from __future__ import annotations

from .client.errors import KubeError
from .control import Control
from .kubeadm.node_data import Holds
from .session import Connection, Session
from .ssh.remote import Disconnected, RemoteFailure


def in_quorum(session: Session) -> Control | None:
    """A node whose etcd member is part of a quorum."""
    for control in session.holders():
        try:
            control.etcd.members()
        except (KubeError, Disconnected, RemoteFailure):
            continue
        return control
    return None


def why_lost(session: Session) -> str | None:
    """None if etcd has a quorum, or may have one among machines that SSH does not reach."""
    if in_quorum(session):
        return None
    states = dict.fromkeys(session.cluster.control_plane, "has no server")
    silent = 0
    for machine in session.control_plane:
        if not machine.running:
            states[machine.name] = f"is {machine.status}"
        elif not isinstance(connection := session.try_connect(machine), Connection):
            states[machine.name], silent = "does not answer", silent + 1
        elif connection.holds is Holds.OUR_CLUSTER:
            states[machine.name] = "is in no quorum"
        else:
            states[machine.name] = "does not hold the cluster"
    if silent and not any(session.holders()):
        return None
    return "; ".join(f"{name} {state}" for name, state in states.items()) or "it has no control-plane machine"
