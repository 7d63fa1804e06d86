# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Whether the workloads of add-ons are ready."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import cache

from ..._model.builtins import CLOUD_CONTROLLER, METRICS, NETWORK_POLICY, STORAGE
from ..._model.observation import Fault
from ..client.errors import KubeError
from ..client.objects import Json, Pod
from ..client.rollout import pod_fault, pods_to_roll, why_failed, why_not_rolled
from ..control import Control
from .addon import Addon

_ADVICE = "Mend the add-on, or give it `wait: false`."
_LONGEST_ERROR = 300
_TOO_STRICT = "If it needs that, give the add-on `pod_security: privileged`."
_ITS_IMAGE = "See that the nodes can pull its image"
_ADVICE_ON_BUILTINS = {
    CLOUD_CONTROLLER: f"{_ITS_IMAGE}, and that the control plane reaches the cloud's APIs.",
    STORAGE: f"{_ITS_IMAGE}s, or set kubernetes.cloud_controller.storage to false.",
    NETWORK_POLICY: f"{_ITS_IMAGE}, or set kubernetes.network_policy to false.",
    METRICS: f"{_ITS_IMAGE}, or set kubernetes.metrics to false.",
}


def faults_of(control: Control, addons: Iterable[Addon], *, explain: bool) -> list[Fault]:
    """An add-on that cannot be read is a fault of its own, and no reason to doubt the rest of the cluster."""

    @cache
    def dead_nodes() -> frozenset[str]:
        return frozenset(node.name for node in control.api.nodes() if not node.ready)

    faults = []
    for addon in (each for each in addons if each.wait):
        subject = f"The add-on {addon.name}"
        advice = _ADVICE_ON_BUILTINS.get(addon.name, _ADVICE)
        try:
            for workload in addon.workloads(control):
                if fault := _fault_of(control, subject, workload, dead_nodes(), explain=explain):
                    faults.append(replace(fault, advice=fault.advice or advice, to_roll=pods_to_roll(workload)))
        except KubeError as error:
            faults.append(Fault(subject, f"could not be read ({str(error)[:_LONGEST_ERROR]})", advice))
    return faults


def _fault_of(control: Control, subject: str, workload: Json, dead: frozenset[str], *, explain: bool) -> Fault | None:
    name = f"{workload['kind']} {workload['metadata']['namespace']}/{workload['metadata']['name']}"
    if workload["kind"] == "Pod":
        why, pods = None, [Pod.parse(workload)]
    elif why := why_failed(workload):
        return Fault(subject, f"has a {name} that failed ({why})", "Read its pod's log.", lasting=True)
    elif why := why_not_rolled(workload, len(dead)):
        pods = [pod for pod in _pods_of(control, workload) if pod.node not in dead]
    else:
        return None
    for pod in pods:
        if not (pod.ready or pod.terminating or pod.status.get("phase") == "Succeeded"):
            text = f"has a pod that is not ready, {pod.namespace}/{pod.name}"
            return pod_fault(subject, text, pod, control.api if explain else None)
    if why and explain and (refusal := control.api.why_no_pod(workload)):
        is_insecure = "violates PodSecurity" in refusal
        return Fault(
            subject, f"gets no pod for its {name} ({refusal})", _TOO_STRICT if is_insecure else "", is_insecure
        )
    return Fault(subject, f"has yet to roll out its {name}: {why}") if why else None


def _pods_of(control: Control, workload: Json) -> list[Pod]:
    return control.api.pods_in(workload["metadata"]["namespace"], workload["spec"]["template"]["metadata"]["labels"])
