# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Gives nodes another version or other settings in place: one control-plane node, or a batch of workers."""

from __future__ import annotations

import json
from collections.abc import Sequence

from .._model.etcd import against_restart
from .._model.versions import oldest
from .._node import prepare, upgrade
from .._spec.kubernetes import JOIN, value_at
from .._spec.problems import Failure
from .cluster import Member
from .config import init_config, joined_with
from .control import Control
from .leaving import await_spared
from .machines import Machines, on_each, step
from .service import annotate, drain, resume, withdraw
from .settings import SETTINGS, annotation, check_upgrade, control_plane_versions, recorded, version_in


def update(machines: Machines, control: Control, members: Sequence[Member]) -> None:
    cluster = machines.cluster
    in_the_plane = any(each.is_control_plane for each in members)
    if in_the_plane and len(members) > 1:
        raise Failure("A control-plane machine is updated alone: name it, and no other, in machines.")
    with step(control.member, "reading the cluster"):
        if in_the_plane:
            check_upgrade(control)
        configured, settings = version_in(control.configuration()), recorded(control)
        # A kubelet may never be newer than an API server.
        version = oldest(
            [cluster.spec.version, *(() if in_the_plane else control_plane_versions(cluster, control.nodes()))]
        )
    source = {"version": version, "download_url": cluster.spec.download_url}

    def fetch(member: Member) -> str:
        config = init_config(cluster, member, version)
        driver = machines.do(
            member, f"fetching Kubernetes {version}", upgrade.fetch, **source, programs=member.programs, config=config
        )
        if member.is_control_plane:
            machines.do(member, "pulling its images", prepare.pull_images, needed=True)
        return driver

    def change(member: Member) -> None:
        annotate(control, member, {SETTINGS: json.dumps({JOIN: ""})})  # so it is outdated until it is done
        if member.is_control_plane and len(machines.control_plane) > 1:
            withdraw(machines, member)
        joined = joined_with(cluster, member, drivers[member.id])
        first = member.is_control_plane and configured != version
        arguments = ["apply", f"v{version}", "--yes"] if first else ["node"]
        # That check needs a node with room for a pod, and tells no more than our own gate.
        ignored = dict.fromkeys([*joined["nodeRegistration"]["ignorePreflightErrors"], "CreateJob"])
        arguments.append(f"--ignore-preflight-errors={'all' if 'all' in ignored else ','.join(ignored)}")
        arguments += [f"--patches={folder}"] if (folder := value_at(joined, "patches.directory")) else []
        machines.do(member, f"kubeadm upgrade {arguments[0]}", upgrade.kubeadm_upgrade, arguments=arguments)
        flags = [f"--{each['name']}={each['value']}" for each in joined["nodeRegistration"]["kubeletExtraArgs"]]
        machines.do(
            member, "updating its kubelet", upgrade.update_kubelet, **source, programs=member.programs, flags=flags
        )
        machines.around.tell("update", "node", member.name, f"kubeadm upgrade, Kubernetes {version}")
        resume(machines, control, member, version=version, annotations=annotation(cluster, member, settings))

    drivers = dict(zip((each.id for each in members), on_each(members, fetch), strict=True))
    if in_the_plane:
        await_spared(machines, control, members, against_restart)
    drain(machines, control, members)
    on_each(members, change)
