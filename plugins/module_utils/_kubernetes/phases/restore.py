# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Starts a control plane anew from a backup."""

from __future__ import annotations

import base64
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

from ..._node import facts, kubeadm, prepare, service, snapshots
from ..._spec.problems import Failure
from ..archive import Archive
from ..client.objects import Node
from ..cluster import Machine
from ..control import Control
from ..kubeadm.config import etcd_folder, init_config
from ..kubeadm.host_files import preparation
from ..kubeadm.node_data import Holds, left_alone
from ..outage import in_quorum
from ..pausing import pause
from ..session import NodeFailure, Session, doing, on_each
from .call import PhaseCall
from .configure import upload_settings
from .forget import delete_stale_nodes

# A restored etcd must be ahead of any revision that a client has seen, also after an earlier restore.
_BUMP, _BUMP_A_SECOND = 10**9, 10**4


def restore(call: PhaseCall) -> None:
    """Leaves one control-plane node that serves, the others cleaned, and the workers paused. A join does the rest."""
    if not (archive := call.archive):
        raise Failure("backup_path: is required")
    session, cluster, plane, backup = call.session, call.cluster, call.session.control_plane, archive.backup
    try:
        connections = dict(zip((each.id for each in plane), on_each(plane, session.connect), strict=True))
    except NodeFailure as failure:
        raise Failure(
            f"A restore must stop every old member of etcd, so start or delete these servers.\n{failure}"
        ) from None
    for machine in (each for each in plane if connections[each.id].holds is Holds.OTHER_DATA):
        raise Failure(left_alone(machine.name, connections[machine.id].facts))
    if not cluster.force and in_quorum(session):
        raise Failure(
            "etcd has its quorum, and a restore would undo all since the backup. Set capo_cluster_force for that."
        )
    if not call.control_plane:
        raise Failure("A restore needs a control-plane machine.")
    first = min(call.control_plane, key=lambda each: connections[each.id].holds is Holds.OUR_CLUSTER)
    config = _unpack(session, first, archive)

    session.callbacks.note_initialised(backup.identity)
    for machine in (each for each in plane if each is first or connections[each.id].holds is not Holds.NOTHING):
        if kept := session.run(
            machine, "stopping and cleaning it", snapshots.retire, life=cluster.life, etcd_folder=etcd_folder(cluster)
        ):
            session.warn(f"The etcd data that {machine.name} held is kept in its {kept}. Remove that once all is well.")
    session.callbacks.balance([first.name], True)
    session.run(
        first,
        "starting from the snapshot",
        snapshots.start_from_snapshot,
        files=archive.files,
        etcd_folder=etcd_folder(cluster),
    )
    control = Control(cluster, first, connections[first.id].remote)
    _settle(session, control, config, backup.version)
    session.run(first, "ending the restore", facts.note_progress, life=cluster.life, reached=facts.JOINED)
    session.record("create", "node", first.name, f"restored from the backup of {backup.created}")
    session.forget_connections()
    session.cluster = replace(cluster, initialised=True, identity=backup.identity)
    call.known_control = None


def _unpack(session: Session, machine: Machine, archive: Archive) -> str:
    """All that can fail before a surviving member is touched. Returns kubeadm's configuration."""
    cluster, connection, version = session.cluster, session.connect(machine), archive.backup.version
    wanted = preparation(cluster, machine, version, connection.facts.interface or "")
    config = init_config(
        cluster, machine, version, session.run(machine, "preparing the machine", prepare.prepare, **wanted)
    )
    session.run(machine, "pulling its images", prepare.pull_images, needed=True)
    age = datetime.now(UTC) - datetime.fromisoformat(archive.backup.created)
    bump = _BUMP + _BUMP_A_SECOND * max(int(age.total_seconds()), 0)
    with doing(machine, "receiving the snapshot"):
        connection.remote.call(kubeadm.configure, config=config)
        try:
            for number, piece in enumerate(archive.snapshot()):
                connection.remote.call(
                    snapshots.receive_snapshot, piece=base64.b64encode(piece).decode(), first=not number
                )
        except ValueError as error:
            raise Failure(f"backup_path: {error}") from None
    session.run(
        machine,
        "unpacking the snapshot",
        snapshots.unpack_snapshot,
        name=machine.node_name,
        address=machine.address,
        bump=bump,
    )
    return config


def _settle(session: Session, control: Control, config: str, version: str) -> None:
    """The snapshot knows the nodes as they were."""
    first, names = control.machine, {each.node_name for each in session.control_plane}
    with doing(first, "removing the old control plane's Node objects"):
        for node in (node for node in map(Node.parse, control.nodes()) if node.name in names):
            control.patiently(partial(control.api.delete, node))
    delete_stale_nodes(session, control, (each.name for each in session.cluster.machines))
    session.run(first, "registering its node", service.restart, components=[], server=None)
    with doing(first, "registering its node"):
        control.patiently(partial(control.get, f"/api/v1/nodes/{first.node_name}"))
        control.remote.call(kubeadm.run_phases, config=config, phases=[["mark-control-plane"]])
    upload_settings(session, control, version)
    pause(control, [each for each in session.cluster.machines if not each.is_control_plane])
