# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Sees a controller manager lead. It reads some of its flags only then, and ends if they are bad."""

from __future__ import annotations

from datetime import datetime, timedelta

from .._node import diagnosis
from .client.deadline import Deadline
from .client.errors import Unavailable
from .cluster import Machine
from .control import Control
from .kubeadm.config import extra_flags, shared_settings
from .session import NodeFailure, Session, doing

CONTROLLER_MANAGER = "kube-controller-manager"
LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases"
_SETTLED = timedelta(seconds=6)
_PATIENCE = 75  # a lease that its holder has left lasts for 15 s


def await_leader(session: Session, control: Control, machine: Machine) -> None:
    """Of several, one with the old flags leads until the last gets the new. So that one is put back."""
    flags = extra_flags(shared_settings(session.cluster), CONTROLLER_MANAGER)
    if not flags or any(each.startswith("leader-elect") for each in flags):  # its lease is then not the usual one
        return
    renewals = set()

    def leads() -> None:
        lease = control.get(f"{LEASES}/{CONTROLLER_MANAGER}")["spec"]
        acquired, renewed = (datetime.fromisoformat(lease[key]) for key in ("acquireTime", "renewTime"))
        renewals.add(renewed)
        if len(renewals) < 2 or renewed - acquired < _SETTLED:
            raise Unavailable("none keeps the lead")

    try:
        with doing(machine, "waiting for a controller manager"):
            Deadline(_PATIENCE, longest_pause=1).retry(leads)
    except NodeFailure as failure:
        with doing(machine, "reading its logs"):
            said = session.connect(machine).remote.ask(diagnosis.last_end, component=CONTROLLER_MANAGER)
        raise NodeFailure(f"{failure}\n{said}") from None
