# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Starts a control plane anew from a backup."""

from __future__ import annotations

import base64
import json
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from urllib.parse import quote

from ..._model.hardening import Hardening
from ..._model.resources import CONTROL_PLANE
from ..._node import kubeadm, prepare, restoring, service, snapshots, upgrade
from ..._node.containers import COMPONENTS
from ..._node.control_plane import PKI
from ..._node.facts import HARDENING
from ..._spec.problems import Failure
from ..archive import Archive
from ..client.objects import Node
from ..cluster import Machine
from ..control import Control
from ..kubeadm.config import etcd_folder, etcd_quota, init_config, shared_settings
from ..kubeadm.host_files import preparation
from ..kubeadm.node_data import Holds, left_alone
from ..kubeadm.trial import try_settings
from ..leader import LEASES
from ..node_state import noting, signed_now
from ..outage import in_quorum
from ..pausing import annotate, pause
from ..session import NodeFailure, Session, doing, on_each
from .call import PhaseCall
from .configure import upload_settings
from .forget import delete_stale_nodes

# A restored etcd must be ahead of any revision that a client has seen, also after an earlier restore.
_BUMP, _BUMP_A_SECOND = 10**9, 10**4
_AUTHORITIES = ("ca.crt", "ca.key", "sa.key", "sa.pub", "front-proxy-ca.crt", "front-proxy-ca.key")
_STATIC = quote(f"tier=control-plane,component in ({','.join(COMPONENTS)})")
# The new components would wait until the old ones' leases had run out, and the old pods would pass for theirs.
_OF_THE_OLD_CONTROL_PLANE = (
    f"/api/v1/namespaces/kube-system/pods?labelSelector={_STATIC}&gracePeriodSeconds=0",
    f"{LEASES}?fieldSelector=metadata.name%3Dkube-controller-manager",
    f"{LEASES}?fieldSelector=metadata.name%3Dkube-scheduler",
)


def restore(call: PhaseCall) -> None:
    """Leaves one control-plane node that serves, the others cleaned, and the workers paused. A join does the rest."""
    if not (archive := call.archive):
        raise Failure("backup_path: is required")
    session, cluster, plane, backup = call.session, call.cluster, call.session.control_plane, archive.backup
    try:
        connections = dict(zip((each.id for each in plane), on_each(plane, session.connect), strict=True))
    except NodeFailure as failure:
        raise Failure(
            f"A restore must stop every old member of etcd, so these machines have to answer.\n{failure}"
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
    config = prepare_for(session, first, archive)
    prove_snapshot(session, first, archive)
    session.callbacks.note_initialised(backup.identity)
    old = [each for each in plane if each is first or connections[each.id].holds is not Holds.NOTHING]
    try:
        control = start_from(session, first, old, archive, config)
    except NodeFailure as failure:
        raise Failure(f"{failure}\n{_go_back(session, old)}") from None
    session.run(first, "ending the restore", restoring.finish, life=cluster.life)
    session.record("create", "node", first.name, f"restored from the backup of {backup.created}")
    given = dict(session.cluster.host_settings(first))
    if connections[first.id].holds is Holds.OUR_CLUSTER:  # a survivor has kept its own
        given.pop("containerd", None)
    annotate(control, first, noting(given, cluster.name) | signed_now())
    session.forget_connections()
    session.cluster = replace(session.cluster, initialised=True, identity=backup.identity)
    call.known_control = None


def start_from(session: Session, first: Machine, old: list[Machine], archive: Archive, config: str) -> Control:
    cluster, version, folder = session.cluster, archive.backup.version, etcd_folder(session.cluster)
    for machine in old:
        arguments = {"life": cluster.life, "etcd_folder": folder, "files": list(archive.files)}
        if kept := session.run(machine, "stopping it, and setting its data aside", restoring.retire, **arguments):
            session.record("update", "node", machine.name, f"its etcd data is kept in {kept}")
    session.callbacks.balance([first.name], True)
    source = {"version": version, "download_url": cluster.spec.download_url, "programs": first.programs}
    given = {"files": archive.files, "kubelet": first.kubelet_names, "etcd_folder": folder}
    session.run(first, "starting from the snapshot", restoring.start, **given, **source)
    control = Control(cluster, first, session.connect(first).remote)
    _settle(session, control, config, version)
    return control


def _go_back(session: Session, old: list[Machine]) -> str:
    """Returns how the control plane now stands."""
    try:
        on_each(old, lambda each: session.run(each, "putting its old data back", restoring.go_back))
    except NodeFailure as failure:
        return f"The old data could not be put back, and stays under /var/lib/capo. Restore again. {failure}"
    return "The restore is undone: each control-plane machine has what it held before."


def prepare_for(session: Session, machine: Machine, archive: Archive) -> str:
    """It touches no surviving member. Returns kubeadm's configuration."""
    session.hardening = Hardening.parse(base64.b64decode(archive.files.get(HARDENING, [""])[0]).decode())
    cluster, connection, version = session.cluster, session.connect(machine), archive.backup.version
    if lacking := [name for name in _AUTHORITIES if f"{PKI}/{name}" not in archive.files]:
        raise Failure(f"The backup {archive.path} lacks {', '.join(lacking)}, so no node would trust the new API.")
    wanted = preparation(cluster, machine, version, connection.facts.interface or "")
    if connection.holds is Holds.OUR_CLUSTER:  # it keeps its kubelet and its containerd for now
        wanted |= {"programs": ["kubeadm"], "containerd": None}
    cgroup_driver = session.run(machine, "preparing the machine", prepare.prepare, **wanted)
    config = init_config(cluster, machine, version, cgroup_driver)
    source = {"version": version, "download_url": cluster.spec.download_url, "programs": machine.programs}
    session.run(machine, f"fetching Kubernetes {version}", upgrade.fetch, config=config, **source)
    kubelet = json.dumps(shared_settings(cluster, "KubeletConfiguration"), default=str)
    try_settings(session, machine, version, kubelet, [])
    return config


def prove_snapshot(session: Session, machine: Machine, archive: Archive) -> None:
    """The last thing that can fail before a surviving member is touched."""
    cluster, connection = session.cluster, session.connect(machine)
    age = datetime.now(UTC) - datetime.fromisoformat(archive.backup.created)
    bump = _BUMP + _BUMP_A_SECOND * max(int(age.total_seconds()), 0)
    with doing(machine, "receiving the snapshot"):
        try:
            for number, piece in enumerate(archive.snapshot()):
                connection.remote.call(
                    snapshots.receive_snapshot, piece=base64.b64encode(piece).decode(), first=not number
                )
        except ValueError as error:
            raise Failure(f"{cluster.install.backup_option}: {error}") from None
    member = {"name": machine.node_name, "address": machine.address, "bump": bump, "quota": etcd_quota(cluster)}
    record = session.run(machine, "proving the snapshot", snapshots.unpack_snapshot, **member)
    if (
        "kubeadm_config" not in cluster.spec.given
        and CONTROL_PLANE in record
        and cluster.spec.settings[CONTROL_PLANE] not in record
    ):
        raise Failure(
            "kubernetes.kubeadm_config: is omitted, but the backup's cluster had other settings, or another "
            "image_repository. Give them again, or write `kubeadm_config: []` to do without."
        )


def _settle(session: Session, control: Control, config: str, version: str) -> None:
    """The snapshot knows the nodes as they were."""
    first, names = control.machine, {each.node_name for each in session.control_plane}
    with doing(first, "removing the old control plane's Node objects"):
        for node in (node for node in map(Node.parse, control.nodes()) if node.name in names):
            control.patiently(partial(control.api.delete, node))
    delete_stale_nodes(session, control, (each.name for each in session.cluster.machines))
    with doing(first, "removing the old control plane's pods and leases"):
        for path in _OF_THE_OLD_CONTROL_PLANE:
            control.patiently(partial(control.request, "delete", path))
    session.run(first, "registering its node", service.restart, components=[], server=None)
    with doing(first, "registering its node"):
        control.patiently(partial(control.get, f"/api/v1/nodes/{first.node_name}"))
        control.remote.call(kubeadm.run_phases, config=config, phases=[["mark-control-plane"]])
    upload_settings(session, control, version)
    pause(control, [each for each in session.cluster.machines if not each.is_control_plane])
