# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Whether the workloads of add-ons are ready."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache

from ..._model.observation import Fault
from ..client.errors import KubeError
from ..client.objects import Json, Pod
from ..client.rollout import pod_fault, why_not_rolled
from ..control import Control
from ..inputs import Addon

_ADVICE = "Mend the add-on, or give it `wait: false`."
_LONGEST_ERROR = 300


def faults_of(control: Control, addons: Iterable[Addon], *, explain: bool) -> list[Fault]:
    """An add-on that cannot be read is a fault of its own, and no reason to doubt the rest of the cluster."""

    @cache
    def dead_nodes() -> frozenset[str]:
        return frozenset(node.name for node in control.api.nodes() if not node.ready)

    faults = []
    for addon in (each for each in addons if each.wait):
        subject = f"The add-on {addon.name}"
        try:
            for workload in addon.workloads(control):
                if fault := _fault_of(control, subject, workload, dead_nodes(), explain=explain):
                    faults.append(fault)
        except KubeError as error:
            faults.append(Fault(subject, f"could not be read ({str(error)[:_LONGEST_ERROR]})", _ADVICE))
    return faults


def _fault_of(control: Control, subject: str, workload: Json, dead: frozenset[str], *, explain: bool) -> Fault | None:
    if workload["kind"] == "Pod":
        why, pods = None, [Pod.parse(workload)]
    elif why := why_not_rolled(workload, len(dead)):
        pods = [pod for pod in _pods_of(control, workload) if pod.node not in dead]
    else:
        return None
    for pod in pods:
        if not (pod.ready or pod.terminating or pod.status.get("phase") == "Succeeded"):
            text = f"has a pod that is not ready, {pod.namespace}/{pod.name}"
            return pod_fault(subject, text, pod, control.api if explain else None, _ADVICE)
    if not why:
        return None
    name = "{namespace}/{name}".format(**workload["metadata"])
    return Fault(subject, f"has yet to roll out its {workload['kind']} {name}: {why}", _ADVICE)


def _pods_of(control: Control, workload: Json) -> list[Pod]:
    return control.api.pods_in(workload["metadata"]["namespace"], workload["spec"]["template"]["metadata"]["labels"])
