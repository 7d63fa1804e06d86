# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Cordoning nodes and evicting their pods.

`kubectl drain` is not used: it takes one node at a time, cannot notice that a node died while it waits,
and does not say which budget holds a pod.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from .deadline import Deadline
from .errors import KubeError, Rejected, Unavailable
from .node_call import NodeCall, mismatch
from .objects import Budget, Node, Pod

# Undoing the cordons needs time of its own, as the call's may be spent.
_UNCORDON_SECONDS = 30


def drain(call: NodeCall, evict_unmanaged: bool, once_cordoned: Callable[[], None] = lambda: None) -> None:
    call.deadline.retry(call.look)
    _check_matching(call)
    pods = _pods_to_move(call, evict_unmanaged)
    to_cordon = [node for node in call.our_nodes() if node.schedulable]
    if call.check_mode:
        _predict(call, to_cordon, pods)
        return

    cordoned: list[Node] = []
    try:
        for node in to_cordon:
            cordoned.append(node)  # first, since a request whose reply is lost may still have worked
            _set_schedulable(call, node, False, call.deadline)
        once_cordoned()
        # Listed again, as pods could arrive until the cordon. Later ones tolerate it and would come back for ever.
        _evict(call, _pods_to_move(call, evict_unmanaged))
    except KubeError as error:
        raise KubeError(f"{error}{_uncordon(call, cordoned)}") from error


def _check_matching(call: NodeCall) -> None:
    """Refuse where "no node, so nothing to drain" cannot be trusted."""
    live = [machine for machine in call.machines if machine.server]
    if live and not any(node.server for node in call.nodes):
        raise KubeError(
            f"None of the cluster's {len(call.nodes)} nodes has an OpenStack provider id, so none can be matched to a "
            "machine. Check that this is the right kubeconfig and context, and that the cloud controller manager or "
            "the kubelet's --provider-id sets spec.providerID."
        )
    doubts = [
        f"machine {machine.name} is server {machine.server}, but {mismatch(node)}"
        for machine in live
        if call.node_of(machine) is None
        for node in filter(machine.is_namesake, call.nodes)
        if not machine.succeeds(node)  # left by a replacement that never booted, which must stay replaceable
    ]
    if doubts:
        raise KubeError(
            f"A node would go undrained: {'; '.join(doubts)}. Check that this is the right kubeconfig and context, "
            "then set the node's provider id, or delete the node if its server is gone."
        )
    for machine in call.machines:
        if call.node_of(machine) is None:
            call.warn(f"Machine {machine.name} has no Kubernetes node, so there is nothing to drain.")


def _pods(call: NodeCall) -> list[Pod]:
    return [pod for node in call.our_nodes() for pod in call.api.pods(node.name) if not pod.stays]


def _pods_to_move(call: NodeCall, evict_unmanaged: bool) -> list[Pod]:
    pods = call.deadline.retry(partial(_pods, call))
    unmanaged = [str(pod) for pod in pods if not pod.managed and not pod.terminating]
    if unmanaged and not evict_unmanaged:
        raise KubeError(
            f"No controller would start these pods again: {', '.join(unmanaged)}. "
            "Remove them, or set capo_cluster_drain_unmanaged_pods (for kube_node, force) to evict them all the same."
        )
    return pods


def _predict(call: NodeCall, to_cordon: list[Node], pods: list[Pod]) -> None:
    running = [pod for pod in pods if not pod.terminating]
    call.changed = bool(to_cordon or running)
    call.nodes = [replace(node, schedulable=False) if node in to_cordon else node for node in call.nodes]
    for budget in _budgets(call):
        held = [str(pod) for pod in running if budget.covers(pod)]
        if held and budget.allowed < 1:
            call.warn(f"The drain would have to wait for {budget}, which covers {', '.join(held)}.")


def _set_schedulable(call: NodeCall, node: Node, schedulable: bool, deadline: Deadline) -> None:
    deadline.retry(partial(call.api.set_schedulable, node, schedulable))
    call.changed = True
    call.nodes = [replace(each, schedulable=schedulable) if each.uid == node.uid else each for each in call.nodes]


def _evict(call: NodeCall, pods: list[Pod]) -> None:
    if not pods:
        return
    wanted = {pod.uid for pod in pods}
    refusals: dict[str, str] = {}
    outage = ""
    for _attempt in call.deadline.attempts():
        try:
            call.look()
            pods = _still_in_the_way(call, [pod for pod in _pods(call) if pod.uid in wanted])
            if not pods:
                return
            refusals = _request_evictions(call, pods)
            outage = ""
        except (Rejected, Unavailable) as error:
            if isinstance(error, Rejected) and error.denied:
                raise
            outage = f" The last request failed: {error}"
    budgets = _budgets(call)
    obstacles = "; ".join(_obstacle(pod, refusals.get(pod.uid), budgets) for pod in pods)
    raise KubeError(f"The drain did not finish in {call.deadline.seconds} s: {obstacles}.{outage}")


def _still_in_the_way(call: NodeCall, pods: list[Pod]) -> list[Pod]:
    """Only its kubelet can finish a terminating pod, so on a dead node it would stay for ever."""
    alive = {node.name for node in call.nodes if node.ready}
    left = [pod for pod in pods if pod.node in alive or not pod.terminating]
    if pods and not left:
        call.warn(f"Not waiting for pods to stop on nodes that are not Ready: {', '.join(map(str, pods))}.")
    return left


def _request_evictions(call: NodeCall, pods: list[Pod]) -> dict[str, str]:
    """Ask once for each pod, and return the API server's reason for each that must stay for now."""
    refusals = {}
    for pod in pods:
        if pod.terminating:
            continue
        try:
            call.api.evict(pod)
        except Rejected as error:
            if error.denied:
                raise
            refusals[pod.uid] = str(error)
        else:
            call.changed = True
    return refusals


def _budgets(call: NodeCall) -> list[Budget]:
    try:
        return call.api.budgets()
    except KubeError as error:  # they only explain, and a user who may drain need not be allowed to list them
        call.warn(f"Could not read the disruption budgets: {error}")
        return []


def _obstacle(pod: Pod, refusal: str | None, budgets: list[Budget]) -> str:
    if pod.terminating:
        return f"pod {pod} has not stopped"
    covering = [budget for budget in budgets if budget.covers(pod)]
    # Kubernetes never evicts a pod that two budgets cover, whatever they allow.
    if len(covering) > 1 or any(budget.allowed < 1 for budget in covering):
        return f"pod {pod} is held by {' and '.join(map(str, covering))}"
    return f"pod {pod} could not be evicted ({refusal})" if refusal else f"pod {pod} has not stopped"


def _uncordon(call: NodeCall, nodes: list[Node]) -> str:
    """Put nodes back in service, and return what there is to add to the failure."""
    deadline = Deadline(min(_UNCORDON_SECONDS, call.deadline.seconds))
    restored, stuck = [], []
    for node in nodes:
        try:
            _set_schedulable(call, node, True, deadline)
        except KubeError:
            stuck.append(node.name)
        else:
            restored.append(node.name)
    report = f" Uncordoned again: {', '.join(restored)}." if restored else ""
    if stuck:
        report += f" These may still be cordoned; if so, run `kubectl uncordon {' '.join(stuck)}`."
    return report
