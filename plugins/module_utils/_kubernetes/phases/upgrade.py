# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Gives nodes another version or other settings in place: one control-plane node, or a batch of workers."""

from __future__ import annotations

import json
from collections.abc import Mapping

from ..._model.etcd import against_restart
from ..._model.snapshot import Record
from ..._model.versions import oldest
from ..._node import prepare, upgrade
from ..._spec.kubernetes import JOIN, value_at
from ..._spec.problems import Failure
from ..cluster import Machine
from ..kubeadm.config import init_config, joined_with
from ..kubeadm.recorded_settings import annotation, check_upgrade, control_plane_versions, recorded, version_in
from ..node_state import SETTINGS
from ..pausing import annotate, restart_node, withdraw
from ..session import doing, on_each
from .call import PhaseCall
from .drain import drain
from .gate import see_working
from .leave import await_spared


def upgrade_in_place(call: PhaseCall) -> None:
    """Fetch, drain, upgrade, restart, and pass the gate, which uncordons."""
    cluster, control, machines = call.cluster, call.control, call.machines
    if call.control_plane and len(machines) > 1:
        raise Failure("A control-plane machine is updated alone: name it, and no other, in machines.")
    with doing(control.machine, "reading the cluster"):
        configured, settings, version = version_in(control.configuration()), recorded(control), cluster.spec.version
        if call.control_plane:
            check_upgrade(control)
        else:  # a kubelet may never be newer than an API server
            version = oldest([version, *control_plane_versions(cluster, control.nodes())])

    fetched = on_each(machines, lambda machine: _fetch(call, machine, version))
    joined = {machine.id: config for machine, config in zip(machines, fetched, strict=True)}
    if call.control_plane:
        await_spared(call, against_restart)
    drain(call)
    on_each(machines, lambda each: _upgrade(call, each, joined[each.id], version, is_first=configured != version))
    see_working(call, machines, annotations={each.id: annotation(cluster, each, settings) for each in machines})


def _source(call: PhaseCall, machine: Machine, version: str) -> Record:
    return {"version": version, "download_url": call.cluster.spec.download_url, "programs": machine.programs}


def _fetch(call: PhaseCall, machine: Machine, version: str) -> Record:
    """All that can fail before the drain. Returns the node's JoinConfiguration."""
    config, source = init_config(call.cluster, machine, version), _source(call, machine, version)
    cgroup_driver = call.session.run(machine, f"fetching Kubernetes {version}", upgrade.fetch, config=config, **source)
    if machine.is_control_plane:
        call.session.run(machine, "pulling its images", prepare.pull_images, needed=True)
    return joined_with(call.cluster, machine, cgroup_driver)


def _upgrade(call: PhaseCall, machine: Machine, joined: Record, version: str, *, is_first: bool) -> None:
    session = call.session
    annotate(
        call.control, machine, {SETTINGS: json.dumps({JOIN: ""})}
    )  # so it is outdated until it has passed the gate
    if machine.is_control_plane and len(session.control_plane) > 1:
        withdraw(session, machine)
    command = ["apply", f"v{version}", "--yes"] if machine.is_control_plane and is_first else ["node"]
    session.run(machine, f"kubeadm upgrade {command[0]}", upgrade.kubeadm_upgrade, arguments=command + _options(joined))
    flags = [f"--{each['name']}={each['value']}" for each in joined["nodeRegistration"]["kubeletExtraArgs"]]
    session.run(machine, "updating its kubelet", upgrade.update_kubelet, flags=flags, **_source(call, machine, version))
    session.record("update", "node", machine.name, f"kubeadm upgrade, Kubernetes {version}")
    restart_node(session, call.control, machine, version=version)


def _options(joined: Mapping[str, Record]) -> list[str]:
    # That check needs a node with room for a pod, and tells no more than our own gate.
    ignored = list(dict.fromkeys([*joined["nodeRegistration"]["ignorePreflightErrors"], "CreateJob"]))
    options = [f"--ignore-preflight-errors={'all' if 'all' in ignored else ','.join(ignored)}"]
    if folder := value_at(joined, "patches.directory"):
        options.append(f"--patches={folder}")
    return options
