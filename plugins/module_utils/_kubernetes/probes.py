# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Pods of the pause image, from inside which a node is seen to work. Every node has that image already."""

from __future__ import annotations

import json
import secrets
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import asdict, dataclass
from functools import partial

from .._model.observation import Fault
from .._model.snapshot import Record
from .._node import probe
from .._spec.problems import Failure
from .client.errors import KubeError
from .client.objects import Node, Pod
from .client.rollout import pod_fault
from .cluster import Machine
from .components import SYSTEM, Components
from .control import Control
from .session import doing, on_each
from .ssh.remote import Remote

LABEL = "capo.infra/probe"  # a stored format: see docs/stored-format.md
_SECONDS_BETWEEN_PODS = 10


@dataclass(frozen=True)
class Target:
    kind: str  # dns, tcp, ping or mtu
    address: str  # for dns, the answer that is expected
    port: int = 0


class Probes(AbstractContextManager["Probes"]):
    """At its end it deletes all that has its label, and so also what a killed run has left."""

    def __init__(self, control: Control, remote_of: Callable[[Machine], Remote], purpose: str) -> None:
        self._control, self._remote_of, self._purpose = control, remote_of, purpose
        self._images: dict[str, str] = {}
        self._names: dict[str, str] = {}
        self._made: dict[str, float] = {}
        self._ended: dict[str, Pod] = {}
        self._refusal = ""

    def __exit__(self, kind: object, error: object, trace: object) -> None:
        if error:
            with suppress(KubeError, Failure):  # the first failure is the one to report
                self.delete("pods", f"{LABEL}%3D{self._purpose}")
        elif self._made:
            self._control.patiently(partial(self.delete, "pods", f"{LABEL}%3D{self._purpose}"))

    def delete(self, kind: str, selector: str) -> None:
        self._control.request(
            "delete", f"/api/v1/namespaces/{SYSTEM}/{kind}?labelSelector={selector}&gracePeriodSeconds=0"
        )

    def start(self, machines: Sequence[Machine], seen: Components) -> None:
        """Gives a pod to each of these Ready machines that has none, or whose pod has ended."""
        due = []
        for machine in machines:
            pod = self.pod_on(machine, seen)
            if pod and pod.has_ended:
                self._ended[machine.id] = pod
            is_too_soon = machine.id in self._made and time.monotonic() - self._made[machine.id] < _SECONDS_BETWEEN_PODS
            if not ((pod and not pod.has_ended) or self.is_full(machine) or (is_too_soon and not self._refusal)):
                due.append(machine)
        if not due:
            return
        pods = on_each(due, lambda machine: self._pod_for(machine, seen.ready_nodes[machine.node_name]))
        self._refusal = self.create(pods) or ""
        for machine, body in zip(due, pods, strict=True):
            self._names[machine.id], self._made[machine.id] = body["metadata"]["name"], time.monotonic()

    def create(self, objects: list[Record]) -> str | None:
        """Returns why the API refused any."""
        text = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
        status, _output, errors = self._control.try_kubectl("create", "--validate=false", "--filename=-", text=text)
        return errors.strip().rpartition("\n")[2] if status else None

    def metadata(self) -> Record:
        return {"name": f"capo-probe-{secrets.token_hex(5)}", "namespace": SYSTEM, "labels": {LABEL: self._purpose}}

    def unplaced_pod(self, like: Machine) -> Record:
        """It passes the strictest Pod Security level, and asks for no priority: it must never push another pod out."""
        if like.id not in self._images:
            with doing(like, "asking for its pause image"):
                self._images[like.id] = self._remote_of(like).ask(probe.pause_image)
        container = {
            "name": probe.CONTAINER,
            "image": self._images[like.id],
            "imagePullPolicy": "IfNotPresent",
            "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
        }
        spec = {
            "containers": [container],
            "tolerations": [{"operator": "Exists"}],
            "restartPolicy": "Never",
            "activeDeadlineSeconds": 1800,
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            "securityContext": {"runAsNonRoot": True, "runAsUser": 65535, "seccompProfile": {"type": "RuntimeDefault"}},
        }
        return {"apiVersion": "v1", "kind": "Pod", "metadata": self.metadata(), "spec": spec}

    def _pod_for(self, machine: Machine, node: Node) -> Record:
        pod = self.unplaced_pod(machine)
        pod["spec"]["nodeName"] = node.name
        # With a controller, one that a killed run has left holds up no drain.
        owner = {"apiVersion": "v1", "kind": "Node", "name": node.name, "uid": node.uid, "controller": True}
        pod["metadata"]["ownerReferences"] = [owner]
        return pod

    def pod_on(self, machine: Machine, seen: Components) -> Pod | None:
        return seen.pods_by_name.get(self._names.get(machine.id, ""))

    def ready_pod_on(self, machine: Machine, seen: Components) -> Pod | None:
        pod = self.pod_on(machine, seen)
        return pod if pod and pod.ready else None

    def was_started_on(self, machine: Machine) -> bool:
        return machine.id in self._names

    def is_full(self, machine: Machine) -> bool:
        """Its kubelet has no room for one more pod, which is no fault."""
        return machine.id in self._ended and self._ended[machine.id].status.get("reason", "").startswith("OutOf")

    def is_refused(self, machine: Machine, seen: Components) -> bool:
        return bool(self._refusal) and not self.pod_on(machine, seen)

    def try_targets(self, machine: Machine, targets: Sequence[Target]) -> dict[Target, str | None] | None:
        """For each, why it did not answer. None while no pod runs. A full node asks by itself, and for no name."""
        pod = None if self.is_full(machine) else self._names[machine.id]
        targets = [each for each in targets if pod or each.kind != "dns"]
        with doing(machine, "probing its network"):
            answers = self._remote_of(machine).ask(probe.probe, pod=pod, targets=list(map(asdict, targets)))
        return None if answers is None else dict(zip(targets, answers, strict=True))

    def why_idle(self, machine: Machine, seen: Components, *, explain: bool) -> Fault:
        if self.is_refused(machine, seen):
            return Fault(machine.name, f"gets no pod, since the API refuses it ({self._refusal})")
        if pod := self._ended.get(machine.id) or self.pod_on(machine, seen):
            return pod_fault(machine.name, "has not started a pod", pod, seen.api if explain else None)
        return Fault(machine.name, "has yet to start a pod")
