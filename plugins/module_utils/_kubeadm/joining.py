# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Starts a cluster where that is safe, and joins machines to it. Each machine has a thread of its own."""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial
from ipaddress import IPv4Address
from typing import Any

from .._kube.objects import Node
from .._node import kubeadm, prepare
from .._spec.problems import Failure
from .cluster import Member
from .config import etcd_folder, init_config, join_config
from .control import Control
from .decisions import Facts, Holds, against_init, left_alone
from .host_files import preparation
from .labels import relabel
from .machines import Machines, NodeFailure, step
from .stale_nodes import delete_stale_nodes
from .survey import version_in

_AT_ONCE = 50
_FAILURES_SHOWN = 5


class Joining:
    def __init__(self, machines: Machines, note_initialised: Callable[[], None]) -> None:
        self.machines, self.cluster = machines, machines.cluster
        self._note_initialised = note_initialised
        self._etcd_turn = threading.Lock()
        self._etcd_failed = False
        self._version: Future[str] = Future()
        self._control: Future[Control] = Future()
        self._initialised: Member | None = None
        self._drivers: dict[str, Future[str]] = {}

    def run(self, members: list[Member], control: Control | None, meanwhile: Callable[[Control], None]) -> None:
        """Joins what it can before it reports a failure. `meanwhile` is called as soon as the API answers."""
        members = sorted(members, key=lambda each: not each.is_control_plane)
        with ThreadPoolExecutor(_AT_ONCE) as preparing, ThreadPoolExecutor(_AT_ONCE) as joining:
            self._drivers = {each.id: preparing.submit(self._prepare, each) for each in members}
            joins = [joining.submit(self._join, each) for each in members]
            try:
                self._control.set_result(self._open(control, members))
            except BaseException as error:
                self.machines.connections.give_up()
                for waiting in (self._version, self._control):
                    if not waiting.done():
                        waiting.set_exception(error)
                raise
            meanwhile(self._control.result())
        failures = list(dict.fromkeys(filter(None, map(_failure_of, joins))))
        control = self._control.result()
        try:
            with step(control.member, "revoking the join tokens"):
                control.revoke_tokens()
        except NodeFailure as failure:
            failures.append(str(failure))
        if failures:
            more = len(failures) - _FAILURES_SHOWN
            raise Failure("\n\n".join(failures[:_FAILURES_SHOWN] + [f"{more} more machines failed."] * (more > 0)))

    def _tell(self, action: str, name: str, reason: str) -> None:
        self.machines.around.tell(action, "node", name, reason)

    def _open(self, control: Control | None, members: list[Member]) -> Control:
        control = control or self._await_or_initialise()
        if not self.cluster.initialised:
            self._note_initialised()  # before any join
        with step(control.member, "reading the cluster"):
            if not self._version.done():
                self._version.set_result(version_in(control.patiently(control.configuration)))
        delete_stale_nodes(self.machines, control, (each.name for each in members))
        return control

    def _await_or_initialise(self) -> Control:
        seen: dict[str, Facts | str] = {name: f"{name} has no server." for name in self.cluster.control_plane}
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            visits = [(each, pool.submit(self.machines.visit, each)) for each in self.machines.control_plane]
        for member, future in visits:
            seen[member.name] = _failure_of(future) or future.result().facts
            if isinstance(seen[member.name], Facts) and future.result().holds is Holds.OUR_CLUSTER:
                return Control(self.cluster, member, future.result().remote)
        if reasons := against_init(seen, self.cluster.life, noted=self.cluster.initialised):
            raise Failure("\n".join(["kubeadm init was not run, since it could hide an existing cluster.", *reasons]))
        first = next((member for member, future in visits if member.id in self._drivers), None)
        if not first:
            raise Failure("The cluster has no control plane yet, and this run is limited to other pools.")
        self._version.set_result(self.cluster.spec.version)
        for member, future in visits:
            if future.result().holds is Holds.HALF_AN_INIT:
                self._reset(member)
        return self._initialise(first)

    def _initialise(self, member: Member) -> Control:
        cluster, remote = self.cluster, self.machines.visit(member).remote
        config = init_config(cluster, member, cluster.spec.version, self._drivers[member.id].result())
        self.machines.around.say(f"{member.name}: kubeadm init")
        with step(member, "kubeadm init"):
            remote.call(kubeadm.initialise, life=cluster.life, config=config, etcd_folder=etcd_folder(cluster))
        self._initialised = member
        self._tell("create", member.name, f"kubeadm init, Kubernetes {cluster.spec.version}")
        return Control(cluster, member, remote)

    def _prepare(self, member: Member) -> str:
        """Returns its cgroup driver."""
        visit = self.machines.visit(member)
        facts = visit.facts
        if visit.holds is Holds.OUR_CLUSTER:
            return ""
        if visit.holds is Holds.OTHER_DATA:
            raise NodeFailure(left_alone(member.name, facts))
        if not facts.interface or ":" in member.address or IPv4Address(member.address) not in self.cluster.subnet:
            raise NodeFailure(f"{member.name} has no interface on the cluster's subnet, {self.cluster.subnet}.")
        if facts.user_data_failed:
            self.machines.around.warn(f"cloud-init failed on {member.name}: see its /var/log/cloud-init-output.log.")
        # A new cluster gets the definition's version, so its machines need not wait for each other.
        version = self._version.result() if self.cluster.initialised else self.cluster.spec.version
        with step(member, "preparing the machine"):
            return visit.remote.call(prepare.prepare, **preparation(self.cluster, member, version, facts.interface))

    def _join(self, member: Member) -> None:
        driver, visit = self._drivers[member.id].result(), self.machines.visit(member)
        if member.is_control_plane and driver:
            with step(member, "pulling its images"):
                visit.remote.call(prepare.pull_images)
        control = self._control.result()
        if visit.holds is Holds.OUR_CLUSTER or member is self._initialised:
            self._register_again(member, control)
        elif member.is_control_plane:
            self._join_control_plane(member, control, driver)
        else:
            self._clear_the_way(member, control)
            self._kubeadm_join(member, control, driver)
        relabel(self.machines, control, member)

    def _join_control_plane(self, member: Member, control: Control, driver: str) -> None:
        """etcd takes one new member at a time. The next may begin once this one votes, while kubeadm finishes."""
        with ThreadPoolExecutor(1) as beside:
            with self._etcd_turn:
                if self._etcd_failed:
                    raise NodeFailure(f"{member.name} was not joined, since another control-plane machine failed.")
                self._etcd_failed = True
                self._clear_the_way(member, control)
                joined = beside.submit(self._kubeadm_join, member, control, driver)
                while not (joined.done() or control.votes_in_etcd(member)):
                    wait([joined], timeout=1)
                self._etcd_failed = joined.done() and joined.exception() is not None
            joined.result()

    def _clear_the_way(self, member: Member, control: Control) -> None:
        visit = self.machines.visit(member)
        with step(member, "clearing the way for its join"):
            # First, while a half-joined member still runs: with two members, etcd needs both to agree.
            if member.is_control_plane and control.take_out_of_etcd(member):
                self._tell("update", member.name, "its earlier etcd member is removed")
            if visit.holds in (Holds.HALF_A_JOIN, Holds.HALF_AN_INIT):
                self._reset(member)
                for node in self._nodes_of(member, control):
                    control.patiently(partial(control.api.delete, node))

    def _kubeadm_join(self, member: Member, control: Control, driver: str) -> None:
        cluster, visit = self.cluster, self.machines.visit(member)
        self.machines.around.say(f"{member.name}: kubeadm join")
        with step(member, "kubeadm join"):
            config, secrets = join_config(cluster, member, driver), control.secrets_for(member)
            visit.remote.call(
                kubeadm.join, life=cluster.life, config=config, secrets=secrets, etcd_folder=etcd_folder(cluster)
            )
        self._tell("create", member.name, f"kubeadm join, Kubernetes {self._version.result()}")

    def _register_again(self, member: Member, control: Control) -> None:
        with step(member, "registering its node"):
            if not self._nodes_of(member, control):
                self.machines.visit(member).remote.call(kubeadm.restart_kubelet)
                self._tell("create", member.name, "its Node object was missing")

    def _nodes_of(self, member: Member, control: Control) -> list[Node]:
        return [node for node in control.patiently(control.api.nodes) if node.server == member.id]

    def _reset(self, member: Member) -> None:
        with step(member, "undoing an unfinished kubeadm run"):
            self.machines.visit(member).remote.call(kubeadm.reset, etcd_folder=etcd_folder(self.cluster))
        self._tell("update", member.name, "an unfinished kubeadm run is undone")


def _failure_of(future: Future[Any]) -> str | None:
    try:
        future.result()
    except NodeFailure as failure:
        return str(failure)
    return None
