# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Reads what the pods ask of the nodes, for the autoscaler. It honours cluster-autoscaler's annotations."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from typing import Any

from .._model.scheduling import CPU, HOSTNAME, NODE_NAME, PODS, Demand, NodeShape, PodNeeds
from .client.objects import MIRROR, Budget, Json, Node, Pod
from .components import SYSTEM
from .control import Control
from .node_state import IDLE_SINCE, annotation_of

SCALING = "capo-scaling"  # a ConfigMap, and a stored format: see docs/stored-format.md
SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
_KEEP_THE_NODE = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
_LEAST_PRIORITY = -10
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_BETWEEN_PODS = ("podAffinity", "podAntiAffinity")
_UNITS = {"": 1, "n": 1e-9, "u": 1e-6, "m": 1e-3}
_UNITS |= {letter: 1000**power for power, letter in enumerate("kMGTPE", 1)}
_UNITS |= {f"{letter}i": 1024**power for power, letter in enumerate("KMGTPE", 1)}


def _whole(*keys: str) -> dict[str, Any]:
    return dict.fromkeys(keys, True)


# All that this file reads of a pod, which is a tenth of it.
_CONTAINER = {"resources": _whole("requests"), "ports": _whole("hostPort", "protocol"), "restartPolicy": True}
POD_FIELDS = {
    "metadata": {
        **_whole("namespace", "name", "uid", "labels", "deletionTimestamp"),
        "annotations": _whole(MIRROR, SAFE_TO_EVICT, f"{SAFE_TO_EVICT}-local-volumes"),
        "ownerReferences": _whole("kind", "uid", "controller"),
    },
    "spec": {
        **_whole("nodeName", "nodeSelector", "affinity", "tolerations", "topologySpreadConstraints"),
        **_whole("priority", "resources", "overhead"),
        **dict.fromkeys(("containers", "initContainers"), _CONTAINER),
        "volumes": _whole("name", "persistentVolumeClaim", "hostPath", "emptyDir"),
    },
    "status": {**_whole("phase", "nominatedNodeName"), "conditions": _whole("reason", "lastTransitionTime")},
}


def read_demand(control: Control, node_items: Iterable[Json]) -> Demand:
    budgets, claims = control.api.budgets(), dict(control.api.tied_claims())
    pods = (each for each in control.api.living_pods(POD_FIELDS) if _counts(each, budgets))
    return Demand(
        nodes={each["metadata"]["name"]: _shape_of(each) for each in node_items},
        pods=[needs_of(each, budgets, claims) for each in pods],
        records=control.config_map(SCALING),
    )


def _counts(pod: Pod, budgets: Sequence[Budget]) -> bool:
    """One of a low priority does only if a drain would fail on it."""
    if pod.spec.get("priority", 0) >= _LEAST_PRIORITY:
        return True
    return bool(pod.node) and (not pod.managed or any(each.allowed < 1 and each.covers(pod) for each in budgets))


def amounts(quantities: Mapping[str, str]) -> Counter[str]:
    """In the API server's own spelling."""
    return Counter({name: _amount(name, text) for name, text in quantities.items()})


@cache
def _amount(name: str, text: str) -> int:
    unit = re.sub("^.*[0-9.]", "", text)
    return round(float(text.removesuffix(unit)) * _UNITS[unit] * (1000 if name == CPU else 1))


def _shape_of(item: Json) -> NodeShape:
    node, idle_since = Node.parse(item), None
    with suppress(ValueError):
        idle_since = datetime.fromisoformat(annotation_of(item, IDLE_SINCE) or "").astimezone(UTC)
    return NodeShape(
        labels={**node.labels, NODE_NAME: node.name},
        taints=node.taints,
        allocatable=amounts(item.get("status", {}).get("allocatable", {})),
        created=datetime.fromisoformat(item["metadata"]["creationTimestamp"]),
        idle_since=idle_since,
        opted_out=annotation_of(item, _KEEP_THE_NODE) == "true",
    )


def needs_of(pod: Pod, budgets: Sequence[Budget], claims: Mapping[str, Sequence[Json]]) -> PodNeeds:
    spec, affinity = pod.spec, pod.spec.get("affinity", {})
    apart = affinity.get("podAntiAffinity", {}).get(_REQUIRED, ())
    ports = (port for each in spec["containers"] for port in each.get("ports", ()) if port.get("hostPort"))
    owners = (each["uid"] for each in pod.metadata.get("ownerReferences", ()) if each["kind"] == "DaemonSet")
    return PodNeeds(
        namespace=pod.namespace,
        name=pod.name,
        requests=_requests(spec),
        node=pod.node or pod.status.get("nominatedNodeName", ""),
        labels=pod.labels,
        affinities=_affinities(pod, claims),
        tolerations=spec.get("tolerations", ()),
        apart_from=[each.get("labelSelector") for each in apart if each["topologyKey"] == HOSTNAME],
        host_ports=frozenset(f"{each['hostPort']}/{each.get('protocol')}" for each in ports),
        daemon=next(owners, ""),
        stays=pod.stays or pod.terminating,
        pins=_why_it_pins(pod, [each for each in budgets if each.covers(pod)]),
        waiting_since=_waiting_since(pod),
    )


def _requests(spec: Json) -> dict[str, float]:
    """Sidecars run beside the containers, and each other init container beside the sidecars before it."""

    def of(holder: Json) -> Counter[str]:
        return amounts(holder.get("resources", {}).get("requests", {}))

    if len(spec["containers"]) == 1 and spec.keys().isdisjoint(("initContainers", "resources", "overhead")):
        asked = spec["containers"][0].get("resources", {}).get("requests", {})  # most pods, and counters are slow
        return {name: _amount(name, text) for name, text in asked.items()} | {PODS: 1}
    running: Counter[str] = Counter()
    starting: Counter[str] = Counter()
    for container in spec.get("initContainers", ()):
        if container.get("restartPolicy") == "Always":
            running += of(container)
        else:
            starting |= running + of(container)
    total = (sum(map(of, spec["containers"]), running) | starting | of(spec)) + amounts(spec.get("overhead", {}))
    return {**total, PODS: 1}


def _affinities(pod: Pod, claims: Mapping[str, Sequence[Json]]) -> list[list[list[Json]]]:
    spec = pod.spec
    selected = [{"key": key, "operator": "In", "values": [text]} for key, text in spec.get("nodeSelector", {}).items()]
    own = spec.get("affinity", {}).get("nodeAffinity", {}).get(_REQUIRED, {}).get("nodeSelectorTerms")
    mounted = (each["persistentVolumeClaim"] for each in spec.get("volumes", ()) if "persistentVolumeClaim" in each)
    of_volumes = (claims.get(f"{pod.namespace}/{each['claimName']}") for each in mounted)
    # A DaemonSet ties each of its pods to one node by name, and would make another for a new node.
    keys = ("matchExpressions",) if pod.is_daemon else ("matchExpressions", "matchFields")
    required = [
        [[each for key in keys for each in term.get(key, ())] for term in terms]
        for terms in filter(None, (own, *of_volumes))
    ]
    return [terms for terms in (*required, [selected]) if any(terms)]


def _why_it_pins(pod: Pod, budgets: Sequence[Budget]) -> str | None:
    annotations = pod.metadata.get("annotations", {})
    if spent := next((each for each in budgets if each.allowed < 1 or len(budgets) > 1), None):
        return f"is held by {spent}"
    if annotations.get(SAFE_TO_EVICT) == "false":
        return "is marked as not safe to evict"
    if not pod.managed:
        return "has no controller"
    if annotations.get(SAFE_TO_EVICT) == "true":
        return None
    # A drain moves CoreDNS with care, and each run spreads it over the nodes.
    if pod.namespace == SYSTEM and not budgets and pod.labels.get("k8s-app") != "kube-dns":
        return "is in kube-system, and has no disruption budget"
    spared = {each.strip() for each in annotations.get(f"{SAFE_TO_EVICT}-local-volumes", "").split(",")}
    for volume in (each for each in pod.spec.get("volumes", ()) if each["name"] not in spared):
        if "hostPath" in volume or ("emptyDir" in volume and volume["emptyDir"].get("medium") != "Memory"):
            return f"has the local storage {volume['name']}"
    return "has rules on where other pods run" if _has_unfollowed_rules(pod.spec) else None


def _has_unfollowed_rules(spec: Json) -> bool:
    """With these, nothing shows that it would fit elsewhere."""
    together, apart = (spec.get("affinity", {}).get(key, {}).get(_REQUIRED, ()) for key in _BETWEEN_PODS)
    is_spread = any(each["whenUnsatisfiable"] == "DoNotSchedule" for each in spec.get("topologySpreadConstraints", ()))
    is_wider = any(
        each["topologyKey"] != HOSTNAME or each.keys() & {"namespaces", "namespaceSelector"} for each in apart
    )
    return bool(together) or is_spread or is_wider


def _waiting_since(pod: Pod) -> datetime | None:
    if pod.node or pod.stays or pod.terminating or pod.status.get("nominatedNodeName"):
        return None
    refusals = (each for each in pod.status.get("conditions", ()) if each.get("reason") == "Unschedulable")
    return next((datetime.fromisoformat(each["lastTransitionTime"]) for each in refusals), None)
