# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Waits until the cluster's own components have rolled and DNS stands on two nodes, and sees a Service answer."""

from __future__ import annotations

import time

from ..._model.observation import Fault
from ..._model.phases import Phase
from ..addons.dns import is_movable, move_a_pod, move_off_dead_nodes
from ..cluster import Machine
from ..components import SYSTEM, WATCH_SECONDS, Components
from ..control import Control
from ..node_state import UNCHECKED, annotation_of, by_server
from ..session import doing
from ..waiting import await_no_fault
from .call import PhaseCall
from .gate import see_working

# Seconds after the first try. Until it watches again, the scheduler does not see an uncordon.
_MOVES_AFTER = (0, 5, 20, 40, 60, 90, WATCH_SECONDS)
_MANY_NODES, _PROOFS = 10, 3


def await_components(call: PhaseCall) -> None:
    call.session.log("waiting for the cluster's components")
    rollout = _Rollout(call)
    with doing(call.control.machine, "reading the cluster's components"):
        await_no_fault(call.session, "The cluster's own components do not work", rollout.find_faults)
    if (crowded := rollout.seen.crowded_dns()) and not crowded.lasting:
        call.session.warn(f"{crowded.subject} {crowded.text}. Its pods came back there: see that another has room.")
    see_working(call, rollout.to_probe(), excusing=False)


class _Rollout:
    seen: Components

    def __init__(self, call: PhaseCall) -> None:
        self._call, self._first_move = call, 0.0
        self._moves = [each for each in _MOVES_AFTER if each <= call.cluster.install.node_timeout / 2]
        self._proxy_has_rolled = Phase.CONFIGURE in call.phases

    def find_faults(self, explain: bool) -> list[Fault]:
        session = self._call.session
        self.seen = seen = Components.read(self._call.control.api)
        self._proxy_has_rolled |= bool(seen.outdated_proxies)
        move_off_dead_nodes(session, seen)
        _roll_past_dead_nodes(seen)
        widen_the_roll(self._call.control, seen)
        faults = seen.faults(session.cluster, explain=explain) + seen.stale_taints()
        if self._moves and is_movable(seen) and self._move_dns():
            faults.append(Fault("CoreDNS", "is moving a pod to another node"))
        return faults

    def _move_dns(self) -> bool:
        """Returns whether to look again."""
        self._first_move = self._first_move or time.monotonic()
        if time.monotonic() - self._first_move < self._moves[0]:
            return True
        del self._moves[0]
        return move_a_pod(self._call.session, self.seen)

    def to_probe(self) -> list[Machine]:
        """Those that have not been seen to work with the kube-proxy that they now have."""
        call, nodes, due = self._call, by_server(self.seen.node_items), []
        for machine in call.cluster.machines:
            if not (machine.running and machine.node_name in self.seen.ready_nodes and machine.id in nodes):
                continue
            proxy = self.seen.proxy_pods.get(machine.node_name)
            is_concerned = machine.name in call.names or (machine.is_control_plane and self._proxy_has_rolled)
            is_seen = call.probed.get(machine.id) == (proxy.uid if proxy else "")
            if (is_concerned and not is_seen) or annotation_of(nodes[machine.id], UNCHECKED):
                due.append(machine)
        return due


def _roll_past_dead_nodes(seen: Components) -> None:
    """A DaemonSet's roll stops for good at a node that is not Ready, whose repair may come later in the run."""
    pods = [seen.proxy_pods.get(node) for node in seen.ready_nodes]
    has_dead_nodes = len(seen.ready_nodes) < len(seen.node_items)
    if not (has_dead_nodes and seen.proxy and seen.outdated_proxies and all(pod and pod.ready for pod in pods)):
        return
    # A controller manager that has just restarted would not make the new pod yet.
    if seen.proxy["status"].get("observedGeneration") == seen.proxy["metadata"]["generation"]:
        seen.api.evict(seen.outdated_proxies[0])


def widen_the_roll(control: Control, seen: Components) -> None:
    """kubeadm rolls kube-proxy a node at a time, and sets that anew with each change. A few nodes prove the change."""
    if not seen.proxy or len(outdated := {pod.uid for pod in seen.outdated_proxies}) <= _MANY_NODES:
        return
    new = [pod for pod in seen.proxy_pods.values() if pod.uid not in outdated and pod.node in seen.ready_nodes]
    has_crashed = any(each["restartCount"] for pod in new for each in pod.status.get("containerStatuses", ()))
    is_proven = sum(pod.ready for pod in new) >= _PROOFS and not has_crashed
    if is_proven and seen.proxy["spec"]["updateStrategy"]["rollingUpdate"]["maxUnavailable"] == 1:
        patch = {"spec": {"updateStrategy": {"rollingUpdate": {"maxUnavailable": "10%"}}}}
        control.request("patch", f"/apis/apps/v1/namespaces/{SYSTEM}/daemonsets/kube-proxy", body=patch)
