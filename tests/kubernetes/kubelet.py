"""A stand-in for the kubelets and controllers that the test control plane lacks."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Mapping

import requests

from kubernetes.control_plane import BUDGETS, NODES, PODS, ControlPlane


class Kubelet:
    """Plays every node's kubelet. As a context manager, it finishes the terminating pods of Ready nodes."""

    def __init__(self, control_plane: ControlPlane) -> None:
        self._api = control_plane
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self.stuck: set[str] = set()  # names of pods that never finish terminating
        self.broken: set[str] = set()  # names of servers that do not join
        self.lost_in_service: list[str] = []  # nodes whose server stopped while they were not cordoned
        self._servers: Callable[[], Iterable[Mapping]] | None = None
        self._joined: set[str] = set()  # provider ids
        self._lock = threading.Lock()
        self._crash: Exception | None = None

    def __enter__(self) -> Kubelet:
        self._thread.start()
        return self

    def __exit__(self, *_exception) -> None:
        self._stopping.set()
        self._thread.join()
        if self._crash:
            raise self._crash

    def follow(self, servers: Callable[[], Iterable[Mapping]]) -> None:
        """Keep nodes in step with `servers()`, whose items have a name, an id and a status.

        An ACTIVE server joins once, as soon as no node holds its name. Its node is Ready while it stays ACTIVE,
        and is never deleted from here. The servers that are ACTIVE now have joined when this returns.
        """
        self._servers = servers
        self.sync()

    def sync(self) -> None:
        """Do at once what the thread does four times a second."""
        with self._lock:
            if self._servers:
                self._follow_servers(self._servers)
            self._finish_pods()

    def register(self, name: str, provider_id: str | None, *, ready: bool = True, cordoned: bool = False) -> None:
        spec = {"providerID": provider_id, "unschedulable": cordoned}
        self._api.request("POST", NODES, {"metadata": {"name": name}, "spec": spec, "status": _readiness(ready)})

    def set_ready(self, name: str, ready: bool) -> None:
        self._api.request("PATCH", f"{NODES}/{name}/status", {"status": _readiness(ready)})

    def run_pod(
        self,
        name: str,
        node: str,
        *,
        owner: str | None = "ReplicaSet",
        labels: dict | None = None,
        annotations: dict | None = None,
        phase: str = "Running",
    ) -> None:
        """Start a pod with an emptyDir volume. `owner` is its controller's kind, or None for an unmanaged pod."""
        metadata = {"name": name, "labels": labels, "annotations": annotations}
        if owner:
            reference = {"apiVersion": "apps/v1", "kind": owner, "name": name, "uid": name, "controller": True}
            metadata["ownerReferences"] = [reference]
        spec = {
            "nodeName": node,
            "containers": [{"name": "main", "image": "none"}],
            "volumes": [{"name": "scratch", "emptyDir": {}}],
        }
        self._api.request("POST", PODS, {"metadata": metadata, "spec": spec})
        status = {"phase": phase, "conditions": [{"type": "Ready", "status": str(phase == "Running")}]}
        self._api.request("PATCH", f"{PODS}/{name}/status", {"status": status})

    def add_budget(self, name: str, labels: dict, *, allowed: int = 0) -> None:
        """Cover the pods with these labels. Each eviction uses up one of `allowed`, and nothing gives it back."""
        spec = {"minAvailable": 1, "selector": {"matchLabels": labels}}
        self._api.request("POST", BUDGETS, {"metadata": {"name": name}, "spec": spec})
        self.allow_disruptions(name, allowed)

    def allow_disruptions(self, budget: str, allowed: int) -> None:
        status = {
            "observedGeneration": 1,
            "disruptionsAllowed": allowed,
            "desiredHealthy": 1,
            "currentHealthy": 1 + allowed,
            "expectedPods": 1 + allowed,
        }
        self._api.request("PATCH", f"{BUDGETS}/{budget}/status", {"status": status})

    def _run(self) -> None:
        while not self._stopping.wait(0.25):
            try:
                self.sync()
            except requests.RequestException:  # like a real kubelet, it outlasts the API server's outages
                continue
            except Exception as error:
                self._crash = error
                return

    def _follow_servers(self, servers: Callable[[], Iterable[Mapping]]) -> None:
        active = {f"openstack:///{each['id']}": each["name"] for each in servers() if each["status"] == "ACTIVE"}
        nodes = self._api.nodes()  # after the servers, so that a cordon made before a delete is seen
        for name, node in nodes.items():
            provider_id = node["spec"].get("providerID")
            alive = provider_id in active
            if provider_id in self._joined and alive != _is_ready(node):
                self.set_ready(name, alive)
                if not alive and not node["spec"].get("unschedulable"):
                    self.lost_in_service.append(name)
        for provider_id, name in active.items():
            if provider_id not in self._joined and name not in nodes and name not in self.broken:
                self.register(name, provider_id)
                self._joined.add(provider_id)

    def _finish_pods(self) -> None:
        for name, pod in self._api.pods().items():
            if "deletionTimestamp" in pod["metadata"] and name not in self.stuck:
                node = self._api.nodes().get(pod["spec"]["nodeName"])
                if node and _is_ready(node):
                    self._api.request("DELETE", f"{PODS}/{name}?gracePeriodSeconds=0")


def _is_ready(node: dict) -> bool:
    return node["status"]["conditions"][0]["status"] == "True"


def _readiness(ready: bool) -> dict:
    if ready:
        return {"conditions": [{"type": "Ready", "status": "True", "reason": "KubeletReady"}]}
    return {"conditions": [{"type": "Ready", "status": "Unknown", "message": "Kubelet stopped posting node status."}]}
