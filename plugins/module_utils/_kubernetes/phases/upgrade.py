# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Gives nodes another version or other settings in place: one control-plane node, or a batch of workers."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import PurePosixPath

from ..._model.etcd import against_restart
from ..._model.host_settings import DRAINING, LIVE, RESTARTING, differing, while_changing
from ..._model.observation import NodeState
from ..._model.snapshot import Record
from ..._model.versions import OLDEST_CONTAINERD, least_containerd, numbers, oldest
from ..._node import fallback, runtime, service, upgrade
from ..._spec.fields import value_at
from ..._spec.kubernetes import JOIN
from ..._spec.problems import Failure
from ..cluster import Machine
from ..control import Control
from ..kubeadm.config import etcd_folder, init_config, joined_with, kubelet_flags
from ..kubeadm.host_files import containerd_wish
from ..kubeadm.recorded_settings import annotation, check_upgrade, control_plane_versions, recorded, version_in
from ..kubeadm.trial import try_settings
from ..leader import CONTROLLER_MANAGER, await_leader
from ..node_state import PAUSED, SETTINGS, host_annotations, noting
from ..pausing import (
    annotate,
    await_report,
    node_states,
    own_api,
    reconnect_kubelet,
    restart_node,
    uncordon,
    withdraw,
)
from ..session import AT_ONCE, NodeFailure, doing, on_each
from .call import PhaseCall
from .drain import drain
from .gate import see_working
from .host import change_host
from .leave import await_spared


@dataclass(frozen=True)
class _Fetched:
    """What a node is to get once it is drained."""

    node: NodeState
    joined: Record  # its JoinConfiguration
    containerd: str | None  # upstream's build of this version, or its image's
    settings: Record  # those of its machine that need a drain, and differ
    notes: dict[str, str | None]


def upgrade_in_place(call: PhaseCall) -> None:
    """Fetch, try, drain, upgrade, restart, and pass the gate, which uncordons."""
    cluster, machines = call.cluster, call.machines
    if call.control_plane and len(machines) > 1:
        raise Failure("A control-plane machine is updated alone: name it, and no other, in machines.")
    with ThreadPoolExecutor(1) as beside:
        beside.submit(on_each, machines, call.session.connect)  # its failure is kept for its turn
        control = call.control
    with doing(control.machine, "reading the cluster"):
        configured, settings, version = version_in(control.configuration()), recorded(control), cluster.spec.version
        if call.control_plane:
            check_upgrade(control)
        else:  # a kubelet may never be newer than an API server
            version = oldest([version, *control_plane_versions(cluster, control.nodes())])

        kubelet = control.config_map("kubelet-config")["kubelet"]
        states = node_states(control)

    def fetch(machine: Machine) -> _Fetched:
        if machine.id not in states:
            raise NodeFailure(f"{machine.name} has no Node, so it has to join first.")
        return _fetch(call, machine, states[machine.id], version, kubelet)

    fetched = dict(zip((each.id for each in machines), on_each(machines, fetch), strict=True))
    is_first = bool(call.control_plane) and configured != version
    behind = (each for each in cluster.machines if each.id in states and states[each.id].version != version)
    others = [each for each in behind if each.settings and states[each.id].ready and each not in machines]
    with _fetching_ahead(call, others if is_first else [], version):
        if call.control_plane:
            await_spared(call, against_restart)
        drain(call)
        on_each(machines, lambda each: _upgrade(call, each, fetched[each.id], version, is_first=is_first))
        notes = {each.id: fetched[each.id].notes | annotation(cluster, each, settings) for each in machines}
        see_working(call, machines, annotations=notes)


@contextmanager
def _fetching_ahead(call: PhaseCall, machines: list[Machine], version: str) -> Iterator[None]:
    """Meanwhile these download what their turn needs. One that fails tries again then, and says why."""
    pool = ThreadPoolExecutor(AT_ONCE)
    try:
        for machine in machines:
            config = init_config(call.cluster, machine, version) if machine.is_control_plane else None
            pool.submit(
                call.session.visit, machine, upgrade.fetch_ahead, config=config, **_source(call, machine, version)
            )
        yield
        pool.shutdown()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _source(call: PhaseCall, machine: Machine, version: str) -> Record:
    return {"version": version, "download_url": call.cluster.spec.download_url, "programs": machine.programs}


def _fetch(call: PhaseCall, machine: Machine, node: NodeState, version: str, kubelet: str) -> _Fetched:
    """All that can fail before the drain."""
    session, cluster = call.session, call.cluster
    if machine.is_control_plane:
        with doing(machine, "reading etcd's manifest"):
            folder = Control(cluster, machine, session.connect(machine).remote).etcd_folder
        if PurePosixPath(folder) != PurePosixPath(etcd_folder(cluster)):
            raise NodeFailure(f"{machine.name} has etcd's data in {folder}. Set etcd.local.dataDir to that.")
    notes = change_host(call, machine, node, (*LIVE, *RESTARTING))  # unless an earlier stage could
    due = differing(cluster.host_settings(machine), node.host, cluster.name, DRAINING)
    # An older containerd that has served this very Kubernetes stays.
    least = least_containerd(version) if node.version != version or "containerd" in due else OLDEST_CONTAINERD
    wish = containerd_wish(cluster, least, undoing="containerd" in due)
    build = session.run(machine, "fetching containerd", runtime.fetch_containerd, wish=wish)
    config, source = init_config(cluster, machine, version), _source(call, machine, version)
    cgroup_driver = session.run(machine, f"fetching Kubernetes {version}", upgrade.fetch, config=config, **source)
    joined = joined_with(cluster, machine, cgroup_driver)
    try_settings(session, machine, version, kubelet, kubelet_flags(joined))
    return _Fetched(node, joined, build, due, notes | noting(due, cluster.name))


def _upgrade(call: PhaseCall, machine: Machine, fetched: _Fetched, version: str, *, is_first: bool) -> None:
    session, control, joined = call.session, call.control, fetched.joined
    changing = host_annotations(while_changing(fetched.node.host, fetched.settings))
    annotate(control, machine, changing | {SETTINGS: json.dumps({JOIN: ""})})  # so it is outdated until its gate
    reconnect_kubelet(session, control, machine)
    withdraw(session, machine)
    command = ["apply", f"v{version}", "--yes"] if is_first else ["node"]
    if numbers(version) >= (1, 33):
        # It rolls in a later stage. With nftables, one that is replaced as the API restarts loses the API's Service.
        command.append("--skip-phases=addon/kube-proxy")
    work = {
        "arguments": command + upgrade_options(joined),
        "flags": kubelet_flags(joined),
        **_source(call, machine, version),
    }
    work |= {"etcd_folder": etcd_folder(call.cluster), "server": own_api(call.cluster, machine)}
    work |= {"settings": fetched.settings}
    suspect = None
    try:
        if changed := session.run(machine, "choosing its containerd", runtime.use_containerd, build=fetched.containerd):
            session.record("update", "node", machine.name, f"containerd {changed}")
            for server in (work["server"], f"https://{call.cluster.endpoint}") if machine.is_control_plane else ():
                session.run(machine, "waiting for the API", service.await_api, server=server)
        ended = session.run(machine, f"kubeadm upgrade {command[0]}", upgrade.update, **work)
        session.record("update", "node", machine.name, f"kubeadm upgrade, Kubernetes {version}")
        await_report(session, control, machine, ended, version=version, watching=True)
        if machine.is_control_plane:
            suspect = CONTROLLER_MANAGER
            await_leader(session, control, machine)
    except NodeFailure as failure:
        raise NodeFailure(f"{failure}\n{go_back(call, machine, suspect)}") from None
    with doing(machine, "ending its update"):
        session.connect(machine).remote.call(fallback.discard)


def go_back(call: PhaseCall, machine: Machine, crashed: str | None) -> str:
    """Returns how the node now stands."""
    session, control = call.session, call.control
    try:
        session.run(
            machine, "undoing its update", upgrade.go_back, server=own_api(call.cluster, machine), crashed=crashed
        )
        uncordon(control, machine, restart_node(session, control, machine), {PAUSED: None})
    except NodeFailure as failure:
        return f"It could not be put back in service. Its data is untouched, so keep the server. {failure}"
    return f"{machine.name} serves again, with what it ran before. Correct the definition and run again."


def upgrade_options(joined: Mapping[str, Record]) -> list[str]:
    # That check needs a node with room for a pod, and tells no more than our own gate.
    ignored = list(dict.fromkeys([*joined["nodeRegistration"]["ignorePreflightErrors"], "CreateJob"]))
    options = [f"--ignore-preflight-errors={'all' if 'all' in ignored else ','.join(ignored)}"]
    if folder := value_at(joined, "patches.directory"):
        options.append(f"--patches={folder}")
    return options
