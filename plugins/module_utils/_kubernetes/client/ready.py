# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Waiting for machines to be Ready nodes."""

from __future__ import annotations

import time

from .errors import KubeError, Rejected
from .node_call import NodeCall, mismatch
from .objects import MachineRef, Node

# An API server that has just started refuses everyone until it has loaded its access rules.
_DENIAL_SECONDS = 10


def await_ready(call: NodeCall, tolerate: int, remove_stale: bool) -> None:
    if call.check_mode:
        _predict(call, tolerate, remove_stale)
        return

    hopeless = sum(machine.server is None for machine in call.machines) > tolerate
    unready = [f"{machine.name}: its node could not be read" for machine in call.machines]
    outage = ""
    last_undenied = time.monotonic()
    for _attempt in call.deadline.attempts():
        try:
            call.look()
            unready = _unready(call)
            if remove_stale and _remove_stale(call):
                unready = _unready(call)
        except KubeError as error:
            if not (isinstance(error, Rejected) and error.denied):
                last_undenied = time.monotonic()
            elif time.monotonic() - last_undenied > _DENIAL_SECONDS:
                raise
            outage = f" The last request to the Kubernetes API failed: {error}"
            continue
        outage, last_undenied = "", time.monotonic()
        if len(unready) <= tolerate:
            return
        if hopeless:
            raise KubeError(f"Not Ready, and waiting cannot help: {'; '.join(unready)}.")
    tolerated = f" ({tolerate} may be)" if tolerate else ""
    raise KubeError(f"Not Ready{tolerated} after {call.deadline.seconds} s: {'; '.join(unready)}.{outage}")


def _predict(call: NodeCall, tolerate: int, remove_stale: bool) -> None:
    """Only warns, because the machines may be ones that check mode did not create."""
    call.deadline.retry(call.look)
    call.changed = remove_stale and bool(_stale(call))
    unready = _unready(call)
    if len(unready) > tolerate:
        call.warn(f"A real run would wait for {'; '.join(unready)}.")


def _stale(call: NodeCall) -> list[Node]:
    live = [machine for machine in call.machines if machine.server]
    ours = call.our_nodes()
    return [node for node in call.nodes if node not in ours and any(machine.succeeds(node) for machine in live)]


def _remove_stale(call: NodeCall) -> bool:
    stale = _stale(call)
    for node in stale:
        call.api.delete(node)
        call.changed = True
        call.nodes.remove(node)
    return bool(stale)


def _unready(call: NodeCall) -> list[str]:
    return [f"{machine.name}: {why}" for machine in call.machines if (why := _why_unready(call, machine))]


def _why_unready(call: NodeCall, machine: MachineRef) -> str | None:
    if machine.server is None:
        return "it has no server"
    if node := call.node_of(machine):
        return None if node.ready else f"node {node.name} is not Ready ({node.condition})"
    if namesake := next(filter(machine.is_namesake, call.nodes), None):
        return mismatch(namesake) + (" (remove_stale deletes it)" if namesake in _stale(call) else "")
    return f"no node has registered for server {machine.server}"
