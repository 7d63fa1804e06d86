# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Takes a backup from one control-plane node, and starts a control plane anew from one."""

from __future__ import annotations

import base64
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from .._kube.objects import Node
from .._node import facts, kubeadm, prepare, service, snapshots
from .._spec.problems import Failure
from .archive import Archive, Backup, why_not_replaceable, write_archive
from .cluster import Member
from .config import etcd_folder, init_config
from .control import Control
from .decisions import Holds, left_alone
from .host_files import preparation
from .machines import Machines, NodeFailure, on_each, step
from .outage import in_quorum
from .service import pause
from .settings import configure, image_version
from .stale_nodes import delete_stale_nodes

# A restored etcd must be ahead of any revision that a client has seen, also after an earlier restore.
_BUMP, _BUMP_A_SECOND = 10**9, 10**4


def back_up(machines: Machines, path: Path, *, handover: bool) -> Backup:
    """It needs etcd, but not the API."""
    cluster = machines.cluster
    if obstacle := why_not_replaceable(path, cluster.name, cluster.identity):
        raise Failure(f"backup_path: {obstacle}")
    control = in_quorum(machines) or _survivor(machines)
    machines.around.say(f"{control.member.name}: taking a backup")
    with step(control.member, "taking a backup"):
        taken = control.remote.call(snapshots.take_snapshot, image=control.static_pod("etcd")["containers"][0]["image"])
        backup = Backup(
            cluster=cluster.name,
            identity=cluster.identity,
            version=image_version(control.static_pod("kube-apiserver")),
            pod_cidr=str(cluster.pods),
            service_cidr=str(cluster.services),
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            revision=taken["revision"],
            handover=control.member.id if handover else "",
        )
        pieces = map(base64.b64decode, iter(partial(control.remote.ask, snapshots.read_snapshot), ""))
        try:
            write_archive(path, backup, control.shared_files, pieces, taken["sha256"])
        except ValueError as error:
            raise Failure(f"backup_path: {error}") from None
    machines.around.tell("create", "backup", str(path), f"revision {backup.revision}, from {control.member.name}")
    return backup


def _survivor(machines: Machines) -> Control:
    if not (control := next(machines.holders(), None)):
        raise Failure("\n".join(["No control-plane machine that holds the cluster answers.", *machines.silences()]))
    doubt = f"etcd has no quorum, so {control.member.name} may lack the last writes."
    if not machines.cluster.force:
        raise Failure(f"{doubt} To back it up all the same, set capo_cluster_force and a new capo_cluster_backup_path.")
    machines.around.warn(doubt)
    return control


def restore(machines: Machines, members: Sequence[Member], archive: Archive) -> None:
    """Leaves one control-plane node that serves, the others cleaned, and the workers paused. A join does the rest."""
    cluster, plane, backup = machines.cluster, machines.control_plane, archive.backup
    try:
        visits = dict(zip((each.id for each in plane), on_each(plane, machines.visit), strict=True))
    except NodeFailure as failure:
        raise Failure(
            f"A restore must stop every old member of etcd, so start or delete these servers.\n{failure}"
        ) from None
    for member in (each for each in plane if visits[each.id].holds is Holds.OTHER_DATA):
        raise Failure(left_alone(member.name, visits[member.id].facts))
    if not cluster.force and in_quorum(machines):
        raise Failure(
            "etcd has its quorum, and a restore would undo all since the backup. Set capo_cluster_force for that."
        )
    candidates = (each for each in members if each.is_control_plane)
    if not (first := min(candidates, key=lambda each: visits[each.id].holds is Holds.OUR_CLUSTER, default=None)):
        raise Failure("A restore needs a control-plane machine.")
    config = _unpack(machines, first, archive)

    machines.around.note_initialised(backup.identity)
    for member in (each for each in plane if each is first or visits[each.id].holds is not Holds.NOTHING):
        if kept := machines.do(
            member, "stopping and cleaning it", snapshots.retire, life=cluster.life, etcd_folder=etcd_folder(cluster)
        ):
            machines.around.warn(
                f"The etcd data that {member.name} held is kept in its {kept}. Remove that once all is well."
            )
    machines.around.balance([first.name], True)
    machines.do(
        first,
        "starting from the snapshot",
        snapshots.start_from_snapshot,
        files=archive.files,
        etcd_folder=etcd_folder(cluster),
    )
    control = Control(cluster, first, visits[first.id].remote)
    _settle(machines, control, config, backup.version)
    machines.do(first, "ending the restore", facts.note_progress, life=cluster.life, reached=facts.JOINED)
    machines.around.tell("create", "node", first.name, f"restored from the backup of {backup.created}")
    machines.look_again()


def _unpack(machines: Machines, member: Member, archive: Archive) -> str:
    """All that can fail before a surviving member is touched. Returns kubeadm's configuration."""
    cluster, visit, version = machines.cluster, machines.visit(member), archive.backup.version
    wanted = preparation(cluster, member, version, visit.facts.interface or "")
    config = init_config(
        cluster, member, version, machines.do(member, "preparing the machine", prepare.prepare, **wanted)
    )
    machines.do(member, "pulling its images", prepare.pull_images, needed=True)
    age = datetime.now(UTC) - datetime.fromisoformat(archive.backup.created)
    bump = _BUMP + _BUMP_A_SECOND * max(int(age.total_seconds()), 0)
    with step(member, "receiving the snapshot"):
        visit.remote.call(kubeadm.configure, config=config)
        try:
            for number, piece in enumerate(archive.snapshot()):
                visit.remote.call(snapshots.receive_snapshot, piece=base64.b64encode(piece).decode(), first=not number)
        except ValueError as error:
            raise Failure(f"backup_path: {error}") from None
    machines.do(
        member,
        "unpacking the snapshot",
        snapshots.unpack_snapshot,
        name=member.node_name,
        address=member.address,
        bump=bump,
    )
    return config


def _settle(machines: Machines, control: Control, config: str, version: str) -> None:
    """The snapshot knows the nodes as they were."""
    first, names = control.member, {each.node_name for each in machines.control_plane}
    with step(first, "removing the old control plane's Node objects"):
        for node in (node for node in map(Node.parse, control.nodes()) if node.name in names):
            control.patiently(partial(control.api.delete, node))
    delete_stale_nodes(machines, control, (each.name for each in machines.cluster.members))
    machines.do(first, "registering its node", service.restart, components=[], server=None)
    with step(first, "registering its node"):
        control.patiently(partial(control.get, f"/api/v1/nodes/{first.node_name}"))
        control.remote.call(kubeadm.run_phases, config=config, phases=[["mark-control-plane"]])
    configure(machines, control, version)
    pause(control, [each for each in machines.cluster.members if not each.is_control_plane])
