# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What `verify` tries of all that a cluster offers beyond pods: metrics, claims, balancers and policies."""

from __future__ import annotations

import secrets
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial

from .._model.builtins import NETWORK_POLICY
from .._model.observation import Fault
from .._model.snapshot import Record
from .._node import probe
from .addons.builtin.cloud_config import has_balancers, standing_secret
from .addons.builtin.metrics import API_SERVICE
from .addons.builtin.openstack import DRIVER, IS_DEFAULT
from .addons.objects import Ref, read_live
from .addons.records import Records
from .checks import Checks
from .client.deadline import Deadline
from .client.errors import KubeError
from .client.objects import Pod
from .client.rollout import pod_fault
from .cluster import Machine
from .components import SYSTEM, Components
from .control import Control
from .probes import LABEL, Probes, Target
from .session import Connection, Session, doing, on_each

_ANSWER_SECONDS, _METRICS_SECONDS, _CLOUD_SECONDS = 15, 90, 600
_HERE = f"/api/v1/namespaces/{SYSTEM}"
_POLICIES = f"/apis/networking.k8s.io/v1/namespaces/{SYSTEM}/networkpolicies"
_INTERNAL = {"service.beta.kubernetes.io/openstack-internal-load-balancer": "true"}


def remove_all_trials(control: Control, seconds: int) -> None:
    """Also those of a killed run. It waits for the cloud controller and Cinder CSI to delete theirs."""
    slow = [f"{_HERE}/{kind}?labelSelector={LABEL}" for kind in ("services", "persistentvolumeclaims")]
    volumes = [each["spec"].get("volumeName") for each in control.patiently(partial(control.get, slow[1]))["items"]]
    slow += [f"/api/v1/persistentvolumes?fieldSelector=metadata.name%3D{name}" for name in filter(None, volumes)]
    for path in (
        f"{_POLICIES}?labelSelector={LABEL}",
        f"{_HERE}/pods?labelSelector={LABEL}&gracePeriodSeconds=0",
        *slow[:2],
    ):
        control.patiently(partial(control.request, "delete", path))
    for _attempt in Deadline(min(seconds, _CLOUD_SECONDS), longest_pause=2).attempts():
        if not (slow := [path for path in slow if control.patiently(partial(control.get, path))["items"]]):
            return


class Offers:
    def __init__(self, session: Session, control: Control, checks: Checks, probes: Probes) -> None:
        self._session, self._control, self._checks, self._probes = session, control, checks, probes

    def _until(self, seconds: int, find_faults: Callable[[], list[Fault]]) -> list[Fault]:
        for _attempt in Deadline(min(seconds, self._session.cluster.install.node_timeout), longest_pause=2).attempts():
            try:
                faults = find_faults()
            except KubeError as error:
                faults = [Fault("The API", f"gives no answer ({error})")]
            if not faults:
                break
        return faults

    def try_metrics(self, machines: Sequence[Machine]) -> None:
        def unmeasured() -> list[Fault]:
            names = {
                each["metadata"]["name"] for each in self._control.get("/apis/metrics.k8s.io/v1beta1/nodes")["items"]
            }
            return [Fault(each.name, "has no metrics") for each in machines if each.node_name not in names]

        if read_live(self._control, [Ref("apiregistration.k8s.io/v1", "APIService", "", API_SERVICE)]):
            self._checks.add("metrics", "`kubectl top` knows each node", self._until(_METRICS_SECONDS, unmeasured))

    def try_a_claim(self, machines: Sequence[Machine]) -> None:
        classes = self._control.get("/apis/storage.k8s.io/v1/storageclasses")["items"]
        defaults = [each for each in classes if each["metadata"].get("annotations", {}).get(IS_DEFAULT) == "true"]
        lacking = [] if defaults else [Fault("The cluster", "has no default StorageClass")]
        self._checks.hold_against("SCS-0211", "there is a default StorageClass", lacking, claimed=False)
        if not (defaults and machines) or any(each.get("reclaimPolicy") != "Delete" for each in defaults):
            return  # its volume would stay
        self._session.log("trying a claim")
        claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
        metadata, text = self._probes.metadata(), secrets.token_hex(8)
        refusal = self._probes.create(
            [{"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": claim}]
        )
        writer, *others = sorted(machines, key=lambda each: each.is_control_plane)
        # A volume may be tied to its zone, and one of another provisioner to its node.
        is_movable = all(each["provisioner"] == DRIVER for each in defaults)
        reader = next(
            (each for each in others if is_movable and each.zone == writer.zone and each.role == writer.role), writer
        )
        faults = [Fault("The API", f"refuses a claim ({refusal})")] if refusal else []
        faults = faults or self._use_the_claim(metadata["name"], writer, text, writing=True)
        faults = faults or self._use_the_claim(metadata["name"], reader, text, writing=False)
        self._checks.add(
            "claims", f"a pod on {writer.name} writes to a new one, and one on {reader.name} reads that", faults
        )

    def _use_the_claim(self, claim: str, machine: Machine, text: str, *, writing: bool) -> list[Fault]:
        pod = self._probes.unplaced_pod(machine)
        its_node = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [machine.node_name]}]}
        pod["spec"]["affinity"] = {
            "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [its_node]}}
        }
        pod["spec"]["volumes"] = [{"name": "claim", "persistentVolumeClaim": {"claimName": claim}}]
        pod["spec"]["containers"][0]["volumeMounts"] = [{"name": "claim", "mountPath": probe.CLAIM}]
        name = pod["metadata"]["name"]
        self._probes.create([pod])

        def idle() -> list[Fault]:
            seen = Pod.parse(self._control.get(f"{_HERE}/pods/{name}"))
            return (
                [] if seen.ready else [pod_fault(machine.name, "starts no pod with a claim", seen, self._control.api)]
            )

        if faults := self._until(_CLOUD_SECONDS, idle):
            return faults
        with doing(machine, "using the claim"):
            held = self._session.connect(machine).remote.ask(probe.use_claim, pod=name, text=text if writing else None)
        self._control.request("delete", f"{_HERE}/pods/{name}")
        return [] if held == text else [Fault(machine.name, "does not find in a claim what was written there")]

    def try_a_balancer(self, machines: Sequence[Machine]) -> None:
        """An internal one, in front of the DNS pods."""
        has_workers = any(not each.is_control_plane for each in machines)
        if not (
            self._session.cluster.spec.cloud_controller
            and has_workers
            and has_balancers(standing_secret(self._control))
        ):
            return
        self._session.log("trying a Service of the type LoadBalancer")
        metadata: Record = self._probes.metadata() | {"annotations": _INTERNAL}
        spec = {"type": "LoadBalancer", "selector": {"k8s-app": "kube-dns"}, "ports": [{"port": 53}]}
        self._probes.create([{"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec}])
        faults = self._until(_CLOUD_SECONDS, partial(self._unserved, metadata["name"]))
        self._checks.add("balancers", "a Service of the type LoadBalancer gets an address", faults)

    def _unserved(self, name: str) -> list[Fault]:
        if not (ingress := self._control.get(f"{_HERE}/services/{name}")["status"]["loadBalancer"].get("ingress")):
            events = self._control.get(f"{_HERE}/events?fieldSelector=involvedObject.name%3D{name},type%3DWarning")[
                "items"
            ]
            why = f" ({events[-1]['message']})" if events else ""
            return [Fault("The cloud controller", f"gives a Service no address{why}")]
        # On a node, kube-proxy would answer in the balancer's place.
        bastion = self._session.cluster.bastion
        if bastion and "ip" in ingress[0] and isinstance(way := self._session.try_connect(bastion), Connection):
            target = Target("tcp", ingress[0]["ip"], 53)
            if why := way.remote.ask(probe.probe, pod=None, targets=[asdict(target)])[0]:
                return [Fault("The balancer", f"does not answer at {target.address} ({why})")]
        return []

    def try_a_policy(self, machines: Sequence[Machine], seen: Components) -> None:
        """It comes last, since it cuts the probes off."""
        name, wants = "network-policy", "a NetworkPolicy blocks a pod (SCS-0219)"
        is_ours = Records(self._control).of(NETWORK_POLICY).is_installed
        pods = [(each, pod) for each in machines if (pod := self._probes.ready_pod_on(each, seen))]
        if self._session.cluster.routed and not is_ours:
            self._checks.hold_against(name, wants, [Fault("kubernetes.network_policy", "is off")], claimed=False)
        elif len(pods) > 1:
            self._session.log("trying a NetworkPolicy")
            spec = {"podSelector": {"matchLabels": {LABEL: "verify"}}, "policyTypes": ["Ingress"]}
            self._probes.create(
                [
                    {
                        "apiVersion": "networking.k8s.io/v1",
                        "kind": "NetworkPolicy",
                        "metadata": self._probes.metadata(),
                        "spec": spec,
                    }
                ]
            )
            self._checks.hold_against(
                name, wants, self._until(_ANSWER_SECONDS, partial(self._still_reached, pods)), claimed=is_ours
            )

    def _still_reached(self, pods: Sequence[tuple[Machine, Pod]]) -> list[Fault]:
        """Each node's pod, from the next node's."""

        def check(machine: Machine) -> list[Fault]:
            place = next(number for number, (each, _pod) in enumerate(pods) if each is machine)
            peer, pod = pods[place - 1]
            answers = self._probes.try_targets(machine, [Target("ping", pod.address)])
            return (
                [] if answers and all(answers.values()) else [Fault(peer.name, "lets in what a NetworkPolicy denies")]
            )

        return [fault for found in on_each([each for each, _pod in pods], check) for fault in found]
