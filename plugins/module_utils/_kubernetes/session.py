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
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from .._model.hardening import OF_A_NEW_CLUSTER, Hardening
from .._node import diagnosis
from .._node.facts import look
from .._spec.problems import Failure
from .callbacks import Callbacks
from .client.deadline import Deadline
from .client.errors import KubeError
from .cluster import Cluster, Machine
from .control import Control
from .kubeadm.config import etcd_folder, own_destinations
from .kubeadm.node_data import Facts, Holds, holds
from .ssh.connections import Connections, KeyRefused, Unreachable
from .ssh.remote import Disconnected, Remote, RemoteFailure

T = TypeVar("T")

AT_ONCE = 50
_REBOOT_SECONDS = 300
_RESTART_SECONDS = 60
_FAILURES_SHOWN = 5


class NodeFailure(Failure):
    """Names the machine, and what was being done there."""


@dataclass(frozen=True)
class Connection:
    remote: Remote
    facts: Facts
    holds: Holds


@contextmanager
def doing(machine: Machine, what: str) -> Iterator[None]:
    try:
        yield
    except (Disconnected, RemoteFailure, Unreachable, KubeError) as error:
        raise NodeFailure(f"{machine.name}: {what} failed. {error}") from None


def failure_of(future: Future[Any]) -> str | None:
    try:
        future.result()
    except NodeFailure as failure:
        return str(failure)
    return None


def raise_any(failures: Iterable[str | None]) -> None:
    if texts := list(dict.fromkeys(filter(None, failures))):
        if len(texts) > _FAILURES_SHOWN:
            texts[_FAILURES_SHOWN:] = [f"{len(texts) - _FAILURES_SHOWN} more machines failed."]
        raise NodeFailure("\n\n".join(texts))


def on_each(machines: Iterable[Machine], work: Callable[[Machine], T]) -> list[T]:
    """Side by side. It does what it can before it reports a failure."""
    with ThreadPoolExecutor(AT_ONCE) as pool:
        futures = [pool.submit(work, each) for each in machines]
    raise_any(map(failure_of, futures))
    return [each.result() for each in futures]


class Session:
    def __init__(self, cluster: Cluster, connections: Connections, callbacks: Callbacks) -> None:
        self.cluster = replace(cluster, read_hardening=self._read_hardening)
        self.connections, self.callbacks = connections, callbacks
        self.hardening: Hardening | None = None  # set by work that changes it
        self._hardening_turn = threading.Lock()
        self.log, self.warn, self.record = callbacks.log, callbacks.warn, callbacks.record
        self.refusing: set[str] = set()  # the servers that answer, and refuse our key
        self._connections: dict[str, Connection | NodeFailure] = {}
        self._tries: dict[str, Connection | str] = {}
        self._locks: dict[str, threading.Lock] = defaultdict(threading.Lock)

    def _read_hardening(self) -> Hardening:
        with self._hardening_turn:
            if self.hardening:
                return self.hardening
            if not self.cluster.initialised:
                return self.cluster.spec.over(OF_A_NEW_CLUSTER)
            holder = next(self.holders(), None) or self.await_control()
            self.hardening = Hardening.parse(self._facts_of(holder.machine).hardening)
            return self.hardening

    def _facts_of(self, machine: Machine) -> Facts:
        found = self.try_connect(machine)
        return (found if isinstance(found, Connection) else self.connect(machine)).facts

    @property
    def control_plane(self) -> list[Machine]:
        """The proven first, as they are the likeliest to hold the cluster."""
        machines = (each for each in self.cluster.machines if each.is_control_plane)
        return sorted(machines, key=lambda each: not (each.running and each.proven))

    def connect(self, machine: Machine) -> Connection:
        """Waits until the machine has booted, its user data has run, and any earlier run's work on it has ended."""
        with self._locks[machine.id]:
            if machine.id not in self._connections:
                try:
                    self._connections[machine.id] = self._look(machine, self._patience(machine))
                except NodeFailure as failure:
                    self._connections[machine.id] = failure
            if isinstance(found := self._connections[machine.id], NodeFailure):
                raise found
            return found

    def try_connect(self, machine: Machine) -> Connection | str:
        """Never waits. Returns why, if the machine does not answer."""
        if machine.id not in self._tries:
            try:
                self._tries[machine.id] = self._look(machine, 0)
            except NodeFailure as failure:
                self._tries[machine.id] = str(failure)
        return self._tries[machine.id]

    def visit(self, machine: Machine, function: Callable[..., Any], **arguments: Any) -> None:
        """One call, over a connection of its own that ends with it."""
        with closing(self._look(machine, 0).remote) as remote, doing(machine, "visiting"):
            remote.call(function, **arguments)

    def answers(self, machine: Machine) -> bool:
        return isinstance(self.try_connect(machine), Connection)

    def learn_host_keys(self) -> None:
        """Of each machine whose key the cloud lacks."""
        routes = [each for each in self.cluster.routes if not each.host_key]
        self.connections.host_keys.look_for(routes)
        if self.connections.host_keys.trusts_the_first:
            with ThreadPoolExecutor(AT_ONCE) as pool:
                list(pool.map(self.connections.learn_key, routes))

    def forget_connections(self) -> None:
        self._connections.clear()
        self._tries.clear()

    def forget(self, machine: Machine) -> None:
        self._connections.pop(machine.id, None)
        self._tries.pop(machine.id, None)

    def run(self, machine: Machine, what: str, function: Callable[..., Any], **arguments: Any) -> Any:
        """Says what it does, and does it on the node."""
        remote = self.connect(machine).remote
        self.log(f"{machine.name}: {what}")
        with doing(machine, what):
            return remote.call(function, **arguments)

    def _patience(self, machine: Machine) -> int:
        seconds = self.cluster.install.node_timeout
        return min(seconds, _REBOOT_SECONDS) if machine.proven and self.cluster.initialised else seconds

    def _look(self, machine: Machine, patience: float) -> Connection:
        if not machine.running:
            raise NodeFailure(f"{machine.name} is {machine.status}, so nothing can be known of it.")
        deadline = time.monotonic() + patience
        with doing(machine, "connecting"):
            while True:
                try:
                    remote = self.connections.open(machine.route, max(deadline - time.monotonic(), 0))
                except KeyRefused:
                    self.refusing.add(machine.id)
                    raise
                if patience and not machine.proven:
                    self.log(f"still waiting for cloud-init to finish on {machine.name}")
                try:
                    places: dict[str, Any] = {"address": machine.address, "etcd_folder": etcd_folder(self.cluster)}
                    places |= {"direct": own_destinations(self.cluster)}
                    facts = Facts(**(remote.call if patience else remote.ask)(look, **places, booted=bool(patience)))
                    adopted = machine.adopted and self.cluster.initialised
                    return Connection(remote, facts, holds(facts, self.cluster.life, adopted=adopted))
                except Disconnected:  # user data may reboot the machine
                    if time.monotonic() >= deadline:
                        raise

    def holders(self, avoiding: Collection[str] = ()) -> Iterator[Control]:
        """The control-plane nodes that answer and hold the cluster, with those to avoid last."""
        for machine in sorted(self.control_plane, key=lambda each: each.name in avoiding):
            if (
                isinstance(connection := self.try_connect(machine), Connection)
                and connection.holds is Holds.OUR_CLUSTER
            ):
                yield Control(self.cluster, machine, connection.remote)

    def find_control(self, avoiding: Collection[str] = ()) -> Control | None:
        """The first whose API server is ready. It waits only for work that is under way on one."""
        if found := next(filter(serves, self.holders(avoiding)), None):
            return found
        tries = ((each, self.try_connect(each)) for each in self.control_plane)
        busy = [machine for machine, seen in tries if isinstance(seen, Connection) and seen.facts.busy]
        self._tries |= {each.id: self.connect(each) for each in busy}
        return next(filter(serves, self.holders(avoiding)), None) if busy else None

    def await_control(self, avoiding: Collection[str] = ()) -> Control:
        """An API server that restarts is no reason to stop a run, nor is a bastion that has just been replaced."""
        if (bastion := self.cluster.bastion) and bastion.running and not bastion.route.host_key:
            with doing(bastion, "connecting"):
                self.connections.open_bastion(bastion.route, self._patience(bastion))
        for _attempt in Deadline(_RESTART_SECONDS).attempts():
            if found := self.find_control(avoiding):
                return found
            if not any(self.holders()):
                break
        raise Failure(self.why_no_api())

    def why_no_api(self) -> str:
        """With what each control-plane machine says, or why it says nothing."""
        silences, holders = self.silences(), list(self.holders())
        if silences and not holders:
            return "\n".join(["No control-plane machine could be asked.", *silences])
        lines = ["No API server is ready.", *silences]
        for control in holders:
            with suppress(Disconnected, RemoteFailure):
                lines += [f"{control.machine.name}: {each}" for each in control.remote.ask(diagnosis.reasons)]
        return "\n".join(lines)

    def silences(self) -> list[str]:
        """Why each control-plane machine that does not answer does not."""
        return [seen for seen in map(self.try_connect, self.control_plane) if isinstance(seen, str)]


def serves(control: Control) -> bool:
    try:
        return not control.try_request("get", "/readyz")[0]
    except (Disconnected, RemoteFailure):
        return False
