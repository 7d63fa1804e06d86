# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Sees nodes work: a pod starts on each, resolves a name, and reaches a Service and a pod on another node.

A node that a run has paused returns to service here, and no sooner.
"""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from enum import Enum, auto

from ..._model.health import Health, State, health_of
from ..._model.observation import Fault, Observation
from ..._node import diagnosis, hardening
from ..._spec.problems import Failure
from ..addons.dns import move_a_pod
from ..client.errors import KubeError
from ..client.objects import Json
from ..client.rollout import pod_fault
from ..cluster import Machine
from ..components import Components
from ..node_state import PAUSED, UNCHECKED, annotation_of, by_server, state_of
from ..pausing import annotate, uncordon
from ..probes import Probes, Target
from ..session import doing, on_each
from ..user_data import check_user_data
from ..waiting import await_no_fault
from .call import PhaseCall

_SECONDS_BEFORE_BLAME = 60  # a node's failure must last this long before it can count as the cluster's
_WITNESS_ROUNDS = 3
_PEERS = 2
_UNINITIALIZED = "node.cloudprovider.kubernetes.io/uninitialized"
_NO_CONTROLLER = (
    "Only a cloud controller removes that taint. See that one is among the add-ons, and what its pod's log says."
)


class Check(Enum):
    NODE = auto()  # only this one can never be the cluster's fault
    ADMISSION = auto()
    DNS = auto()
    SERVICE = auto()
    PEER = auto()


Failures = dict[Check, Fault]


def gate(call: PhaseCall) -> None:
    on_each([each for each in call.machines if not each.proven], lambda each: check_user_data(call.session, each))
    see_working(call, call.machines)


def see_working(
    call: PhaseCall,
    machines: Sequence[Machine],
    *,
    annotations: Mapping[str, Mapping[str, str | None]] | None = None,
    excusing: bool = True,
) -> None:
    """`annotations` are by server id, and are set as a node passes.

    With `excusing`, a node gets by if it fails only where an untouched one fails too, since the run may be the repair.
    It is then noted as unchecked, and the run's last stage tries it again.
    """
    if not machines:
        return
    session = call.session
    session.log(f"probing {', '.join(each.name for each in machines)}")
    probes = Probes(call.control, lambda machine: session.connect(machine).remote, "gate")
    with doing(call.control.machine, "probing the nodes"), probes:
        state = _Gate(call, probes, machines, annotations or {}, excusing=excusing)
        try:
            await_no_fault(session, "The nodes were not seen to work", state.find_faults)
        except Failure:
            with suppress(KubeError, Failure):  # so that the next run does not take them for working
                for machine in (each for each in state.waiting if each.proven and each.id in state.nodes):
                    annotate(call.control, machine, {UNCHECKED: "true"})
            raise


class _Gate:
    def __init__(
        self,
        call: PhaseCall,
        probes: Probes,
        machines: Sequence[Machine],
        annotations: Mapping[str, Mapping[str, str | None]],
        *,
        excusing: bool,
    ) -> None:
        self._call, self._probes, self._annotations, self._excusing = call, probes, annotations, excusing
        self._touched = {each.id for each in machines}
        self._start = time.monotonic()
        self._witnessed: list[set[Check]] = []  # what an untouched node failed, round by round
        self._has_moved_dns = False
        self._suspects: dict[str, list[str]] = {}  # by server id, what its image does that could be the cause
        self.waiting = list(machines)
        self.nodes: dict[str, Json] = {}

    def find_faults(self, explain: bool) -> list[Fault]:
        seen = Components.read(self._call.control.api)
        self.nodes = by_server(seen.node_items)
        self._make_room_for_dns(seen)
        failures = {each.id: {Check.NODE: fault} for each in self.waiting if (fault := self._fault_of_its_node(each))}
        ready = [each for each in self.waiting if each.id not in failures]
        failures |= self._probe(ready, seen, explain=explain)
        the_clusters = self._blamed_on_the_cluster(seen, failures)

        faults, waiting = [], []
        for machine in self.waiting:
            if failed := [fault for check, fault in failures[machine.id].items() if check not in the_clusters]:
                faults += self._with_suspects(machine, failed)
                waiting.append(machine)
            else:
                self._let_pass(machine, seen, failures[machine.id])
        self.waiting = waiting
        return faults

    def _suspects_on(self, machine: Machine) -> list[str]:
        if machine.id not in self._suspects:
            with doing(machine, "reading its firewall"):
                self._suspects[machine.id] = self._call.session.connect(machine).remote.ask(hardening.suspects)
        return self._suspects[machine.id]

    def _with_suspects(self, machine: Machine, faults: list[Fault]) -> list[Fault]:
        advice = " ".join([faults[0].advice, *self._suspects.get(machine.id, ())]).strip()
        return [replace(faults[0], advice=advice), *faults[1:]]

    def _fault_of_its_port(self, machine: Machine) -> Fault | None:
        """A firewall can keep the API server from the kubelet, and yet let all that a pod sends pass."""
        path = f"/api/v1/nodes/{machine.node_name}/proxy/healthz"
        if self._call.control.try_kubectl("get", "--request-timeout=5s", "--raw", path)[0]:
            return Fault(machine.name, "has a kubelet that the API server does not reach", lasting=True)
        return None

    def _health(self, machine: Machine) -> Health:
        """But for the gate itself."""
        nodes = {}
        if machine.id in self.nodes:
            nodes[machine.id] = replace(state_of(self.nodes[machine.id]), unchecked=False)
        return health_of(replace(machine.server, proven=True), Observation(nodes, has_nodes=True))

    def _fault_of_its_node(self, machine: Machine) -> Fault | None:
        health = self._health(machine)
        if health.state in (State.WORKING, State.HELD):
            return None
        advice = _NO_CONTROLLER if health.node and _UNINITIALIZED in health.node.blocking_taints else ""
        return Fault(machine.name, health.reason, advice, lasting=health.is_off)

    def _make_room_for_dns(self, seen: Components) -> None:
        """Where no other node can take CoreDNS, no name resolves until these are uncordoned."""
        if seen.dns_pods and not any(pod.node in seen.ready_nodes for pod in seen.dns_pods):
            for machine in (each for each in self.waiting if self._health(each).is_paused):
                uncordon(self._call.control, machine, self.nodes[machine.id], {})
        elif not self._has_moved_dns:  # the new pod then starts while the nodes are probed
            self._has_moved_dns = move_a_pod(self._call.session, seen)

    def _untouched(self) -> list[Machine]:
        """Those that work, as far as Kubernetes tells."""
        others = (each for each in self._call.cluster.machines if each.id not in self._touched and each.proven)
        return [each for each in others if self._health(each).is_working]

    def _first_that_answers(self, machines: Sequence[Machine]) -> Machine | None:
        return next(filter(self._call.session.answers, machines), None)

    def _probe(self, machines: list[Machine], seen: Components, *, explain: bool) -> dict[str, Failures]:
        starting = list(machines)
        # CoreDNS mostly serves as the pod on another node. Where it cannot, one more probe has to.
        is_alone = len(self._touched) == 1 and machines and not self._peers(machines[0], seen)
        if is_alone and (helper := self._first_that_answers(self._untouched())):
            starting.append(helper)
        self._probes.start(starting, seen)
        found = on_each(machines, lambda machine: self._failures_of(machine, seen, explain=explain))
        return {machine.id: failures for machine, failures in zip(machines, found, strict=True)}

    def _peers(self, machine: Machine, seen: Components) -> dict[Target, str]:
        """Pods on other nodes, with those nodes' names. One that answers is enough: another's node may be at fault."""
        dns = [pod for pod in seen.serving_dns if pod.node != machine.node_name]
        pods = (self._probes.ready_pod_on(each, seen) for each in self._call.cluster.machines if each is not machine)
        probes = [pod for pod in pods if pod]
        peers = {Target("tcp", pod.address, 53): pod.node for pod in dns[:_PEERS]}
        return peers | {Target("ping", pod.address): pod.node for pod in probes[:_PEERS]}

    def _failures_of(self, machine: Machine, seen: Components, *, explain: bool) -> Failures:
        if self._probes.is_refused(machine, seen):
            return {Check.ADMISSION: self._probes.why_idle(machine, seen, explain=explain)}
        if self._suspects_on(machine) and (fault := self._fault_of_its_port(machine)):
            return {Check.NODE: fault}
        api_address = str(self._call.cluster.services[1])
        dns, service, peers = Target("dns", api_address), Target("tcp", api_address, 443), self._peers(machine, seen)
        answers = self._probes.try_targets(machine, [dns, service, *peers])
        if answers is None:
            return {Check.NODE: self._probes.why_idle(machine, seen, explain=explain)}

        failures: Failures = {}
        if why := answers[service]:
            failures[Check.SERVICE] = _service_fault(machine, seen, f"{api_address}: {why}", explain=explain)
        if why := answers.get(dns):
            advice = "" if seen.serving_dns else "No CoreDNS pod is ready."
            failures[Check.DNS] = Fault(machine.name, f"has a pod that resolves no name ({why})", advice)
        if peers and all(answers[each] for each in peers):
            tried = "; ".join(f"{peer.address} on {node}: {answers[peer]}" for peer, node in peers.items())
            failures[Check.PEER] = Fault(machine.name, f"has a pod that reaches none on another node ({tried})")
        elif not peers and self._awaits_a_peer(machine):
            failures[Check.PEER] = Fault(machine.name, "has no pod on another node to reach yet")
        if machine.is_control_plane:
            with doing(machine, "asking its components"):
                unhealthy = self._call.session.connect(machine).remote.ask(diagnosis.unhealthy_components)
            for component, why in unhealthy.items():
                failures[Check.NODE] = Fault(machine.name, f"has no working {component} ({why})")
        return failures

    def _awaits_a_peer(self, machine: Machine) -> bool:
        """Whether another node can still start one."""
        others = (
            each for each in self._call.cluster.machines if each is not machine and not self._probes.is_full(each)
        )
        return any(self._probes.was_started_on(each) or each in self.waiting for each in others)

    def _blamed_on_the_cluster(self, seen: Components, failures: dict[str, Failures]) -> set[Check]:
        """The checks that an untouched node has failed each time that it was tried."""
        waited = time.monotonic() - self._start
        patience = min(_SECONDS_BEFORE_BLAME, self._call.cluster.install.node_timeout / 2)
        is_in_doubt = any(each and Check.NODE not in each for each in failures.values())
        if not (self._excusing and is_in_doubt and waited > patience / 2):
            return set()
        if not (witness := self._first_that_answers(self._untouched())):
            return set()
        self._probes.start([witness], seen)
        failed = self._failures_of(witness, seen, explain=False)
        if Check.NODE not in failed:
            # Its only peers may be the very nodes that are in doubt.
            touched = {each.node_name for each in self._call.cluster.machines if each.id in self._touched}
            if touched.issuperset(self._peers(witness, seen).values()):
                failed.pop(Check.PEER, None)
            self._witnessed.append(set(failed))
        if waited < patience or len(self._witnessed) < _WITNESS_ROUNDS:
            return set()
        return set.intersection(*self._witnessed)

    def _let_pass(self, machine: Machine, seen: Components, excused: Failures) -> None:
        call, node = self._call, self.nodes[machine.id]
        annotations: dict[str, str | None] = dict(self._annotations.get(machine.id, {}))
        if excused:
            call.session.warn(f"{next(iter(excused.values()))} An untouched node fails alike, so the run goes on.")
            annotations[UNCHECKED] = "true"
        else:
            proxy = seen.proxy_pods.get(machine.node_name)
            call.probed[machine.id] = proxy.uid if proxy else ""
            if annotation_of(node, UNCHECKED):
                annotations[UNCHECKED] = None
        if annotation_of(node, PAUSED):
            call.session.log(f"{machine.name}: returning to service")
            annotations[PAUSED] = None
        if annotations:
            uncordon(call.control, machine, node, annotations)
            call.session.record("update", "node", machine.name, "in service")


def _service_fault(machine: Machine, seen: Components, why: str, *, explain: bool) -> Fault:
    text, proxy = f"has a pod that reaches no Service ({why})", seen.proxy_pods.get(machine.node_name)
    if proxy and not proxy.ready:
        return pod_fault(machine.name, f"{text}, and its kube-proxy is not ready", proxy, seen.api if explain else None)
    advice = f"See `kubectl -n kube-system logs {proxy.name}`." if proxy else ""
    return Fault(machine.name, text, advice)
