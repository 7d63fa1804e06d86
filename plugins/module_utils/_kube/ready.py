# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Waiting for machines to be Ready nodes."""

from __future__ import annotations

import time

from .errors import KubeError, Rejected
from .job import Job, mismatch
from .objects import Machine, Node

# An API server that has just started refuses everyone until it has loaded its access rules.
_DENIAL_SECONDS = 10


def await_ready(job: Job, tolerate: int, remove_stale: bool) -> None:
    if job.check_mode:
        _predict(job, tolerate, remove_stale)
        return

    hopeless = sum(machine.server is None for machine in job.machines) > tolerate
    unready = [f"{machine.name}: its node could not be read" for machine in job.machines]
    outage = ""
    last_undenied = time.monotonic()
    for _attempt in job.deadline.attempts():
        try:
            job.look()
            unready = _unready(job)
            if remove_stale and _remove_stale(job):
                unready = _unready(job)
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
    raise KubeError(f"Not Ready{tolerated} after {job.deadline.seconds} s: {'; '.join(unready)}.{outage}")


def _predict(job: Job, tolerate: int, remove_stale: bool) -> None:
    """Only warns, because the machines may be ones that check mode did not create."""
    job.deadline.retry(job.look)
    job.changed = remove_stale and bool(_stale(job))
    unready = _unready(job)
    if len(unready) > tolerate:
        job.warn(f"A real run would wait for {'; '.join(unready)}.")


def _stale(job: Job) -> list[Node]:
    live = [machine for machine in job.machines if machine.server]
    ours = job.our_nodes()
    return [node for node in job.nodes if node not in ours and any(machine.succeeds(node) for machine in live)]


def _remove_stale(job: Job) -> bool:
    stale = _stale(job)
    for node in stale:
        job.api.delete(node)
        job.changed = True
        job.nodes.remove(node)
    return bool(stale)


def _unready(job: Job) -> list[str]:
    return [f"{machine.name}: {why}" for machine in job.machines if (why := _why_unready(job, machine))]


def _why_unready(job: Job, machine: Machine) -> str | None:
    if machine.server is None:
        return "it has no server"
    if node := job.node_of(machine):
        return None if node.ready else f"node {node.name} is not Ready ({node.condition})"
    if namesake := next(filter(machine.is_namesake, job.nodes), None):
        return mismatch(namesake) + (" (remove_stale deletes it)" if namesake in _stale(job) else "")
    return f"no node has registered for server {machine.server}"
