# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Starts a cluster where that is safe, and joins machines to it. Each machine has a thread of its own."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Collection
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import partial
from ipaddress import IPv4Address

from ..._model.etcd import against_joining, against_leaving
from ..._model.hardening import Hardening
from ..._model.phases import Phase
from ..._model.versions import oldest
from ..._node import authority, kubeadm, prepare, service, upgrade
from ..._node.facts import HARDENING
from ..._spec.problems import Failure
from ..addons.dns import move_a_pod
from ..client.errors import KubeError
from ..client.objects import Node
from ..cluster import Machine
from ..components import Components
from ..control import Control
from ..kubeadm.config import etcd_folder, init_config, join_config
from ..kubeadm.hardening import policy_texts
from ..kubeadm.host_files import preparation
from ..kubeadm.node_data import Facts, Holds, against_init, left_alone
from ..kubeadm.recorded_settings import (
    annotation,
    control_plane_versions,
    first_record,
    recorded,
    version_in,
    write_record,
)
from ..labels import relabel, relabelling
from ..node_state import PAUSED, UNCHECKED, annotation_of, is_ours, noting, signed_now
from ..pausing import nodes_by_server, reconnect_kubelet, restart_node, uncordon
from ..session import AT_ONCE, NodeFailure, doing, failure_of, raise_any
from ..ssh.remote import Disconnected
from ..user_data import check_user_data
from .call import PhaseCall
from .forget import delete_stale_nodes, remove_abandoned_members
from .leave import etcd_members_of

_DNS_SECONDS = 3


@dataclass(frozen=True)
class _Prepared:
    """A machine that is ready for kubeadm."""

    cgroup_driver: str


@dataclass(frozen=True)
class _Opened:
    """The cluster, once its API answers."""

    control: Control
    version: str
    workers_version: str  # in mid-upgrade, that of the oldest API server
    settings: dict[str, str]

    def version_for(self, machine: Machine) -> str:
        return self.version if machine.is_control_plane else self.workers_version


def join(call: PhaseCall) -> None:
    """Prepare each machine, start the cluster if there is none, join, and label. The gate is the next phase."""
    _Joining(call).run()


class _Joining:
    def __init__(self, call: PhaseCall) -> None:
        self._call, self.session, self.cluster = call, call.session, call.cluster
        self._machines = sorted(call.machines, key=lambda each: not each.is_control_plane)
        self._etcd_turn = threading.Lock()
        self._etcd_failed = self._etcd_is_clear = False
        self._opened: Future[_Opened] = Future()
        self._initialised: Machine | None = None
        self._prepared: dict[str, Future[_Prepared | None]] = {}

    def run(self) -> None:
        """Joins what it can before it reports a failure."""
        control = self._call.find_control()
        with ThreadPoolExecutor(AT_ONCE) as preparing, ThreadPoolExecutor(AT_ONCE) as joining:
            self._prepared = {each.id: preparing.submit(self._prepare, each) for each in self._machines}
            joins = {each.name: joining.submit(self._join, each) for each in self._machines}
            try:
                self._opened.set_result(opened := self._open(control))
            except BaseException as error:
                self.session.connections.give_up()
                self._opened.set_exception(error)
                raise
            control = self._call.known_control = opened.control
            with doing(control.machine, "fetching the kubeconfig"):
                control.fetch_kubeconfig()
            self._relabel_the_others(control)
            if self._initialised:
                self._spread_dns_early(control, joins.values())
        failures = {name: failure_of(future) for name, future in joins.items()}
        if serving := [each.name for each in self._call.control_plane if not failures[each.name]]:
            self.session.callbacks.balance(serving, True)
        try:
            with doing(control.machine, "revoking the join tokens"):
                control.revoke_tokens()
        except NodeFailure as failure:
            raise_any([*failures.values(), str(failure)])
        raise_any(failures.values())

    def _relabel_the_others(self, control: Control) -> None:
        others = [each for each in self.cluster.machines if each.settings and each.name not in self._call.names]
        nodes = nodes_by_server(control) if others else {}
        for machine in others:
            if machine.id in nodes and is_ours(nodes[machine.id]) and relabelling(machine, nodes[machine.id]).patch:
                relabel(self.session, control, machine, {})

    def _spread_dns_early(self, control: Control, joins: Collection[Future[None]]) -> None:
        """The moved pod then starts while the last machines join, and the run's end need not wait for it."""
        while pending := wait(joins, timeout=_DNS_SECONDS).not_done:
            if len(joins) - len(pending) > 1:
                with contextlib.suppress(KubeError, Disconnected):
                    if move_a_pod(self.session, Components.read(control.api)):
                        return

    def _record(self, action: str, machine: Machine, reason: str) -> None:
        self.session.record(action, "node", machine.name, reason)

    def _open(self, control: Control | None) -> _Opened:
        cluster, control = self.cluster, control or self._await_or_initialise()
        if not cluster.initialised:
            self.session.callbacks.note_initialised(cluster.identity)  # before any join
        with doing(control.machine, "reading the cluster"):
            if self._initialised:
                version = cluster.spec.version
                return _Opened(control, version, version, write_record(control, first_record(cluster, version)))
            version = version_in(control.configuration())
            settings = recorded(control) or write_record(control, first_record(cluster, version))
            workers_version = oldest([version, *control_plane_versions(cluster, control.nodes())])
        delete_stale_nodes(self.session, control, (each.name for each in self._machines))
        remove_abandoned_members(self.session, control)
        return _Opened(control, version, workers_version, settings)

    def _await_or_initialise(self) -> Control:
        seen: dict[str, Facts | str] = {name: f"{name} has no server." for name in self.cluster.control_plane}
        with ThreadPoolExecutor(AT_ONCE) as pool:
            connections = [(each, pool.submit(self.session.connect, each)) for each in self.session.control_plane]
        for machine, future in connections:
            seen[machine.name] = failure_of(future) or future.result().facts
            if isinstance(seen[machine.name], Facts) and future.result().holds is Holds.OUR_CLUSTER:
                self.session.hardening = Hardening.parse(future.result().facts.hardening)
                if future.result().facts.updating:
                    self.session.run(
                        machine, "undoing its update", upgrade.go_back, server=self.cluster.api_of(machine)
                    )
                    self._record("update", machine, "its stopped update is undone")
                elif future.result().facts.stopped:
                    self.session.run(
                        machine, "starting", service.restart, components=[], server=self.cluster.api_of(machine)
                    )
                    self._record("update", machine, "its API server is started again")
                return Control(self.cluster, machine, future.result().remote)
        if reasons := against_init(seen, self.cluster.life, noted=self.cluster.initialised):
            raise Failure("\n".join(["kubeadm init was not run, since it could hide an existing cluster.", *reasons]))
        first = next((machine for machine, future in connections if machine.id in self._prepared), None)
        if not first:
            raise Failure("The cluster has no control plane yet, and this run is limited to other pools.")
        for machine, future in connections:
            if future.result().holds is Holds.HALF_AN_INIT:
                self._reset(machine)
        return self._initialise(first)

    def _initialise(self, machine: Machine) -> Control:
        cluster = self.cluster
        if not (prepared := self._prepared[machine.id].result()):
            raise Failure(f"{machine.name} has joined a cluster already.")
        config = init_config(cluster, machine, cluster.spec.version, prepared.cgroup_driver)
        self.session.run(
            machine,
            "kubeadm init",
            kubeadm.initialise,
            life=cluster.life,
            config=config,
            etcd_folder=etcd_folder(cluster),
            files=policy_texts(cluster.hardening) | {HARDENING: str(cluster.hardening)},
            encrypting=bool(cluster.hardening.encrypt_secrets),
            kubelet=machine.kubelet_names,
        )
        self._initialised = machine
        self._record("create", machine, f"kubeadm init, Kubernetes {cluster.spec.version}")
        return Control(cluster, machine, self.session.connect(machine).remote)

    def _has_joined(self, machine: Machine) -> bool:
        """A control-plane node that a stopped run took out of etcd has to join anew."""
        if machine is self._initialised:
            return True
        if self.session.connect(machine).holds is not Holds.OUR_CLUSTER:
            return False
        if not machine.is_control_plane:
            return True
        control = self._opened.result().control
        with doing(control.machine, "reading etcd"):
            return any(each.get("name") == machine.node_name for each in control.patiently(control.etcd.members))

    def _prepare(self, machine: Machine) -> _Prepared | None:
        """None if it has joined already."""
        connection = self.session.connect(machine)
        facts = connection.facts
        if self._has_joined(machine):
            return None
        if connection.holds is Holds.OTHER_DATA or (
            connection.holds is Holds.OLD_ETCD and not machine.is_control_plane
        ):
            raise NodeFailure(left_alone(machine.name, facts))
        if not facts.interface or ":" in machine.address or IPv4Address(machine.address) not in self.cluster.subnet:
            raise NodeFailure(f"{machine.name} has no interface on the cluster's subnet, {self.cluster.subnet}.")
        check_user_data(self.session, machine)
        # A new cluster gets the definition's version, so its machines need not wait for each other.
        version = self.cluster.spec.version
        if self.cluster.initialised:
            version = self._opened.result().version_for(machine)
        if facts.cgroup_v1 and (why := self.cluster.spec.against_cgroup_v1(version, machine.settings)):
            raise NodeFailure(f"{machine.name} {why}.")
        wanted = preparation(self.cluster, machine, version, facts.interface)
        return _Prepared(self.session.run(machine, "preparing the machine", prepare.prepare, **wanted))

    def _join(self, machine: Machine) -> None:
        prepared = self._prepared[machine.id].result()
        starts_it = machine is self._machines[0] and not self.cluster.initialised  # `init` pulls them side by side
        if prepared and machine.is_control_plane and not starts_it:
            with doing(machine, "pulling its images"):
                self.session.connect(machine).remote.call(prepare.pull_images, needed=False)
        opened = self._opened.result()
        if not prepared:
            self._put_back(machine, opened.control)
        elif not machine.is_control_plane:
            self._kubeadm_join(machine, opened, prepared.cgroup_driver)
        elif machine is not self._initialised:
            self._join_control_plane(machine, opened, prepared.cgroup_driver)
        notes = noting(self.cluster.host_settings(machine), self.cluster.name) | signed_now() if prepared else {}
        relabel(self.session, opened.control, machine, notes | annotation(self.cluster, machine, opened.settings))

    def _join_control_plane(self, machine: Machine, opened: _Opened, driver: str) -> None:
        """etcd takes one new member at a time. The next may begin once this one votes, while kubeadm finishes."""
        with ThreadPoolExecutor(1) as beside:
            with self._etcd_turn:
                if self._etcd_failed:
                    raise NodeFailure(f"{machine.name} was not joined, since another control-plane machine failed.")
                self._etcd_failed = True
                if not (self._etcd_is_clear or self._initialised):
                    self._clear_etcd(opened.control)
                joined = beside.submit(self._kubeadm_join, machine, opened, driver)
                while not (wait([joined], timeout=1).done or opened.control.votes_in_etcd(machine)):
                    pass
                self._etcd_failed = joined.done() and joined.exception() is not None
            joined.result()

    def _clear_etcd(self, control: Control) -> None:
        """Of the earlier members of all that are to join, while a half-joined one still runs and can agree."""
        newcomers = []
        for machine in (each for each in self._machines if each.is_control_plane):
            with contextlib.suppress(NodeFailure):
                if self.session.connect(machine).holds is not Holds.OUR_CLUSTER:
                    newcomers.append(machine)
        earlier = partial(etcd_members_of, newcomers)
        with doing(control.machine, "making room in etcd"):
            for name in control.etcd.remove(earlier, lambda etcd: against_leaving(etcd, earlier(etcd))):
                self.session.record("delete", "etcd_member", name, "its machine joins anew")
            control.etcd.await_consent(against_joining)
        self._etcd_is_clear = True

    def _kubeadm_join(self, machine: Machine, opened: _Opened, driver: str) -> None:
        cluster, control = self.cluster, opened.control
        if self.session.connect(machine).holds is not Holds.NOTHING:
            self._reset(machine)
            if node := nodes_by_server(control).get(machine.id):
                with doing(machine, "removing its earlier Node object"):
                    control.patiently(partial(control.api.delete, Node.parse(node)))
        with doing(control.machine, f"making a token for {machine.name}"):
            secrets = {
                "discovery": control.discovery(),
                "serving": control.remote.ask(authority.issue, **machine.kubelet_names),
                "shared": control.shared_files if machine.is_control_plane else {},
            }
        config = join_config(cluster, machine, driver)
        self.session.run(
            machine,
            "kubeadm join",
            kubeadm.join,
            life=cluster.life,
            config=config,
            etcd_folder=etcd_folder(cluster),
            api_port=cluster.port if machine.is_control_plane else None,
            **secrets,
        )
        self._record("create", machine, f"kubeadm join, Kubernetes {opened.version_for(machine)}")

    def _put_back(self, machine: Machine, control: Control) -> None:
        if not (node := nodes_by_server(control).get(machine.id)):
            reconnect_kubelet(self.session, control, machine)
            self.session.run(machine, "registering its node", service.restart, components=[], server=None)
            self._record("create", machine, "its Node object was missing")
        elif annotation_of(node, PAUSED):
            node = restart_node(self.session, control, machine)
            if Phase.GATE not in self._call.phases:  # else it stays paused until it has passed there
                uncordon(control, machine, node, {PAUSED: None, UNCHECKED: "true"})
                self._record("update", machine, "back in service")

    def _reset(self, machine: Machine) -> None:
        cluster = self.cluster
        kept = self.session.run(
            machine, "cleaning it", kubeadm.reset, life=cluster.life, etcd_folder=etcd_folder(cluster)
        )
        self._record(
            "update", machine, "cleaned of an earlier kubeadm run" + (f"; etcd's data is in {kept}" if kept else "")
        )
