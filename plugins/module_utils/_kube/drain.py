# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Cordoning nodes and evicting their pods.

`kubectl drain` is not used: it takes one node at a time, cannot notice that a node died while it waits,
and does not say which budget holds a pod.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from .deadline import Deadline
from .errors import KubeError, Rejected, Unavailable
from .job import Job, mismatch
from .objects import Budget, Node, Pod

# Undoing the cordons needs time of its own, as the call's may be spent.
_UNCORDON_SECONDS = 30


def drain(job: Job, force: bool) -> None:
    job.deadline.retry(job.look)
    _check_matching(job)
    pods = _pods_to_move(job, force)
    to_cordon = [node for node in job.our_nodes() if node.schedulable]
    if job.check_mode:
        _predict(job, to_cordon, pods)
        return

    cordoned: list[Node] = []
    try:
        for node in to_cordon:
            cordoned.append(node)  # first, since a request whose reply is lost may still have worked
            _set_schedulable(job, node, False, job.deadline)
        # Listed again, as pods could arrive until the cordon. Later ones tolerate it and would come back for ever.
        _evict(job, _pods_to_move(job, force) if cordoned else pods)
    except KubeError as error:
        raise KubeError(f"{error}{_uncordon(job, cordoned)}") from error


def _check_matching(job: Job) -> None:
    """Refuse where "no node, so nothing to drain" cannot be trusted."""
    live = [machine for machine in job.machines if machine.server]
    if live and not any(node.server for node in job.nodes):
        raise KubeError(
            f"None of the cluster's {len(job.nodes)} nodes has an OpenStack provider id, so none can be matched to a "
            "machine. Check that this is the right kubeconfig and context, and that the cloud controller manager or "
            "the kubelet's --provider-id sets spec.providerID."
        )
    doubts = [
        f"machine {machine.name} is server {machine.server}, but {mismatch(node)}"
        for machine in live
        if job.node_of(machine) is None
        for node in filter(machine.is_namesake, job.nodes)
        if not machine.succeeds(node)  # left by a replacement that never booted, which must stay replaceable
    ]
    if doubts:
        raise KubeError(
            f"A node would go undrained: {'; '.join(doubts)}. Check that this is the right kubeconfig and context, "
            "then set the node's provider id, or delete the node if its server is gone."
        )
    for machine in job.machines:
        if job.node_of(machine) is None:
            job.warn(f"Machine {machine.name} has no Kubernetes node, so there is nothing to drain.")


def _pods(job: Job) -> list[Pod]:
    return [pod for node in job.our_nodes() for pod in job.api.pods(node.name) if not pod.stays]


def _pods_to_move(job: Job, force: bool) -> list[Pod]:
    pods = job.deadline.retry(partial(_pods, job))
    unmanaged = [str(pod) for pod in pods if not pod.managed and not pod.terminating]
    if unmanaged and not force:
        raise KubeError(
            f"No controller would start these pods again: {', '.join(unmanaged)}. "
            "Remove them, or set force to evict them all the same."
        )
    return pods


def _predict(job: Job, to_cordon: list[Node], pods: list[Pod]) -> None:
    running = [pod for pod in pods if not pod.terminating]
    job.changed = bool(to_cordon or running)
    job.nodes = [replace(node, schedulable=False) if node in to_cordon else node for node in job.nodes]
    for budget in _budgets(job):
        held = [str(pod) for pod in running if budget.covers(pod)]
        if held and budget.allowed < 1:
            job.warn(f"The drain would have to wait for {budget}, which covers {', '.join(held)}.")


def _set_schedulable(job: Job, node: Node, schedulable: bool, deadline: Deadline) -> None:
    deadline.retry(partial(job.api.set_schedulable, node, schedulable))
    job.changed = True
    job.nodes = [replace(each, schedulable=schedulable) if each.uid == node.uid else each for each in job.nodes]


def _evict(job: Job, pods: list[Pod]) -> None:
    if not pods:
        return
    wanted = {pod.uid for pod in pods}
    refusals: dict[str, str] = {}
    outage = ""
    for _attempt in job.deadline.attempts():
        try:
            job.look()
            pods = _still_in_the_way(job, [pod for pod in _pods(job) if pod.uid in wanted])
            if not pods:
                return
            refusals = _request_evictions(job, pods)
            outage = ""
        except (Rejected, Unavailable) as error:
            if isinstance(error, Rejected) and error.denied:
                raise
            outage = f" The last request failed: {error}"
    budgets = _budgets(job)
    obstacles = "; ".join(_obstacle(pod, refusals.get(pod.uid), budgets) for pod in pods)
    raise KubeError(f"The drain did not finish in {job.deadline.seconds} s: {obstacles}.{outage}")


def _still_in_the_way(job: Job, pods: list[Pod]) -> list[Pod]:
    """Only its kubelet can finish a terminating pod, so on a dead node it would stay for ever."""
    alive = {node.name for node in job.nodes if node.ready}
    left = [pod for pod in pods if pod.node in alive or not pod.terminating]
    if pods and not left:
        job.warn(f"Not waiting for pods to stop on nodes that are not Ready: {', '.join(map(str, pods))}.")
    return left


def _request_evictions(job: Job, pods: list[Pod]) -> dict[str, str]:
    """Ask once for each pod, and return the API server's reason for each that must stay for now."""
    refusals = {}
    for pod in pods:
        if pod.terminating:
            continue
        try:
            job.api.evict(pod)
        except Rejected as error:
            if error.denied:
                raise
            refusals[pod.uid] = str(error)
        else:
            job.changed = True
    return refusals


def _budgets(job: Job) -> list[Budget]:
    try:
        return job.api.budgets()
    except KubeError as error:  # they only explain, and a user who may drain need not be allowed to list them
        job.warn(f"Could not read the disruption budgets: {error}")
        return []


def _obstacle(pod: Pod, refusal: str | None, budgets: list[Budget]) -> str:
    if pod.terminating:
        return f"pod {pod} has not stopped"
    covering = [budget for budget in budgets if budget.covers(pod)]
    # Kubernetes never evicts a pod that two budgets cover, whatever they allow.
    if len(covering) > 1 or any(budget.allowed < 1 for budget in covering):
        return f"pod {pod} is held by {' and '.join(map(str, covering))}"
    return f"pod {pod} could not be evicted ({refusal})" if refusal else f"pod {pod} has not stopped"


def _uncordon(job: Job, nodes: list[Node]) -> str:
    """Put nodes back in service, and return what there is to add to the failure."""
    deadline = Deadline(min(_UNCORDON_SECONDS, job.deadline.seconds))
    restored, stuck = [], []
    for node in nodes:
        try:
            _set_schedulable(job, node, True, deadline)
        except KubeError:
            stuck.append(node.name)
        else:
            restored.append(node.name)
    report = f" Uncordoned again: {', '.join(restored)}." if restored else ""
    if stuck:
        report += f" These may still be cordoned; if so, run `kubectl uncordon {' '.join(stuck)}`."
    return report
