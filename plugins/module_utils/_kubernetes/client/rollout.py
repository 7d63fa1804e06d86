# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Whether a workload has rolled out, and in Kubernetes' own words why a pod does not run."""

from __future__ import annotations

import re
from contextlib import suppress

from ..._model.observation import Fault
from .api import Api
from .errors import KubeError
from .objects import Json, Pod

_LASTING = re.compile(
    "(?is)pull.*(not found|manifest unknown|denied)|InvalidImageName|ErrImageNeverPull|sandbox image|OCI runtime create"
)
_LONGEST_REASON = 700


def why_not_rolled(workload: Json, dead_nodes: int = 0) -> str | None:
    """A DaemonSet's pods on nodes that are not Ready are those nodes' fault."""
    status, wanted = workload.get("status", {}), workload["spec"].get("replicas", 1)
    if workload.get("kind") == "Job":
        return None if _condition(workload, "Complete") or workload["spec"].get("suspend") else "it has not finished"
    strategy = workload["spec"].get("updateStrategy", {})
    if status.get("observedGeneration", 0) < workload["metadata"]["generation"]:
        return "the controller manager has yet to see it"
    if "desiredNumberScheduled" in status:
        wanted = status["desiredNumberScheduled"] - dead_nodes
        updated, ready = status.get("updatedNumberScheduled", 0), status.get("numberReady", 0)
    else:
        updated, ready = status.get("updatedReplicas", 0), status.get("readyReplicas", 0)
    rolls_whole = strategy.get("type") != "OnDelete" and not strategy.get("rollingUpdate", {}).get("partition")
    if rolls_whole and (updated < wanted or status.get("replicas", 0) > updated):
        return f"{min(updated, wanted)} of {wanted} pods are up to date, and old ones may be left"
    if ready < wanted:
        return f"{ready} of {wanted} pods are ready"
    return None


def pods_to_roll(workload: Json) -> int:
    """Of a DaemonSet, whose rollout takes longer the more nodes there are."""
    status = workload.get("status", {})
    return status.get("desiredNumberScheduled", 0) - status.get("updatedNumberScheduled", 0)


def why_failed(job: Json) -> str | None:
    failed = _condition(job, "Failed")
    return (failed.get("message") or "no reason given") if failed else None


def _condition(item: Json, kind: str) -> Json | None:
    conditions = item.get("status", {}).get("conditions", ())
    return next((each for each in conditions if (each["type"], each["status"]) == (kind, "True")), None)


def trouble_of(pod: Pod) -> str:
    """As far as its status tells."""
    status = pod.status
    if status.get("reason"):
        return f"{status['reason']}: {status.get('message', '')}"
    for condition in status.get("conditions", ()):
        if condition["type"] == "PodScheduled" and condition["status"] == "False":
            return condition.get("message", "it cannot be scheduled")
    if not pod.node:
        return "no scheduler has placed it"
    for container in (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())):
        waiting, ended = container["state"].get("waiting"), container.get("lastState", {}).get("terminated")
        if ended and not container["ready"]:
            return f"its container ended with status {ended['exitCode']} {ended.get('message', '')}".strip()
        if waiting:
            return ": ".join(filter(None, (waiting.get("reason"), waiting.get("message"))))
    return "it is not ready yet"


def pod_fault(subject: str, text: str, pod: Pod, api: Api | None, advice: str = "") -> Fault:
    """With `api`, the kubelet's last warning about the pod is added, since only that holds the runtime's error."""
    reason = trouble_of(pod)
    if api and pod.node:
        with suppress(KubeError):  # it only explains
            warnings = [each["message"] for each in api.warnings_about(pod) if not _is_a_repeat(each)]
            if warnings and warnings[-1] not in reason:
                reason = f"{reason.partition(':')[0]}: {warnings[-1]}"
    reason = " ".join(reason.split())
    if "sandbox image" in reason:
        advice = "Set sandbox_image in the image's /etc/containerd/config.toml to a pause image that nodes can pull."
    return Fault(subject, f"{text} ({reason[:_LONGEST_REASON]})", advice, lasting=bool(_LASTING.search(reason)))


def _is_a_repeat(event: Json) -> bool:
    return event.get("reason") == "BackOff" or event["message"] in ("Error: ErrImagePull", "Error: ImagePullBackOff")
