# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What is wrong with a cluster whose API does not answer."""

from __future__ import annotations

from .._kube.errors import KubeError
from .control import Control
from .decisions import Holds
from .machines import Machines, Visit
from .remote import Disconnected, RemoteFailure


def in_quorum(machines: Machines) -> Control | None:
    """A node whose etcd member is part of a quorum."""
    for control in machines.holders():
        try:
            control.etcd.members()
        except (KubeError, Disconnected, RemoteFailure):
            continue
        return control
    return None


def why_lost(machines: Machines) -> str | None:
    """None if etcd has a quorum, or may have one among machines that SSH does not reach."""
    if in_quorum(machines):
        return None
    states = dict.fromkeys(machines.cluster.control_plane, "has no server")
    silent = 0
    for member in machines.control_plane:
        if not member.machine["healthy"]:
            states[member.name] = f"is {member.machine['status']}"
        elif not isinstance(visit := machines.glance(member), Visit):
            states[member.name], silent = "does not answer", silent + 1
        else:
            states[member.name] = "is in no quorum" if visit.holds is Holds.OUR_CLUSTER else "does not hold the cluster"
    if silent and not any(machines.holders()):
        return None
    return "; ".join(f"{name} {state}" for name, state in states.items()) or "it has no control-plane machine"
