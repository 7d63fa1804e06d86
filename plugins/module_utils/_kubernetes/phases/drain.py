# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Moves the pods off nodes that are about to stop."""

from __future__ import annotations

from functools import partial

from ..._model.local_volumes import against_discarding
from ..._spec.problems import Failure
from ..addons.dns import keep_dns_up
from ..client import drain as draining
from ..client.deadline import Deadline
from ..client.errors import KubeError
from ..client.node_call import NodeCall
from ..client.objects import Json, MachineRef, Node
from ..control import Control
from ..node_state import PAUSED
from ..pausing import annotate, node_states, nodes_by_server, pause
from ..session import doing
from .call import PhaseCall

_DETACH_SECONDS = 300


def drain_for_good(call: PhaseCall) -> None:
    """The plan has looked too, but a claim may have been bound since."""
    if call.staged and not call.discard_local_volumes:
        with doing(call.control.machine, "reading the volumes"):
            claims = call.control.patiently(call.control.api.local_volumes)
        if why := against_discarding([each.node_name for each in call.machines], claims):
            raise Failure(why)
    drain(call)
    _await_detachment(call)


def _await_detachment(call: PhaseCall) -> None:
    """Or a pod that has moved would wait minutes for a volume that Kubernetes takes to be on a dead node."""
    control, holding = call.control, [each for each in call.machines if each.running]  # Nova detaches none in ERROR
    for _attempt in Deadline(min(call.cluster.install.node_timeout, _DETACH_SECONDS), longest_pause=2).attempts():
        nodes = nodes_by_server(control)
        with doing(control.machine, "reading the nodes' volumes"):
            # A Node's own list drops a volume as its detachment starts, and these go when that has ended.
            attached = control.patiently(control.api.attachments)
            holding = [
                each
                for each in holding
                if each.id in nodes
                and _holds_a_moved_volume(control, nodes[each.id], len(attached.get(each.node_name, ())))
            ]
        if not holding:
            return
        call.session.log(f"still waiting for the volumes of {holding[0].name} to detach")
    call.session.warn(f"{holding[0].name} still has volumes attached. Deleting its server detaches them.")


def _holds_a_moved_volume(control: Control, item: Json, attached: int) -> bool:
    """Only a kubelet that runs lets go of one, and a DaemonSet's pod keeps its own."""
    node = Node.parse(item)
    if not (attached and node.ready):
        return False
    daemons = (pod for pod in control.patiently(partial(control.api.pods, node.name)) if pod.is_daemon)
    kept = [
        each
        for pod in daemons
        for each in pod.spec.get("volumes", ())
        if each.keys() & {"persistentVolumeClaim", "ephemeral"}
    ]
    return attached > len(kept)


def drain(call: PhaseCall) -> None:
    session, control, machines, install = call.session, call.control, call.machines, call.cluster.install
    session.log(f"draining {', '.join(each.name for each in machines)}")
    fresh = pause(control, machines)
    references = [MachineRef(each.server_name, each.id) for each in machines]
    nodes = NodeCall(control.api, references, Deadline(install.node_timeout, longest_pause=1), False, session.warn)
    try:
        draining.drain(nodes, install.drain_unmanaged_pods, partial(keep_dns_up, session, control, machines))
    except KubeError as error:
        for machine in fresh:  # the drain has uncordoned them
            annotate(control, machine, {PAUSED: None})
        raise Failure(str(error)) from None
    for machine in machines:
        session.record("update", "node", machine.name, "drained")


def offer_those_in_service(call: PhaseCall) -> None:
    """They left their pools' balancers before this call, and the step that would put them back never comes."""
    if call.known_control:
        states = node_states(call.known_control)
        serving = {server for server, each in states.items() if each.ready and not (each.paused or each.unchecked)}
        call.session.callbacks.offer([each.name for each in call.machines if each.id in serving and each.proven], True)
