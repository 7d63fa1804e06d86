# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The requests that we make of Kubernetes. Each is safe to repeat."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping
from urllib.parse import quote

from .errors import Rejected, Unavailable
from .objects import Budget, Json, Node, Pod

_PAGE = 500
_USUAL_FIELDS = {"*": True, "metadata": {"*": True, "managedFields": False}, "status": {"*": True, "images": False}}


class Api:
    def __init__(self, request: Callable[..., str], read_list: Callable[[str, Json], Json] | None = None) -> None:
        """`request` takes a verb, a path and a body. `read_list` takes a path, and the fields that are needed."""
        self._request, self._read_list = request, read_list or self._read_whole

    def nodes(self) -> list[Node]:
        return [Node.parse(item) for item in self.node_items()]

    def node_items(self) -> list[Json]:
        return self._list("/api/v1/nodes")

    def control_plane_pods(self, component: str) -> list[Json]:
        selector = f"tier%3Dcontrol-plane,component%3D{component}"  # kubeadm's labels
        return self._list(f"/api/v1/namespaces/kube-system/pods?labelSelector={selector}")

    def pods(self, node: str) -> list[Pod]:
        return [Pod.parse(item) for item in self._list(f"/api/v1/pods?fieldSelector=spec.nodeName%3D{node}")]

    def living_pods(self, fields: Json) -> Iterator[Pod]:
        """Of the whole cluster, a page at a time."""
        path, place = f"/api/v1/pods?limit={_PAGE}&fieldSelector=status.phase!%3DSucceeded,status.phase!%3DFailed", ""
        while True:
            page = self._read_list(path + (f"&continue={quote(place)}" if place else ""), fields)
            yield from map(Pod.parse, page["items"] or ())
            if not (place := page["metadata"].get("continue")):
                return

    def pods_in(self, namespace: str, labels: Mapping[str, str] | None = None) -> list[Pod]:
        selector = quote(",".join(f"{key}={text}" for key, text in (labels or {}).items()))
        return [Pod.parse(item) for item in self._list(f"/api/v1/namespaces/{namespace}/pods?labelSelector={selector}")]

    def system_workload(self, kind: str, name: str) -> Json | None:
        """`kind` is in the plural."""
        found = self._list(f"/apis/apps/v1/namespaces/kube-system/{kind}?fieldSelector=metadata.name%3D{name}")
        return next(iter(found), None)

    def warnings_about(self, pod: Pod) -> list[Json]:
        """Its events, the latest last."""
        selector = quote(f"involvedObject.uid={pod.uid},type=Warning")
        events = self._list(f"/api/v1/namespaces/{pod.namespace}/events?fieldSelector={selector}")
        return sorted(events, key=lambda each: each.get("lastTimestamp") or "")

    def why_no_pod(self, workload: Json) -> str | None:
        """The last refusal of a pod for it, or for one of its ReplicaSets."""
        metadata = workload["metadata"]
        events = self._list(f"/api/v1/namespaces/{metadata['namespace']}/events?fieldSelector=reason%3DFailedCreate")
        names = ((each["involvedObject"]["name"], each) for each in events)
        its_own = [each for name, each in names if metadata["name"] in (name, name.rpartition("-")[0])]
        return max(its_own, key=lambda each: each.get("lastTimestamp") or "")["message"] if its_own else None

    def local_volumes(self) -> dict[str, list[str]]:
        """The claims, by each name to which their volume is tied. Where that is a node's, its disks hold the data."""
        claims: dict[str, list[str]] = {}
        for claim, terms in self.tied_claims():
            tests = [
                each for term in terms for key in ("matchExpressions", "matchFields") for each in term.get(key, ())
            ]
            for name in {name for test in tests if test["operator"] == "In" for name in test["values"]}:
                claims.setdefault(name, []).append(claim)
        return claims

    def tied_claims(self) -> Iterator[tuple[str, list[Json]]]:
        """Each whose volume only some nodes can use, with the terms that select those."""
        for volume in self._list("/api/v1/persistentvolumes"):
            spec = volume["spec"]
            terms = spec.get("nodeAffinity", {}).get("required", {}).get("nodeSelectorTerms")
            if terms and spec.get("claimRef") and volume.get("status", {}).get("phase") != "Available":
                yield "{namespace}/{name}".format(**spec["claimRef"]), terms

    def attachments(self) -> dict[str, list[str]]:
        """The names of the VolumeAttachments, by node."""
        by_node: dict[str, list[str]] = {}
        for each in self._list("/apis/storage.k8s.io/v1/volumeattachments"):
            by_node.setdefault(each["spec"]["nodeName"], []).append(each["metadata"]["name"])
        return by_node

    def budgets(self) -> list[Budget]:
        return [Budget.parse(item) for item in self._list("/apis/policy/v1/poddisruptionbudgets")]

    def set_schedulable(self, node: Node, schedulable: bool) -> None:
        self._write("patch", f"/api/v1/nodes/{node.name}", {"spec": {"unschedulable": not schedulable}})

    def evict(self, pod: Pod) -> None:
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"namespace": pod.namespace, "name": pod.name},
            # A stateful set reuses the name, perhaps on another node.
            "deleteOptions": {"preconditions": {"uid": pod.uid}},
        }
        path = f"/api/v1/namespaces/{pod.namespace}/pods/{pod.name}/eviction"
        self._write("create", path, eviction)

    def remove(self, pod: Pod) -> None:
        """For one that a drain leaves."""
        options = {"apiVersion": "v1", "kind": "DeleteOptions", "preconditions": {"uid": pod.uid}}
        path = f"/api/v1/namespaces/{pod.namespace}/pods/{pod.name}"
        self._write("delete", path, options, moot="Conflict")

    def delete(self, node: Node) -> None:
        # The successor may have registered under the same name since we looked.
        options = {"apiVersion": "v1", "kind": "DeleteOptions", "preconditions": {"uid": node.uid}}
        self._write("delete", f"/api/v1/nodes/{node.name}", options, moot="Conflict")

    def _list(self, path: str) -> list[Json]:
        return self._read_list(path, _USUAL_FIELDS)["items"] or []

    def _read_whole(self, path: str, fields: Json) -> Json:
        output = self._request("get", path)
        try:
            page = json.loads(output)
            return page | {"items": page["items"] or []}
        except (ValueError, LookupError, TypeError):
            raise Unavailable(f"The answer to {path} is not a Kubernetes list.") from None

    def _write(self, verb: str, path: str, body: object, moot: str = "NotFound") -> None:
        try:
            self._request(verb, path, body)
        except Rejected as error:
            if error.reason not in ("NotFound", moot):
                raise
