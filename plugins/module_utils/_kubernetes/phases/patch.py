# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Upgrades the distribution's packages, and reboots the machines that need it: the bastion, a member, or a batch."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

from ..._model.etcd import against_restart
from ..._node import host, packages, service
from ..._spec.problems import Failure
from ..client.deadline import Deadline
from ..cluster import Machine
from ..kubeadm.host_files import for_the_node
from ..node_state import UNCHECKED
from ..pausing import annotate, await_report, node_states, restart_node, withdraw
from ..session import NodeFailure, Session, doing, on_each
from .call import PhaseCall
from .drain import drain
from .gate import see_working
from .leave import await_spared


def patch(call: PhaseCall) -> None:
    """Upgrade, then drain and reboot those that need it, and pass the gate, which uncordons."""
    if call.control_plane and len(call.machines) > 1:
        raise Failure("A control-plane machine is patched alone: name it, and no other, in machines.")
    if call.machines:
        _patch_nodes(call)
    for bastion in call.bastion:
        _patch_bastion(call.session, bastion)


def _patch_bastion(session: Session, bastion: Machine) -> None:
    given = session.cluster.host_settings(bastion)
    way_out = for_the_node(session.cluster, {key: given[key] for key in ("proxy", "trusted_cas") if key in given})
    session.run(bastion, "setting its way out", host.set_up, settings=way_out)
    if _upgrade(session, bastion):
        _reboot(session, bastion)


def _patch_nodes(call: PhaseCall) -> None:
    session, machines = call.session, call.machines
    paused = {server for server, node in node_states(call.control).items() if node.paused}
    for machine in machines:  # so that the next run sees to it, if this one is stopped
        annotate(call.control, machine, {UNCHECKED: "true"})
    needs = on_each(machines, lambda machine: _upgrade(session, machine))
    due = [machine for machine, needs_one in zip(machines, needs, strict=True) if needs_one]
    if due:
        _take_out(call, due, paused)
        times = on_each(due, lambda machine: _reboot(session, machine))
        if call.control.machine in due:
            call.known_control = None
        for machine, booted in zip(due, times, strict=True):
            await_report(session, call.control, machine, booted)
    for machine in (each for each in machines if each.id in paused and each not in due):
        restart_node(session, call.control, machine)
    _bring_back(call)


def _upgrade(session: Session, machine: Machine) -> bool:
    """Returns whether it is to reboot."""
    if names := session.run(machine, "upgrading its packages", packages.upgrade_packages):
        session.record("update", "packages", machine.name, ", ".join(names))
    with doing(machine, "asking whether it needs a reboot"):
        return session.cluster.install.reboot or bool(session.connect(machine).remote.ask(packages.why_reboot))


def _take_out(call: PhaseCall, machines: list[Machine], paused: set[str]) -> None:
    going = replace(call, names=[each.name for each in machines])
    try:
        if going.control_plane:
            await_spared(going, against_restart)
        call.session.callbacks.offer(going.names, False)
        drain(going)
    except Failure:
        if not any(each.id in paused for each in call.machines):
            with suppress(Failure):  # the first failure is the one to report
                _bring_back(call)
        raise
    withdraw(call.session, machines[0])


def _reboot(session: Session, machine: Machine) -> float:
    """Returns a time by its own clock at which it was up again."""
    session.run(machine, "rebooting", service.reboot, is_control_plane=machine.is_control_plane)
    session.log(f"still waiting for {machine.name} to come back")
    why = "It has not gone down."
    for _attempt in Deadline(session.cluster.install.node_timeout, longest_pause=2).attempts():
        session.forget(machine)
        try:
            if not session.connect(machine).facts.stopped:
                break
        except NodeFailure as failure:
            why = str(failure)
    else:
        raise NodeFailure(f"{machine.name} has not come back from its reboot. {why}")
    session.record("update", "server", machine.name, "rebooted")
    with doing(machine, "asking it after its reboot"):
        remote = session.connect(machine).remote
        if still := remote.ask(packages.why_reboot):
            session.warn(f"{machine.name} has rebooted, and still needs to, since {still}. See which kernel it boots.")
        booted = remote.ask(service.clock)
    if machine.is_control_plane:
        session.run(machine, "waiting for its API", service.await_api, server=session.cluster.api_of(machine))
    return booted


def _bring_back(call: PhaseCall) -> None:
    see_working(call, call.machines)
    call.session.callbacks.offer([each.name for each in call.machines], True)
