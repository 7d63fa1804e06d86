# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""A cluster's machines during one call: each is connected to once, and looked at once."""

from __future__ import annotations

import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from .._kube.errors import KubeError
from .._node.facts import look
from .._spec.problems import Failure
from .cluster import Cluster, Member
from .control import Control
from .decisions import Facts, Holds, holds
from .remote import Disconnected, Remote, RemoteFailure
from .ssh import Connections, Unreachable
from .surroundings import Surroundings

_REBOOT_SECONDS = 300


class NodeFailure(Failure):
    """Names the node and the step."""


@dataclass(frozen=True)
class Visit:
    remote: Remote
    facts: Facts
    holds: Holds


@contextmanager
def step(member: Member, doing: str) -> Iterator[None]:
    try:
        yield
    except (Disconnected, RemoteFailure, Unreachable, KubeError) as error:
        raise NodeFailure(f"{member.name}: {doing} failed. {error}") from None


class Machines:
    def __init__(self, cluster: Cluster, connections: Connections, around: Surroundings) -> None:
        self.cluster, self.connections, self.around = cluster, connections, around
        self._visits: dict[str, Visit | NodeFailure] = {}
        self._locks: dict[str, threading.Lock] = defaultdict(threading.Lock)

    @property
    def control_plane(self) -> list[Member]:
        """The proven first, as they are the likeliest to hold the cluster."""
        members = (each for each in self.cluster.members if each.is_control_plane)
        return sorted(members, key=lambda each: not (each.machine["healthy"] and each.machine["proven"]))

    def visit(self, member: Member) -> Visit:
        """Waits until the machine has booted, its user data has run, and any earlier run's work on it has ended."""
        with self._locks[member.id]:
            if member.id not in self._visits:
                try:
                    self._visits[member.id] = self._look(member, self._patience(member))
                except NodeFailure as failure:
                    self._visits[member.id] = failure
            if isinstance(found := self._visits[member.id], NodeFailure):
                raise found
            return found

    def _patience(self, member: Member) -> int:
        seconds = self.cluster.install.node_timeout
        return min(seconds, _REBOOT_SECONDS) if member.machine["proven"] and self.cluster.initialised else seconds

    def _look(self, member: Member, patience: float) -> Visit:
        if not member.machine["healthy"]:
            raise NodeFailure(f"{member.name} is {member.machine['status']}, so nothing can be known of it.")
        deadline = time.monotonic() + patience
        with step(member, "connecting"):
            while True:
                remote = self.connections.open(member.route, max(deadline - time.monotonic(), 0))
                try:
                    facts = Facts(**remote.call(look, address=member.address, booted=bool(patience)))
                    return Visit(remote, facts, holds(facts, self.cluster.life))
                except Disconnected:  # user data may reboot the machine
                    if time.monotonic() >= deadline:
                        raise

    def find_control(self) -> tuple[Control | None, dict[str, Facts | str]]:
        """The first control-plane node whose API server answers, and what the others before it showed. Never waits."""
        seen: dict[str, Facts | str] = {}
        for member in self.control_plane:
            try:
                visit = self._look(member, 0)
                seen[member.name] = visit.facts
                if visit.holds is Holds.OUR_CLUSTER:
                    control = Control(self.cluster, member, visit.remote)
                    with step(member, "asking its API server"):
                        control.kubectl("get", "--raw", "/readyz")
                    return control, seen
            except NodeFailure as failure:
                seen[member.name] = str(failure)
        return None, seen
