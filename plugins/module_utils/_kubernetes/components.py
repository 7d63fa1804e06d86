# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The cluster's own components as the API shows them: the control plane's, kube-proxy and DNS.

The status, `verify` and the wait at the end of a run all judge them here.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import cached_property

from .._model.observation import Fault
from .._node.kubeadm import CONFIG
from .client.api import Api
from .client.objects import Json, Node, Pod
from .client.rollout import pod_fault, why_not_rolled
from .cluster import Cluster

SYSTEM = "kube-system"
DNS, PROXY = "CoreDNS", "kube-proxy"
# After an API server's restart, a client backs off for up to a minute before it watches, and again before it lists.
WATCH_SECONDS = 120
_PHASES = {
    "kube-apiserver": "apiserver",
    "kube-controller-manager": "controller-manager",
    "kube-scheduler": "scheduler",
}
_SCALE_DNS = f"Run `kubectl -n {SYSTEM} scale deployment coredns --replicas=2`."
_MOST_EXPLAINED = 3
_FEW_RESTARTS = 3


_OF_AN_OUTAGE = {f"node.kubernetes.io/{each}" for each in ("unschedulable", "not-ready", "unreachable")}
_START = timedelta(seconds=45)


@dataclass
class Components:
    """One look at them. The Deployment and the DaemonSet are read only when they are asked for."""

    api: Api
    node_items: list[Json]
    pods: list[Pod]

    @classmethod
    def read(cls, api: Api) -> Components:
        return cls(api, api.node_items(), api.pods_in(SYSTEM))

    @cached_property
    def ready_nodes(self) -> dict[str, Node]:
        """A node that is not Ready is a fault of its own, and what its pods show is out of date."""
        return {node.name: node for node in map(Node.parse, self.node_items) if node.ready}

    @cached_property
    def pods_by_name(self) -> dict[str, Pod]:
        return {pod.name: pod for pod in self.pods}

    @cached_property
    def proxy(self) -> Json | None:
        return self.api.system_workload("daemonsets", "kube-proxy")

    @cached_property
    def dns(self) -> Json | None:
        return self.api.system_workload("deployments", "coredns")

    def _pods_of(self, app: str) -> list[Pod]:
        return [pod for pod in self.pods if pod.labels.get("k8s-app") == app and not (pod.terminating or pod.has_ended)]

    @cached_property
    def proxy_pods(self) -> dict[str, Pod]:
        """By node."""
        return {pod.node: pod for pod in self._pods_of("kube-proxy")}

    @cached_property
    def dns_pods(self) -> list[Pod]:
        return self._pods_of("kube-dns")

    @cached_property
    def wanted_dns(self) -> int:
        """Pods are counted against this, since the Deployment's status lags as the controller manager does."""
        if self.dns and self.dns["spec"]["template"]["metadata"]["labels"].get("k8s-app") == "kube-dns":
            return int(self.dns["spec"]["replicas"])
        return len(self.dns_pods)  # the user runs a DNS of their own

    @property
    def lacks_a_dns_pod(self) -> bool:
        """One has gone, and has yet to be replaced."""
        return len(self.dns_pods) < self.wanted_dns

    @cached_property
    def serving_dns(self) -> list[Pod]:
        return [pod for pod in self.dns_pods if pod.ready and pod.node in self.ready_nodes]

    @cached_property
    def outdated_proxies(self) -> list[Pod]:
        if not self.proxy or self.proxy["spec"]["updateStrategy"]["type"] == "OnDelete":
            return []
        wanted = self.proxy["metadata"].get("annotations", {}).get("deprecated.daemonset.template.generation")
        pods = (pod for pod in self.proxy_pods.values() if pod.node in self.ready_nodes)
        return [pod for pod in pods if pod.labels.get("pod-template-generation") != wanted]

    def room_for_dns(self, but: Collection[str]) -> bool:
        """Whether a node other than these would take a DNS pod."""
        others = (node for node in self.ready_nodes.values() if node.name not in but)
        return any(node.schedulable and not node.pressure and self.dns_pods[0].may_run_on(node) for node in others)

    def stale_taints(self) -> list[Fault]:
        """A controller manager that has just restarted lifts them only once it leads. DNS could not move there yet."""
        in_service = (node for node in self.ready_nodes.values() if node.schedulable)
        held = ((node.name, taint["key"]) for node in in_service for taint in node.taints)
        return [Fault(name, f"has yet to lose the taint {key}") for name, key in held if key in _OF_AN_OUTAGE]

    def crowded_dns(self) -> Fault | None:
        """Unless one more pod is on its way. It is `lasting` where there is no second pod to move."""
        nodes = {pod.node for pod in self.dns_pods}
        if len(nodes) != 1 or not self.serving_dns or not self.room_for_dns(but=nodes) or self.lacks_a_dns_pod:
            return None
        text = f"stands on {nodes.pop()} alone, and would go down with that node"
        if len(self.dns_pods) == 1:
            return Fault(DNS, text, _SCALE_DNS, lasting=True)
        return Fault(DNS, text, "The playbook cluster moves one pod to another node.")

    def faults(self, cluster: Cluster, *, explain: bool) -> list[Fault]:
        """`explain` adds the kubelets' own words, which takes more requests."""
        api = self.api if explain else None
        return [*self._of_the_control_plane(cluster, api), *self._of_the_proxy(cluster, api), *self._of_dns(api)]

    def _of_the_control_plane(self, cluster: Cluster, api: Api | None) -> Iterator[Fault]:
        for machine in cluster.machines:
            if not (machine.is_control_plane and machine.running and machine.node_name in self.ready_nodes):
                continue
            for component, phase in _PHASES.items():
                pod = self.pods_by_name.get(f"{component}-{machine.node_name}")
                if not pod:
                    advice = (
                        f"If its manifest there is gone, `sudo kubeadm init phase control-plane {phase} --config "
                        f"{CONFIG}` writes it anew."
                    )
                    yield Fault(component, f"has no pod on {machine.name}", advice, lasting=True)
                elif not (pod.ready or _is_starting(pod)):
                    yield pod_fault(component, f"is not ready on {machine.name}", pod, api, _see_logs(pod))

    def _of_the_proxy(self, cluster: Cluster, api: Api | None) -> Iterator[Fault]:
        if not self.proxy:
            if cluster.routed:  # with any other pod network, the add-on may do its work
                advice = f"Run `sudo kubeadm init phase addon kube-proxy --config {CONFIG}` on a control-plane machine."
                yield Fault(PROXY, "has no DaemonSet, so no Service works", advice, lasting=True)
            return
        selector = self.proxy["spec"]["template"]["spec"].get("nodeSelector", {})
        faults: list[Fault] = []
        for node, state in self.ready_nodes.items():
            pod = self.proxy_pods.get(node)
            if pod and not pod.ready:
                explaining = api if len(faults) < _MOST_EXPLAINED else None
                faults.append(pod_fault(PROXY, f"is not ready on {node}", pod, explaining, _see_logs(pod)))
            elif not pod and (cluster.routed or selector.items() <= state.labels.items()):
                faults.append(Fault(PROXY, f"has no pod on {node}", _see_workload("daemonset/kube-proxy")))
        if self.outdated_proxies and not faults:
            text = f"is still rolling, and has yet to reach {self.outdated_proxies[0].node}"
            faults.append(Fault(PROXY, text, "The playbook cluster waits for that."))
        yield from (replace(each, to_roll=len(self.outdated_proxies)) for each in faults[:1])
        yield from faults[1:]

    def _of_dns(self, api: Api | None) -> Iterator[Fault]:
        if not self.dns_pods and not self.dns:
            advice = f"Run `sudo kubeadm init phase addon coredns --config {CONFIG}` on a control-plane machine."
            yield Fault(DNS, "has no Deployment, so no name resolves", advice, lasting=True)
        elif not self.dns_pods and self.dns and not self.dns["spec"]["replicas"]:
            yield Fault(DNS, "is scaled to 0, so no name resolves", _SCALE_DNS, lasting=True)
        elif idle := [pod for pod in self.dns_pods if pod not in self.serving_dns]:
            yield _idle_dns(idle[0], self.ready_nodes, api)
        elif self.dns and (why := why_not_rolled(self.dns)):
            yield Fault(DNS, f"has not rolled out: {why}", _see_workload("deployment/coredns"))
        elif self.lacks_a_dns_pod:
            text = f"has {len(self.dns_pods)} of its {self.wanted_dns} pods"
            yield Fault(DNS, text, _see_workload("deployment/coredns"))


def _idle_dns(pod: Pod, ready_nodes: Collection[str], api: Api | None) -> Fault:
    if pod.node and pod.node not in ready_nodes:
        return Fault(DNS, f"has a pod on {pod.node}, which is not Ready", "The playbook cluster moves it.")
    advice = f"See `kubectl -n {SYSTEM} describe pod {pod.name}`."
    return pod_fault(DNS, f"has a pod that is not ready on {pod.node or 'any node'}", pod, api, advice)


def _is_starting(pod: Pod) -> bool:
    """kubeadm's probes first ask ten seconds after the start, and readiness is asked only after that."""
    for container in pod.status.get("containerStatuses", ()):
        if "running" in container["state"] and container["restartCount"] <= _FEW_RESTARTS:
            since = datetime.fromisoformat(container["state"]["running"]["startedAt"])
            return not container.get("started") or abs(datetime.now(UTC) - since) < _START
    return False


def _see_logs(pod: Pod) -> str:
    return f"See `kubectl -n {SYSTEM} logs {pod.name}`."


def _see_workload(name: str) -> str:
    return f"See `kubectl -n {SYSTEM} describe {name}`."
