# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Starts a cluster where that is safe, and joins machines to it. Each machine has a thread of its own."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import partial
from ipaddress import IPv4Address

from .._kube.objects import Node
from .._model.etcd import against_joining, against_leaving
from .._model.versions import oldest
from .._node import kubeadm, prepare, service
from .._spec.problems import Failure
from .cluster import Member
from .config import etcd_folder, init_config, join_config
from .control import Control
from .decisions import Facts, Holds, against_init, left_alone
from .host_files import preparation
from .labels import relabel
from .leaving import members_of
from .machines import AT_ONCE, Machines, NodeFailure, failure_of, raise_any, step
from .service import nodes_by_server, paused, reconnect, resume
from .settings import annotation, control_plane_versions, record, recorded, to_record, version_in
from .stale_nodes import delete_stale_nodes, remove_abandoned_members


@dataclass(frozen=True)
class _Opened:
    """The cluster, once its API answers."""

    control: Control
    version: str
    workers_version: str  # in mid-upgrade, that of the oldest API server
    settings: dict[str, str]

    def version_for(self, member: Member) -> str:
        return self.version if member.is_control_plane else self.workers_version


class Joining:
    def __init__(self, machines: Machines, members: list[Member]) -> None:
        self.machines, self.cluster = machines, machines.cluster
        self._members = sorted(members, key=lambda each: not each.is_control_plane)
        self._etcd_turn = threading.Lock()
        self._etcd_failed = self._etcd_is_clear = False
        self._opened: Future[_Opened] = Future()
        self._initialised: Member | None = None
        self._drivers: dict[str, Future[str]] = {}

    def run(self, control: Control | None, meanwhile: Callable[[Control], None]) -> None:
        """Joins what it can before it reports a failure. `meanwhile` is called as soon as the API answers."""
        with ThreadPoolExecutor(AT_ONCE) as preparing, ThreadPoolExecutor(AT_ONCE) as joining:
            self._drivers = {each.id: preparing.submit(self._prepare, each) for each in self._members}
            joins = [joining.submit(self._join, each) for each in self._members]
            try:
                self._opened.set_result(opened := self._open(control))
            except BaseException as error:
                self.machines.connections.give_up()
                self._opened.set_exception(error)
                raise
            meanwhile(opened.control)
        failures = list(map(failure_of, joins))
        if served := [
            each.name
            for each, failed in zip(self._members, failures, strict=True)
            if each.is_control_plane and not failed
        ]:
            self.machines.around.balance(served, True)
        try:
            with step(opened.control.member, "revoking the join tokens"):
                opened.control.revoke_tokens()
        except NodeFailure as failure:
            failures.append(str(failure))
        raise_any(failures)

    def _tell(self, action: str, name: str, reason: str) -> None:
        self.machines.around.tell(action, "node", name, reason)

    def _open(self, control: Control | None) -> _Opened:
        cluster, control = self.cluster, control or self._await_or_initialise()
        if not cluster.initialised:
            self.machines.around.note_initialised(cluster.identity)  # before any join
        with step(control.member, "reading the cluster"):
            if self._initialised:
                version = cluster.spec.version
                return _Opened(control, version, version, record(control, to_record(cluster, version)))
            version = version_in(control.configuration())
            settings = recorded(control) or record(control, to_record(cluster, version))
            workers_version = oldest([version, *control_plane_versions(cluster, control.nodes())])
        delete_stale_nodes(self.machines, control, (each.name for each in self._members))
        remove_abandoned_members(self.machines, control)
        return _Opened(control, version, workers_version, settings)

    def _await_or_initialise(self) -> Control:
        seen: dict[str, Facts | str] = {name: f"{name} has no server." for name in self.cluster.control_plane}
        with ThreadPoolExecutor(AT_ONCE) as pool:
            visits = [(each, pool.submit(self.machines.visit, each)) for each in self.machines.control_plane]
        for member, future in visits:
            seen[member.name] = failure_of(future) or future.result().facts
            if isinstance(seen[member.name], Facts) and future.result().holds is Holds.OUR_CLUSTER:
                if future.result().facts.stopped:
                    self.machines.do(
                        member, "starting", service.restart, components=[], server=self.cluster.api_of(member)
                    )
                    self._tell("update", member.name, "its API server is started again")
                return Control(self.cluster, member, future.result().remote)
        if reasons := against_init(seen, self.cluster.life, noted=self.cluster.initialised):
            raise Failure("\n".join(["kubeadm init was not run, since it could hide an existing cluster.", *reasons]))
        first = next((member for member, future in visits if member.id in self._drivers), None)
        if not first:
            raise Failure("The cluster has no control plane yet, and this run is limited to other pools.")
        for member, future in visits:
            if future.result().holds is Holds.HALF_AN_INIT:
                self._reset(member)
        return self._initialise(first)

    def _initialise(self, member: Member) -> Control:
        cluster = self.cluster
        config = init_config(cluster, member, cluster.spec.version, self._drivers[member.id].result())
        self.machines.do(
            member,
            "kubeadm init",
            kubeadm.initialise,
            life=cluster.life,
            config=config,
            etcd_folder=etcd_folder(cluster),
        )
        self._initialised = member
        self._tell("create", member.name, f"kubeadm init, Kubernetes {cluster.spec.version}")
        return Control(cluster, member, self.machines.visit(member).remote)

    def _has_joined(self, member: Member) -> bool:
        """A control-plane node that a stopped run took out of etcd has to join anew."""
        if member is self._initialised:
            return True
        if self.machines.visit(member).holds is not Holds.OUR_CLUSTER:
            return False
        if not member.is_control_plane:
            return True
        control = self._opened.result().control
        with step(control.member, "reading etcd"):
            return any(each.get("name") == member.node_name for each in control.patiently(control.etcd.members))

    def _prepare(self, member: Member) -> str:
        """Returns its cgroup driver, or nothing if it has joined."""
        visit = self.machines.visit(member)
        facts = visit.facts
        if self._has_joined(member):
            return ""
        if visit.holds is Holds.OTHER_DATA or (visit.holds is Holds.OLD_ETCD and not member.is_control_plane):
            raise NodeFailure(left_alone(member.name, facts))
        if not facts.interface or ":" in member.address or IPv4Address(member.address) not in self.cluster.subnet:
            raise NodeFailure(f"{member.name} has no interface on the cluster's subnet, {self.cluster.subnet}.")
        if facts.user_data_failed:
            self.machines.around.warn(f"cloud-init failed on {member.name}: see its /var/log/cloud-init-output.log.")
        # A new cluster gets the definition's version, so its machines need not wait for each other.
        version = self._opened.result().version_for(member) if self.cluster.initialised else self.cluster.spec.version
        with step(member, "preparing the machine"):
            return visit.remote.call(prepare.prepare, **preparation(self.cluster, member, version, facts.interface))

    def _join(self, member: Member) -> None:
        driver, visit = self._drivers[member.id].result(), self.machines.visit(member)
        if member.is_control_plane and driver:
            with step(member, "pulling its images"):
                visit.remote.call(prepare.pull_images, needed=False)
        opened = self._opened.result()
        if not driver:
            self._put_back(member, opened.control)
        elif not member.is_control_plane:
            self._kubeadm_join(member, opened, driver)
        elif member is not self._initialised:
            self._join_control_plane(member, opened, driver)
        relabel(self.machines, opened.control, member, annotation(self.cluster, member, opened.settings))

    def _join_control_plane(self, member: Member, opened: _Opened, driver: str) -> None:
        """etcd takes one new member at a time. The next may begin once this one votes, while kubeadm finishes."""
        with ThreadPoolExecutor(1) as beside:
            with self._etcd_turn:
                if self._etcd_failed:
                    raise NodeFailure(f"{member.name} was not joined, since another control-plane machine failed.")
                self._etcd_failed = True
                if not (self._etcd_is_clear or self._initialised):
                    self._clear_etcd(opened.control)
                joined = beside.submit(self._kubeadm_join, member, opened, driver)
                while not (wait([joined], timeout=1).done or opened.control.votes_in_etcd(member)):
                    pass
                self._etcd_failed = joined.done() and joined.exception() is not None
            joined.result()

    def _clear_etcd(self, control: Control) -> None:
        """Of the earlier members of all that are to join, while a half-joined one still runs and can agree."""
        newcomers = []
        for member in (each for each in self._members if each.is_control_plane):
            with contextlib.suppress(NodeFailure):
                newcomers += [member] * (self.machines.visit(member).holds is not Holds.OUR_CLUSTER)
        earlier = partial(members_of, newcomers)
        with step(control.member, "making room in etcd"):
            for name in control.etcd.remove(earlier, lambda etcd: against_leaving(etcd, earlier(etcd))):
                self.machines.around.tell("delete", "etcd_member", name, "its machine joins anew")
            control.etcd.await_consent(against_joining)
        self._etcd_is_clear = True

    def _kubeadm_join(self, member: Member, opened: _Opened, driver: str) -> None:
        cluster, control = self.cluster, opened.control
        if self.machines.visit(member).holds is not Holds.NOTHING:
            self._reset(member)
            if node := nodes_by_server(control).get(member.id):
                with step(member, "removing its earlier Node object"):
                    control.patiently(partial(control.api.delete, Node.parse(node)))
        with step(control.member, f"making a token for {member.name}"):
            secrets = {
                "discovery": control.discovery(),
                "shared": control.shared_files if member.is_control_plane else {},
            }
        config = join_config(cluster, member, driver)
        self.machines.do(
            member,
            "kubeadm join",
            kubeadm.join,
            life=cluster.life,
            config=config,
            etcd_folder=etcd_folder(cluster),
            **secrets,
        )
        self._tell("create", member.name, f"kubeadm join, Kubernetes {opened.version_for(member)}")

    def _put_back(self, member: Member, control: Control) -> None:
        if not (node := nodes_by_server(control).get(member.id)):
            reconnect(self.machines, control, member)
            self.machines.do(member, "registering its node", service.restart, components=[], server=None)
            self._tell("create", member.name, "its Node object was missing")
        elif paused(node):
            resume(self.machines, control, member)

    def _reset(self, member: Member) -> None:
        self.machines.do(
            member, "cleaning it", kubeadm.reset, life=self.cluster.life, etcd_folder=etcd_folder(self.cluster)
        )
        self._tell("update", member.name, "cleaned of an earlier kubeadm run")
