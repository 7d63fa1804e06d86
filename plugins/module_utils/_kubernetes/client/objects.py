# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The little that we need to know of machines, nodes, pods and disruption budgets."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..._model.scheduling import selects, tolerates
from ..._provider_id import server_id
from .errors import KubeError

Json = Mapping[str, Any]

MIRROR = "kubernetes.io/config.mirror"  # the annotation of a static pod
_PRESSURE = ("DiskPressure", "MemoryPressure", "PIDPressure")


@dataclass(frozen=True)
class Node:
    name: str
    uid: str
    provider_id: str
    ready: bool
    condition: str
    schedulable: bool
    since: str = ""  # when its readiness last changed
    pressure: tuple[str, ...] = ()
    taints: tuple[Json, ...] = ()  # those that keep pods off
    labels: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def parse(cls, item: Json) -> Node:
        spec = item.get("spec", {})
        conditions = item.get("status", {}).get("conditions") or []
        ready: Json = next((each for each in conditions if each["type"] == "Ready"), {})
        return cls(
            name=item["metadata"]["name"],
            uid=item["metadata"]["uid"],
            provider_id=spec.get("providerID", ""),
            ready=ready.get("status") == "True",
            condition=ready.get("message") or ready.get("reason") or "no reason given",
            schedulable=not spec.get("unschedulable"),
            since=ready.get("lastTransitionTime") or "",
            pressure=tuple(
                each["type"] for each in conditions if each["type"] in _PRESSURE and each["status"] == "True"
            ),
            labels=item["metadata"].get("labels", {}),
            taints=tuple(each for each in spec.get("taints", ()) if each["effect"] != "PreferNoSchedule"),
        )

    @property
    def server(self) -> str | None:
        """The id of its Nova server, unless it has no provider id or that of another kind of cloud."""
        try:
            return server_id(self.provider_id)
        except ValueError:
            return None


@dataclass(frozen=True)
class MachineRef:
    name: str
    server: str | None

    @classmethod
    def parse(cls, item: Json) -> MachineRef:
        name = item.get("name")
        if not isinstance(name, str) or not name or "id" not in item:
            raise KubeError("Each of machines needs a name and an id, which is null if it has no server.")
        try:
            return cls(name, server_id(item["id"]) if item["id"] else None)
        except ValueError:
            raise KubeError(f"The id of machine {name}, {item['id']!r}, is not a server's UUID.") from None

    def owns(self, node: Node) -> bool:
        return self.server is not None and node.server == self.server

    def is_namesake(self, node: Node) -> bool:
        """Whether the node only looks like this machine's. Host names are lower case and may carry a domain."""
        return not self.owns(node) and self.name.lower() in (node.name, node.name.partition(".")[0])

    def succeeds(self, node: Node) -> bool:
        """Whether the node is dead, and holds this machine's name for the server that it replaced."""
        return node.name == self.name.lower() and not node.ready and node.server not in (None, self.server)


@dataclass(frozen=True)
class Pod:
    namespace: str
    name: str
    uid: str
    node: str
    labels: Mapping[str, str]
    managed: bool
    stays: bool  # a drain has no business with it
    terminating: bool
    is_daemon: bool = False
    spec: Json = field(default_factory=dict, compare=False)
    status: Json = field(default_factory=dict, compare=False)
    metadata: Json = field(default_factory=dict, compare=False)

    @classmethod
    def parse(cls, item: Json) -> Pod:
        meta = item["metadata"]
        controllers = [owner["kind"] for owner in meta.get("ownerReferences", []) if owner.get("controller")]
        static = MIRROR in meta.get("annotations", {})
        finished = item.get("status", {}).get("phase") in ("Succeeded", "Failed")
        return cls(
            namespace=meta["namespace"],
            name=meta["name"],
            uid=meta["uid"],
            node=item["spec"].get("nodeName", ""),
            labels=meta.get("labels", {}),
            managed=bool(controllers),
            stays=static or finished or "DaemonSet" in controllers,
            terminating="deletionTimestamp" in meta,
            is_daemon="DaemonSet" in controllers,
            spec=item["spec"],
            status=item.get("status", {}),
            metadata=meta,
        )

    @property
    def ready(self) -> bool:
        conditions = self.status.get("conditions", ())
        return any(each["type"] == "Ready" and each["status"] == "True" for each in conditions)

    @property
    def has_ended(self) -> bool:
        return self.status.get("phase") in ("Succeeded", "Failed")

    @property
    def address(self) -> str:
        return self.status.get("podIP", "")

    def may_run_on(self, node: Node) -> bool:
        """By its selector and its tolerations alone."""
        is_selected = self.spec.get("nodeSelector", {}).items() <= node.labels.items()
        return is_selected and all(tolerates(self.spec.get("tolerations", ()), each) for each in node.taints)

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name} on {self.node}"


@dataclass(frozen=True)
class Budget:
    namespace: str
    name: str
    selector: Json | None
    allowed: int

    @classmethod
    def parse(cls, item: Json) -> Budget:
        return cls(
            namespace=item["metadata"]["namespace"],
            name=item["metadata"]["name"],
            selector=item["spec"].get("selector"),
            allowed=item.get("status", {}).get("disruptionsAllowed", 0),
        )

    def covers(self, pod: Pod) -> bool:
        return pod.namespace == self.namespace and selects(self.selector, pod.labels)

    def __str__(self) -> str:
        return f"disruption budget {self.namespace}/{self.name} (allows {self.allowed})"
