# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""A cluster's machines during one call: each is connected to once, and looked at once."""

from __future__ import annotations

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from .._kube.deadline import Deadline
from .._kube.errors import KubeError
from .._node.facts import look
from .._spec.problems import Failure
from .cluster import Cluster, Member
from .config import etcd_folder
from .control import Control
from .decisions import Facts, Holds, holds
from .remote import Disconnected, Remote, RemoteFailure
from .ssh import Connections, Unreachable
from .surroundings import Surroundings

T = TypeVar("T")

AT_ONCE = 50
_REBOOT_SECONDS = 300
_RESTART_SECONDS = 60
_FAILURES_SHOWN = 5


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


def failure_of(future: Future[Any]) -> str | None:
    try:
        future.result()
    except NodeFailure as failure:
        return str(failure)
    return None


def raise_any(failures: Iterable[str | None]) -> None:
    if texts := list(dict.fromkeys(filter(None, failures))):
        more = len(texts) - _FAILURES_SHOWN
        raise NodeFailure("\n\n".join(texts[:_FAILURES_SHOWN] + [f"{more} more machines failed."] * (more > 0)))


def on_each(members: Iterable[Member], work: Callable[[Member], T]) -> list[T]:
    """Side by side. It does what it can before it reports a failure."""
    with ThreadPoolExecutor(AT_ONCE) as pool:
        futures = [pool.submit(work, each) for each in members]
    raise_any(map(failure_of, futures))
    return [each.result() for each in futures]


class Machines:
    def __init__(self, cluster: Cluster, connections: Connections, around: Surroundings) -> None:
        self.cluster, self.connections, self.around = cluster, connections, around
        self._visits: dict[str, Visit | NodeFailure] = {}
        self._glances: dict[str, Visit | str] = {}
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

    def glance(self, member: Member) -> Visit | str:
        """Never waits. Returns why, if the machine does not answer."""
        if member.id not in self._glances:
            try:
                self._glances[member.id] = self._look(member, 0)
            except NodeFailure as failure:
                self._glances[member.id] = str(failure)
        return self._glances[member.id]

    def look_again(self) -> None:
        self._visits.clear()
        self._glances.clear()

    def do(self, member: Member, doing: str, function: Callable[..., Any], **arguments: Any) -> Any:
        """One step on a node."""
        remote = self.visit(member).remote
        self.around.say(f"{member.name}: {doing}")
        with step(member, doing):
            return remote.call(function, **arguments)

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
                    places = {"address": member.address, "etcd_folder": etcd_folder(self.cluster)}
                    facts = Facts(**(remote.call if patience else remote.ask)(look, **places, booted=bool(patience)))
                    adopted = member.machine["adopted"] and self.cluster.initialised
                    return Visit(remote, facts, holds(facts, self.cluster.life, adopted=adopted))
                except Disconnected:  # user data may reboot the machine
                    if time.monotonic() >= deadline:
                        raise

    def holders(self, avoiding: Collection[str] = ()) -> Iterator[Control]:
        """The control-plane nodes that answer and hold the cluster, with those to avoid last."""
        for member in sorted(self.control_plane, key=lambda each: each.name in avoiding):
            if isinstance(visit := self.glance(member), Visit) and visit.holds is Holds.OUR_CLUSTER:
                yield Control(self.cluster, member, visit.remote)

    def find_control(self, avoiding: Collection[str] = ()) -> Control | None:
        """The first whose API server is ready. It waits only for work that is under way on one."""
        if found := next(filter(serves, self.holders(avoiding)), None):
            return found
        glances = ((each, self.glance(each)) for each in self.control_plane)
        busy = [member for member, seen in glances if isinstance(seen, Visit) and seen.facts.busy]
        self._glances |= {each.id: self.visit(each) for each in busy}
        return next(filter(serves, self.holders(avoiding)), None) if busy else None

    def await_control(self, avoiding: Collection[str] = ()) -> Control:
        """An API server that restarts is no reason to stop a run."""
        for _attempt in Deadline(_RESTART_SECONDS).attempts():
            if found := self.find_control(avoiding):
                return found
            if not any(self.holders()):
                break
        raise Failure("\n".join(["No control-plane machine serves the cluster's API.", *self.silences()]))

    def silences(self) -> list[str]:
        """Why each control-plane machine that does not answer does not."""
        return [seen for seen in map(self.glance, self.control_plane) if isinstance(seen, str)]


def serves(control: Control) -> bool:
    try:
        return not control.try_kubectl("get", "--raw", "/readyz")[0]
    except (Disconnected, RemoteFailure):
        return False
