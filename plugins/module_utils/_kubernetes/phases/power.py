# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Reboots and stops sick machines. That goes through Nova, since they may not answer."""

from __future__ import annotations

import base64
import json
from datetime import UTC, datetime
from functools import partial

from ..._node import service
from ..._spec.healing import HealingSpec
from ..._spec.problems import Failure
from ..addons.addon import applying
from ..addons.objects import MANAGER
from ..client.deadline import Deadline
from ..client.errors import KubeError, Unavailable
from ..client.objects import Node
from ..cluster import Machine
from ..components import SYSTEM
from ..pausing import nodes_by_server, reported_since
from ..session import doing
from ..ssh.remote import Disconnected
from .call import PhaseCall
from .release import let_go

_REBOOT_SECONDS, _STOP_SECONDS = 300, 90  # Nova waits two minutes for a guest to reboot, and one for it to stop
_LEAST_BOOT_SECONDS = 60
_LARGEST_LOG, _LOGS_KEPT = 100 * 1024, 3


def reboot(call: PhaseCall) -> None:
    """The gate needs a call of its own, which finds them running."""
    session, install = call.session, call.cluster.install
    for machine in call.machines:
        is_off = machine.status == "SHUTOFF"
        session.log(f"{machine.name}: {'starting' if is_off else 'rebooting'} it")
        session.callbacks.power(machine.name, {"os-start": None} if is_off else {"reboot": {"type": "SOFT"}})
        if not _reaches(call, machine, "ACTIVE", _REBOOT_SECONDS):
            raise Failure(f"Nova has not brought {machine.name} back. Its host may be down.")
        session.forget(machine)
        healing = install.healing or HealingSpec()
        _await_node(
            call, machine, min(max(int(healing.after.total_seconds()), _LEAST_BOOT_SECONDS), install.node_timeout)
        )


def _reaches(call: PhaseCall, machine: Machine, status: str, seconds: int) -> bool:
    attempts = Deadline(min(seconds, call.cluster.install.node_timeout), longest_pause=2).attempts()
    return any(call.session.callbacks.status(machine.id) == status for _attempt in attempts)


def _await_node(call: PhaseCall, machine: Machine, seconds: int) -> None:
    session, why = call.session, ""
    session.log(f"still waiting for {machine.name} to come back")
    booted = None
    for _attempt in Deadline(seconds, longest_pause=2).attempts():
        try:
            if not (control := session.find_control(avoiding=call.names)):  # it may be the only one
                session.forget_connections()
                raise Unavailable("No API server is ready.")
            booted = booted or control.remote.ask(service.clock)
            reported_since(control, machine, booted)
            if machine.is_control_plane and not any(
                each.healthy for each in control.etcd.look().of(machine.name, machine.address)
            ):
                raise Unavailable("its etcd member does not vote")
        except (KubeError, Disconnected) as error:
            why = str(error)
        else:
            return
    raise Failure(f"A reboot has not healed {machine.name} in {seconds} s: {why.rstrip('.')}. A later pass goes on.")


def fence(call: PhaseCall) -> None:
    """A pod may start elsewhere only once its old server is certainly off. If Nova cannot say so, deletion will."""
    session = call.session
    for machine in call.machines:
        _save_console(call, machine)
        if machine.status in ("ACTIVE", "ERROR") and machine.id in nodes_by_server(call.control):
            session.log(f"{machine.name}: stopping it")
            try:
                session.callbacks.power(machine.name, {"os-stop": None})
            except Failure as failure:
                session.warn(f"{failure} Its pods move once it is deleted.")
                continue
            if not _reaches(call, machine, "SHUTOFF", _STOP_SECONDS):
                continue
        elif machine.status != "SHUTOFF":
            continue
        if node := nodes_by_server(call.control).get(machine.id):
            let_go(call, [Node.parse(node)])


def _save_console(call: PhaseCall, machine: Machine) -> None:
    """In the cluster, since a job's own disk may not last. It is a Secret, as user data can print anything."""
    control, name = call.control, f"capo-console-{machine.name.lower()}"
    if not (log := call.session.callbacks.console(machine.id)):
        return
    request = ("get", "secret", name, f"--namespace={SYSTEM}", "--ignore-not-found", "--output=json")
    with doing(control.machine, f"saving the console log of {machine.name}"):
        held = json.loads(control.patiently(partial(control.kubectl, *request)) or "{}").get("data", {})
        held[f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}"] = base64.b64encode(log.encode()[-_LARGEST_LOG:]).decode()
        body = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name, "namespace": SYSTEM}}
        kept = {"data": dict(sorted(held.items())[-_LOGS_KEPT:])}
        control.patiently(partial(control.kubectl, "apply", *applying(MANAGER), body=body | kept))
    call.session.record("create", "secret", f"{SYSTEM}/{name}", "its console log")
