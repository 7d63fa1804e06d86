# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Whether a pod fits a node, as far as the autoscaler follows Kubernetes' scheduler."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

Json = Mapping[str, Any]
CPU, MEMORY, DISK, PODS = "cpu", "memory", "ephemeral-storage", "pods"
HOSTNAME, ZONE_LABEL = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
NODE_NAME = "metadata.name"  # a field that affinity can ask for; no label has such a key


def satisfies(labels: Mapping[str, str], expression: Json) -> bool:
    key, operator, values = expression["key"], expression["operator"], expression.get("values", ())
    if operator in ("In", "NotIn"):
        return (labels.get(key) in values) == (operator == "In")
    if operator in ("Gt", "Lt"):
        if not all(re.fullmatch("-?[0-9]+", each) for each in (labels.get(key, ""), values[0])):
            return False
        return int(labels[key]) > int(values[0]) if operator == "Gt" else int(labels[key]) < int(values[0])
    return (key in labels) == (operator == "Exists")


def selects(selector: Json | None, labels: Mapping[str, str]) -> bool:
    """No selector matches nothing, and an empty one matches all."""
    if selector is None or not selector.get("matchLabels", {}).items() <= labels.items():
        return False
    return all(satisfies(labels, each) for each in selector.get("matchExpressions", ()))


def tolerates(tolerations: Iterable[Json], taint: Json) -> bool:
    for each in tolerations:
        is_for_it = each.get("key") in (None, "", taint["key"]) and each.get("effect") in (None, "", taint["effect"])
        if is_for_it and (each.get("operator") == "Exists" or each.get("value", "") == taint.get("value", "")):
            return True
    return False


@dataclass(frozen=True)
class NodeShape:
    """A node that stands, or one that a pool would make."""

    labels: Mapping[str, str]
    taints: Sequence[Json]  # those that keep pods off
    allocatable: Mapping[str, float]  # CPU in thousandths
    open_labels: frozenset[str] = frozenset()  # it will have these, with values that cannot be known yet
    created: datetime | None = None
    idle_since: datetime | None = None
    opted_out: bool = False  # of being removed


@dataclass(frozen=True, eq=False, slots=True)
class PodNeeds:
    namespace: str
    name: str
    requests: Mapping[str, float]
    node: str = ""
    labels: Mapping[str, str] = field(default_factory=dict)
    # Each of these must hold, by any one of its terms, all of whose expressions must.
    affinities: Sequence[Sequence[Sequence[Json]]] = ()
    tolerations: Sequence[Json] = ()
    apart_from: Sequence[Json | None] = ()  # selectors of the pods in its namespace with which it shares no node
    host_ports: frozenset[str] = frozenset()
    daemon: str = ""  # its DaemonSet
    stays: bool = False  # it belongs to its node, and goes with that
    pins: str | None = None  # why it keeps its node; it goes on from the pod's name
    waiting_since: datetime | None = None  # if the scheduler has found no node for it

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"

    def against(self, shape: NodeShape) -> str | None:
        """Whatever else runs there."""

        def holds(term: Sequence[Json]) -> bool:
            return bool(term) and all(
                each["key"] in shape.open_labels or satisfies(shape.labels, each) for each in term
            )

        if not all(any(map(holds, terms)) for terms in self.affinities):
            return "lacks the labels that it or its volume asks for"
        untolerated = (each["key"] for each in shape.taints if not tolerates(self.tolerations, each))
        return f"has the taint {key}" if (key := next(untolerated, None)) else None

    @property
    def is_choosy(self) -> bool:
        return bool(self.apart_from or self.host_ports)

    def shuns(self, other: PodNeeds) -> bool:
        is_selected = self.namespace == other.namespace and any(selects(each, other.labels) for each in self.apart_from)
        return is_selected or not self.host_ports.isdisjoint(other.host_ports)


class Bin:
    """A node with the pods that it runs, or would."""

    def __init__(self, shape: NodeShape, pods: Iterable[PodNeeds] = ()) -> None:
        self.shape, self.pods = shape, list[PodNeeds]()
        self._choosy: list[PodNeeds] = []  # the few that may shun another
        self.used: Counter[str] = Counter()
        for pod in pods:
            self.add(pod)

    def add(self, pod: PodNeeds) -> None:
        self.pods.append(pod)
        self.used.update(pod.requests)
        if pod.is_choosy:
            self._choosy.append(pod)

    def remove(self, pod: PodNeeds) -> None:
        self.pods.remove(pod)
        self.used.subtract(pod.requests)
        if pod.is_choosy:
            self._choosy.remove(pod)

    def against(self, pod: PodNeeds) -> str | None:
        for name, amount in pod.requests.items():
            if amount and self.used[name] + amount > self.shape.allocatable.get(name, 0):
                return f"has too little {name}"
        if why := pod.against(self.shape):
            return why
        others = self.pods if pod.is_choosy else self._choosy
        return "runs a pod that it shuns" if any(pod.shuns(each) or each.shuns(pod) for each in others) else None

    def share_of(self, resource: str, pods: Iterable[PodNeeds]) -> float:
        return sum(each.requests.get(resource, 0) for each in pods) / (self.shape.allocatable.get(resource) or 1)


def place(pod: PodNeeds, bins: Iterable[Bin]) -> Bin | None:
    """On the first that it fits."""
    if found := next((each for each in bins if not each.against(pod)), None):
        found.add(pod)
    return found


def largest_first(pods: Iterable[PodNeeds]) -> list[PodNeeds]:
    return sorted(pods, key=lambda each: (-each.requests.get(CPU, 0), -each.requests.get(MEMORY, 0), str(each)))


@dataclass(frozen=True)
class Demand:
    """What the autoscaler reads of a cluster."""

    nodes: Mapping[str, NodeShape] = field(default_factory=dict)  # by name
    pods: Sequence[PodNeeds] = ()
    records: Mapping[str, str] = field(default_factory=dict)  # by pool
