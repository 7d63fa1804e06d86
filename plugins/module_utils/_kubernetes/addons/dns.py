# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Keeps CoreDNS on two nodes.

kubeadm's Deployment prefers that, but only when a pod is placed, and a new cluster has one node then. Evicting a pod
leaves the Deployment as kubeadm wrote it, so an upgrade has nothing of ours to undo.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from ..client.deadline import Deadline
from ..client.errors import KubeError, Rejected
from ..client.objects import Pod
from ..cluster import Machine
from ..components import WATCH_SECONDS, Components
from ..control import Control
from ..session import Session

_MOVE_SECONDS = WATCH_SECONDS + 60  # the new pod then has to start


def is_movable(seen: Components) -> bool:
    """All stand on one node, and all serve."""
    return bool(seen.crowded_dns()) and len(seen.serving_dns) == len(seen.dns_pods) > 1


def move_a_pod(session: Session, seen: Components) -> bool:
    """Returns whether it did."""
    return is_movable(seen) and _evict(session, seen, seen.dns_pods[0], "so that DNS stands on two nodes")


def move_off_dead_nodes(session: Session, seen: Components) -> None:
    """Kubernetes itself would wait five minutes."""
    for pod in seen.dns_pods:
        if pod.node and pod.node not in seen.ready_nodes:
            _evict(session, seen, pod, "its node is not Ready")


def keep_dns_up(session: Session, control: Control, draining: Sequence[Machine]) -> None:
    """Where nodes that have just been cordoned hold all of DNS, one pod has to serve elsewhere before the rest go."""
    names = {each.node_name for each in draining}
    for _attempt in Deadline(min(_MOVE_SECONDS, session.cluster.install.node_timeout), longest_pause=1).attempts():
        with suppress(KubeError):
            seen = Components.read(control.api)
            serving = {pod.node for pod in seen.serving_dns}
            if not serving or serving - names or seen.wanted_dns < 2 or not seen.room_for_dns(but=names):
                return
            if not seen.lacks_a_dns_pod and all(pod.node in names for pod in seen.dns_pods):
                spare = min(seen.dns_pods, key=lambda pod: pod.ready)
                _evict(session, seen, spare, "so that DNS outlasts the drain")
            move_off_dead_nodes(session, seen)
            session.log("still waiting for CoreDNS to serve on another node, before the drain")


def _evict(session: Session, seen: Components, pod: Pod, reason: str) -> bool:
    try:
        seen.api.evict(pod)
    except Rejected:  # a disruption budget of the user's may say no
        return False
    session.record("update", "addon", "coredns", f"a pod leaves {pod.node}: {reason}")
    return True
