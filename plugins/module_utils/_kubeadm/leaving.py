# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Takes control-plane machines out of the cluster, before their servers are deleted."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from functools import partial

from .._kube.etcd import PATIENCE, EtcdRefusal
from .._model.etcd import Etcd, EtcdMember, against_leaving
from .._node import service
from .._spec.problems import Failure
from .cluster import Member
from .control import Control
from .machines import Machines, Visit, step
from .service import pause, withdraw

Decision = Callable[[Etcd, Collection[EtcdMember], Collection[str]], str | None]  # pylint: disable=unsupported-binary-operation


def members_of(members: Sequence[Member], etcd: Etcd) -> list[EtcdMember]:
    return [found for each in members for found in etcd.of(each.name, each.address)]


def await_spared(machines: Machines, control: Control, members: Sequence[Member], against: Decision) -> None:
    """Waits until etcd and the API can do without them."""
    cluster, names = machines.cluster, ", ".join(each.name for each in members)
    seconds = min(cluster.install.node_timeout, PATIENCE)
    with step(control.member, "reading etcd"):
        try:
            control.etcd.await_consent(lambda etcd: against(etcd, members_of(members, etcd), cluster.unproven), seconds)
        except EtcdRefusal as refusal:
            raise Failure(f"{names} cannot be taken down, since {refusal}.") from None
    if control.member in members and len(machines.control_plane) > 1:
        raise Failure(
            "\n".join([f"{names} cannot be taken down, since no other API server is ready.", *machines.silences()])
        )


def leave(machines: Machines, control: Control, members: Sequence[Member]) -> None:
    await_spared(machines, control, members, against_leaving)
    pause(control, members)
    for member in members:
        withdraw(machines, member)
        if isinstance(visit := machines.glance(member), Visit):
            machines.around.say(f"{member.name}: stopping its API server")
            with step(member, "stopping its API server"):
                visit.remote.call(service.stop_api_server)
    going, unproven = partial(members_of, members), machines.cluster.unproven
    machines.around.say(f"taking {', '.join(each.name for each in members)} out of etcd")
    with step(control.member, "removing an etcd member"):
        for name in control.etcd.remove(going, lambda etcd: against_leaving(etcd, going(etcd), unproven)):
            machines.around.tell("delete", "etcd_member", name, "its machine goes")


def stop_the_last(machines: Machines, control: Control) -> None:
    """So that the backup which follows holds every write that was acknowledged."""
    with step(control.member, "reading etcd"):
        others = len(control.patiently(control.etcd.look).voters) - 1
    if others or not machines.cluster.force:
        raise Failure("Only etcd's last member leaves through a backup, and only with force.")
    machines.do(control.member, "stopping its API server", service.stop_api_server)
    machines.around.tell("update", "node", control.member.name, "its API server is stopped")
