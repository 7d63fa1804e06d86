# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Takes control-plane machines out of the cluster, before their servers are deleted."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from functools import partial

from ..._model.etcd import Etcd, EtcdMember, against_leaving
from ..._model.phases import Phase
from ..._node import service, snapshots
from ..._spec.problems import Failure
from ..client.etcd import PATIENCE, EtcdRefusal
from ..cluster import Machine
from ..control import Control
from ..kubeadm.config import etcd_quota
from ..pausing import pause, withdraw
from ..session import Connection, Session, doing
from .call import PhaseCall

Decision = Callable[[Etcd, Collection[EtcdMember], Collection[str]], str | None]  # pylint: disable=unsupported-binary-operation


def etcd_members_of(machines: Sequence[Machine], etcd: Etcd) -> list[EtcdMember]:
    return [found for each in machines for found in etcd.of(each.name, each.address)]


def check_quorum(call: PhaseCall) -> None:
    if call.control_plane:
        await_spared(call, against_leaving)


def await_spared(call: PhaseCall, against: Decision) -> None:
    """Waits until etcd and the API can do without the call's control-plane machines."""
    session, control, machines = call.session, call.control, call.control_plane
    cluster, names = session.cluster, ", ".join(each.name for each in machines)
    session.log(f"still waiting until etcd can spare {names}")
    seconds = min(cluster.install.node_timeout, PATIENCE)
    with doing(control.machine, "reading etcd"):
        try:
            control.etcd.await_consent(
                lambda etcd: against(etcd, etcd_members_of(machines, etcd), cluster.unproven), seconds
            )
        except EtcdRefusal as refusal:
            raise Failure(f"{names} cannot be taken down, since {refusal}.") from None
    if control.machine in machines and len(session.control_plane) > 1:
        raise Failure(
            "\n".join([f"{names} cannot be taken down, since no other API server is ready.", *session.silences()])
        )


def leave(call: PhaseCall) -> None:
    if not call.control_plane:
        return
    session, control, machines = call.session, call.control, call.control_plane
    if Phase.BACK_UP in call.phases:
        _stop_the_last(session, control)
        return
    await_spared(call, against_leaving)
    pause(control, machines)
    for machine in machines:
        withdraw(session, machine)
        if isinstance(connection := session.try_connect(machine), Connection):
            session.log(f"{machine.name}: stopping its API server")
            with doing(machine, "stopping its API server"):
                connection.remote.call(service.stop_api_server)
    going, unproven = partial(etcd_members_of, machines), session.cluster.unproven
    session.log(f"taking {', '.join(each.name for each in machines)} out of etcd")
    with doing(control.machine, "removing an etcd member"):
        for name in control.etcd.remove(going, lambda etcd: against_leaving(etcd, going(etcd), unproven)):
            session.record("delete", "etcd_member", name, "its machine goes")


def _stop_the_last(session: Session, control: Control) -> None:
    """So that the backup which follows holds every write that was acknowledged."""
    with doing(control.machine, "reading etcd"):
        others = len(control.patiently(control.etcd.look).voters) - 1
    if others or not session.cluster.force:
        raise Failure("Only etcd's last member leaves through a backup, and only with force.")
    with doing(control.machine, "reading etcd's manifest"):
        image = control.etcd_image
    quota = etcd_quota(session.cluster)
    session.run(control.machine, "proving that a backup restores", snapshots.rehearse, image=image, quota=quota)
    session.run(control.machine, "stopping its API server", service.stop_api_server)
    session.record("update", "node", control.machine.name, "its API server is stopped")
