# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Takes a backup from one control-plane node."""

from __future__ import annotations

import base64
from contextlib import suppress
from dataclasses import asdict
from datetime import UTC, datetime
from functools import partial

from ..._model.phases import Phase
from ..._node import snapshots
from ..._spec.problems import Failure
from ..archive import Backup, why_not_replaceable, write_archive
from ..control import Control
from ..kubeadm.recorded_settings import image_version
from ..node_state import PAUSED
from ..outage import in_quorum
from ..pausing import restart_node, uncordon
from ..session import Session, doing
from .call import PhaseCall


def back_up(call: PhaseCall) -> None:
    try:
        _take(call)
    except Failure:
        if Phase.LEAVE in call.phases:  # it was to be a handover, and the API is stopped for that
            with suppress(Failure):
                node = restart_node(call.session, call.control, call.control.machine)
                uncordon(call.control, call.control.machine, node, {PAUSED: None})
        raise


def _take(call: PhaseCall) -> None:
    """It needs etcd's data, but not the API."""
    session, cluster, path = call.session, call.cluster, call.cluster.install.archive_path
    if not path:
        raise Failure("backup_path: is required")
    if obstacle := why_not_replaceable(path, cluster.name, cluster.identity):
        raise Failure(f"backup_path: {obstacle}")
    control = in_quorum(session) or _survivor(session)
    session.log(f"{control.machine.name}: taking a backup")
    with doing(control.machine, "taking a backup"):
        taken = control.remote.call(snapshots.take_snapshot, image=control.etcd_image, folder=control.etcd_folder)
        backup = Backup(
            cluster=cluster.name,
            identity=cluster.identity,
            version=image_version(control.static_pod("kube-apiserver")),
            pod_cidr=str(cluster.pods),
            service_cidr=str(cluster.services),
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            revision=taken["revision"],
            handover=control.machine.id if Phase.LEAVE in call.phases else "",
        )
        pieces = map(base64.b64decode, iter(partial(control.remote.ask, snapshots.read_snapshot), ""))
        try:
            earlier = write_archive(path, backup, control.shared_files, pieces, taken["sha256"])
        except ValueError as error:
            raise Failure(f"backup_path: {error}") from None
    session.record("create", "backup", str(path), f"revision {backup.revision}, from {control.machine.name}")
    call.result["backup"] = {"path": str(path), "earlier": earlier and str(earlier), **asdict(backup)}


def _survivor(session: Session) -> Control:
    if not (control := next(session.holders(), None)):
        raise Failure("\n".join(["No control-plane machine that holds the cluster answers.", *session.silences()]))
    doubt = f"etcd has no quorum, so {control.machine.name} may lack the last writes."
    if not session.cluster.force:
        raise Failure(f"{doubt} To back it up all the same, set capo_cluster_force.")
    session.warn(doubt)
    return control
