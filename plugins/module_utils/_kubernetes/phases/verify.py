# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The deep check: tries all that a cluster should be able to do, and removes all that it made for that."""

from __future__ import annotations

from collections.abc import Iterator

from ..._model.health import health_of
from ..._model.observation import Fault, Observation
from ..._node import diagnosis
from ..checks import Checks
from ..cluster import Machine
from ..components import DNS, PROXY
from ..observe import Scope, observe
from ..protections import try_the_protections
from ..session import Connection, NodeFailure, Session, doing, on_each
from ..trials import try_the_cluster
from .call import PhaseCall


def verify(call: PhaseCall) -> None:
    session, checks = call.session, Checks()
    session.log("reading the cluster")
    seen = observe(session, Scope(addons=call.addons, thorough=True))
    why = seen.unknown or seen.refusal or (None if seen.has_nodes else "Kubernetes is not installed yet.")
    checks.add("api", "an API server is ready", [Fault("The API", f"could not be read. {why}")] if why else [])

    machines = [each for each in call.cluster.machines if each.pool or each.id in seen.nodes]
    found = on_each([each for each in machines if each.running], lambda machine: list(_faults_on(session, machine)))
    checks.add("machines", "SSH answers, and their services run", [fault for faults in found for fault in faults])
    if not why:
        _add_what_the_api_shows(call, checks, seen, machines)
        ready = [each for each in machines if each.id in seen.nodes and seen.nodes[each.id].ready]
        reached = [each for each in ready if session.answers(each)]
        try_the_cluster(session, call.control, checks, reached)
        if checks.all_pass:
            try_the_protections(session, call.control, checks, seen, reached)
    call.result |= {"checks": checks.as_records(), "advice": checks.advice}


def _faults_on(session: Session, machine: Machine) -> Iterator[Fault]:
    if not isinstance(connection := session.try_connect(machine), Connection):
        yield Fault(machine.name, f"cannot be reached. {connection.splitlines()[0]}")
        return
    try:
        with doing(machine, "asking its services"):
            for service in connection.remote.ask(diagnosis.stopped_services):
                yield Fault(machine.name, f"does not run {service}", f"See `journalctl -u {service}` there.")
            if machine.is_control_plane:
                for component, why in connection.remote.ask(diagnosis.unhealthy_components).items():
                    yield Fault(component, f"does not work on {machine.name}: {why}")
    except NodeFailure as failure:
        yield Fault(machine.name, f"cannot be asked. {failure}")


def _add_what_the_api_shows(call: PhaseCall, checks: Checks, seen: Observation, machines: list[Machine]) -> None:
    healths = {each.name: health_of(each.server, seen) for each in machines}
    unwell = [Fault(name, health.reason) for name, health in healths.items() if not health.is_working]
    unwell += [Fault(name, "is a Node whose server is gone") for name in seen.stale_nodes]
    checks.add("nodes", "each is Ready and takes pods", unwell)
    checks.add("etcd", "every member votes, and there is no alarm", _of_etcd(seen))
    checks.add("certificates", "they can be read, and have not expired", _of_the_certificates(call, seen))
    of_the_plane = [each for each in seen.faults if each.subject not in (DNS, PROXY)]
    checks.add("control-plane", "its components are ready", of_the_plane)
    checks.add("kube-proxy", "it has rolled out", [each for each in seen.faults if each.subject == PROXY])
    of_dns = [each for each in (*seen.faults, seen.crowded_dns) if each and each.subject == DNS]
    checks.add("coredns", "it has rolled out, on two nodes where there are two", of_dns)
    checks.add("add-ons", "their workloads are ready", seen.addon_faults)


def _of_etcd(seen: Observation) -> Iterator[Fault]:
    if not seen.etcd:
        yield Fault("etcd", f"could not be read. {seen.etcd_unknown}")
        return
    for member in seen.etcd.members:
        if member.learner or not member.healthy:
            yield Fault("etcd", f"has a member that does not vote, {member}")
    for alarm in seen.etcd.alarms:
        yield Fault("etcd", f"has raised the alarm {alarm}")


def _of_the_certificates(call: PhaseCall, seen: Observation) -> Iterator[Fault]:
    for machine in (each for each in call.session.control_plane if each.running):
        facts = seen.machines[machine.id]
        if facts.unread:
            yield Fault(machine.name, f"has certificates that could not be read. {facts.unread}")
        elif facts.certificates_expire and facts.certificates_expire <= seen.time:
            yield Fault(machine.name, f"has a certificate that expired on {facts.certificates_expire:%Y-%m-%d}")
