# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Gives the control plane other files, and restarts it a node at a time while the others serve."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..._model.etcd import against_restart
from ..._node import policies, upgrade
from ..cluster import Machine
from ..node_state import PAUSED
from ..pausing import await_report, pause, uncordon, withdraw
from ..session import NodeFailure, doing
from .call import PhaseCall
from .leave import await_spared
from .upgrade import go_back

API_SERVER = ("kube-apiserver",)


def restart_with(
    call: PhaseCall,
    machine: Machine,
    what: str,
    files: Mapping[str, str],
    *,
    components: Sequence[str] = API_SERVER,
    renewing: bool = False,
) -> None:
    """Unless it has those files. A node that does not come back with them gets its old ones."""
    session, server = call.session, call.cluster.api_of(machine)
    with doing(machine, "comparing its files"):
        if not session.connect(machine).remote.call(policies.differing, files=files):
            return
    alone = replace(call, names=[machine.name], known_control=None)
    await_spared(alone, against_restart)
    pause(alone.control, [machine])
    withdraw(session, machine)
    work = {"files": files, "components": components, "server": server, "renewing": renewing}
    try:
        ended = session.run(machine, what, upgrade.restart_with, **work)
    except NodeFailure as failure:
        raise NodeFailure(f"{failure}\n{go_back(alone, machine, None)}") from None
    uncordon(alone.control, machine, await_report(session, alone.control, machine, ended), {PAUSED: None})
    session.record("update", "node", machine.name, what)
    call.known_control = None  # it may hold an old kubeconfig
