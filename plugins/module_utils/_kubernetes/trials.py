# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What `verify` tries with pods and a Service of its own."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from .._model.observation import Fault
from .._model.snapshot import Record
from .._node import control_plane
from .checks import Checks
from .client.deadline import Deadline
from .cluster import Machine
from .components import SYSTEM, WATCH_SECONDS, Components
from .control import Control
from .offers import Offers, remove_all_trials
from .probes import Probes, Target
from .session import Connection, NodeFailure, Session, doing, on_each
from .ssh.remote import Remote

_POD_SECONDS = 60
_ANSWER_SECONDS = 15
_MOST_PEERS = 8  # up to one more node than this, every pair is tried


def try_the_cluster(session: Session, control: Control, checks: Checks, machines: list[Machine]) -> None:
    def remote_of(machine: Machine) -> Remote:
        if not isinstance(connection := session.try_connect(machine), Connection):
            raise NodeFailure(connection)
        return connection.remote

    if not machines:
        return
    with doing(control.machine, "trying the cluster"), Probes(control, remote_of, "verify") as probes:
        clean_up = partial(remove_all_trials, control, session.cluster.install.node_timeout)
        clean_up()  # a killed run's policy would cut the probes off
        try:
            _Trials(session, control, checks, probes).run(machines)
        finally:
            clean_up()


class _Trials:
    def __init__(self, session: Session, control: Control, checks: Checks, probes: Probes) -> None:
        self._session, self._control, self._checks, self._probes = session, control, checks, probes

    def _within(self, seconds: int) -> Deadline:
        return Deadline(min(seconds, self._session.cluster.install.node_timeout), longest_pause=1)

    def _get(self, path: str) -> Record:
        return self._control.patiently(partial(self._control.get, path))

    def run(self, machines: list[Machine]) -> None:
        # A new Service for the DNS pods: rules that a dead kube-proxy has left would still serve an old one.
        service: Record = {"apiVersion": "v1", "kind": "Service", "metadata": self._probes.metadata()}
        service["spec"] = {"selector": {"k8s-app": "kube-dns"}, "ports": [{"port": 53}]}
        unplaced = self._probes.unplaced_pod(machines[0])
        refusal = self._probes.create([service, unplaced])
        self._session.log("starting a pod on each node")
        seen, running = self._start_pods(machines)
        if refusal:
            self._checks.add("admission", "", [Fault("The API", f"refuses a pod or a Service ({refusal})")])
            return
        self._session.log("trying the pod network")
        self._try_the_scheduler(unplaced["metadata"]["name"])
        address = self._try_the_controller_manager(service["metadata"]["name"])
        self._try_the_network(running, seen, address)
        self._session.log("trying logs and exec")
        self._try_the_kubelets(running, seen)

        if self._checks.all_pass:  # else they could only wait in vain
            offers = Offers(self._session, self._control, self._checks, self._probes)
            offers.try_metrics(running)
            offers.try_a_claim(running)
            offers.try_a_balancer(running)
            offers.try_a_policy(running, seen)

    def _start_pods(self, machines: list[Machine]) -> tuple[Components, list[Machine]]:
        probes = self._probes
        for _attempt in self._within(_POD_SECONDS).attempts():
            seen = self._control.patiently(partial(Components.read, self._control.api))
            machines = [each for each in machines if each.node_name in seen.ready_nodes]
            probes.start(machines, seen)
            running = [each for each in machines if probes.is_full(each) or probes.ready_pod_on(each, seen)]
            if len(running) == len(machines):
                break
        idle = [probes.why_idle(each, seen, explain=True) for each in machines if each not in running]
        self._checks.add("pods", "one starts on each node", idle)
        return seen, running

    def _try_the_scheduler(self, name: str) -> None:
        """A full cluster is no fault: the scheduler then says why it places the pod nowhere."""
        faults = []
        for _attempt in self._within(WATCH_SECONDS).attempts():
            pod = self._get(f"/api/v1/namespaces/{SYSTEM}/pods/{name}")
            if pod["spec"].get("nodeName") or pod["status"].get("conditions"):
                break
        else:
            faults.append(Fault("kube-scheduler", "does not place a new pod"))
        self._checks.add("scheduling", "a new pod is placed", faults)

    def _try_the_controller_manager(self, name: str) -> str | None:
        """Returns the Service's address, once it has endpoints."""
        path = (
            f"/apis/discovery.k8s.io/v1/namespaces/{SYSTEM}/endpointslices?labelSelector=kubernetes.io/service-name%3D"
        )
        for _attempt in self._within(WATCH_SECONDS).attempts():
            if self._get(path + name)["items"]:
                self._checks.add("controllers", "a new Service gets its endpoints", [])
                return self._get(f"/api/v1/namespaces/{SYSTEM}/services/{name}")["spec"]["clusterIP"]
        self._checks.add("controllers", "", [Fault("kube-controller-manager", "gives a new Service no endpoints")])
        return None

    def _try_the_network(self, machines: list[Machine], seen: Components, new_service: str | None) -> None:
        api_address = str(self._session.cluster.services[1])
        shared = {
            Target("dns", api_address): ("dns", "resolves no name"),
            Target("tcp", api_address, 443): ("services", "does not reach the Service kubernetes"),
        }
        if new_service:
            shared[Target("tcp", new_service, 53)] = ("services", "does not reach a new Service")
        pods = [(each, pod) for each in machines if (pod := self._probes.ready_pod_on(each, seen))]

        def try_from(machine: Machine) -> list[tuple[str, Fault]]:
            targets, start = dict(shared), machines.index(machine)
            others = [(peer, pod) for peer, pod in pods[start:] + pods[:start] if peer is not machine][:_MOST_PEERS]
            for peer, pod in others:
                targets[Target("ping", pod.address)] = ("pod-network", f"does not reach a pod on {peer.name}")
                targets[Target("mtu", pod.address)] = ("mtu", f"loses full packets to a pod on {peer.name}")
            failed = self._failures(machine, list(targets))
            # Where nothing passes, the size is not to blame.
            told = (each for each in failed if each.kind != "mtu" or Target("ping", each.address) not in failed)
            return [(targets[each][0], Fault(machine.name, f"{targets[each][1]} ({failed[each]})")) for each in told]

        faults = defaultdict(list)
        for found in on_each(machines, try_from):
            for name, fault in found:
                faults[name].append(fault)
        self._checks.add("dns", "each pod resolves a name", faults["dns"])
        self._checks.add("services", "each pod reaches an old Service and a new one", faults["services"])
        if len(pods) > 1:
            self._checks.add("pod-network", "pods reach those on other nodes", faults["pod-network"])
            self._checks.add("mtu", "packets of the full size pass between nodes", faults["mtu"])

    def _failures(self, machine: Machine, targets: Sequence[Target]) -> dict[Target, str]:
        failed = dict.fromkeys(targets, "its pod has stopped")
        for _attempt in self._within(WATCH_SECONDS).attempts():
            if (answers := self._probes.try_targets(machine, list(failed))) is not None:
                failed = {target: why for target, why in answers.items() if why}
            if not failed:
                break
        return failed

    def _try_the_kubelets(self, machines: list[Machine], seen: Components) -> None:
        pods = {each.name: pod.name for each in machines if (pod := self._probes.ready_pod_on(each, seen))}
        tried = [(verb, machine) for verb in ("logs", "exec") for machine in pods]
        # The pause program prints its version and ends.
        arguments = {"logs": [], "exec": ["--", "/pause", "-v"]}
        commands = [[verb, f"--namespace={SYSTEM}", pods[machine], *arguments[verb]] for verb, machine in tried]
        server, seconds = self._session.cluster.api_of(self._control.machine), self._within(_ANSWER_SECONDS).seconds
        errors = self._control.remote.ask(control_plane.kubectl_each, server=server, commands=commands, seconds=seconds)
        faults = defaultdict(list)
        for (verb, machine), error in zip(tried, errors, strict=True):
            if error:
                advice = "The API servers must reach its kubelet's port, 10250."
                faults[verb].append(Fault(machine, f"fails `kubectl {verb}` ({error})", advice))
        for verb in arguments:
            self._checks.add(verb, f"`kubectl {verb}` works on each node", faults[verb])
