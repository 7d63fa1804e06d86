# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Takes a backup from one control-plane node, for a file or for the store."""

from __future__ import annotations

import base64
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from datetime import UTC, datetime
from functools import partial

from ..._model.phases import Phase
from ..._model.snapshot import Record
from ..._node import snapshots
from ..._spec.problems import Failure
from ..archive import Backup, Contents, why_not_replaceable, write_archive
from ..control import Control
from ..kubeadm.recorded_settings import image_version
from ..node_state import PAUSED
from ..outage import in_quorum
from ..pausing import restart_node, uncordon
from ..session import Session, doing, serves
from ..yaml_text import load
from .call import PhaseCall


def back_up(call: PhaseCall) -> None:
    try:
        _write_the_file(call)
    except Failure:
        if Phase.LEAVE in call.phases:  # it was to be a handover, and the API is stopped for that
            with suppress(Failure):
                node = restart_node(call.session, call.control, call.control.machine)
                uncordon(call.control, call.control.machine, node, {PAUSED: None})
        raise


def _write_the_file(call: PhaseCall) -> None:
    cluster, path = call.cluster, call.cluster.install.archive_path
    if not path:
        raise Failure("backup_path: is required")
    if obstacle := why_not_replaceable(path, cluster.name, cluster.identity):
        raise Failure(f"backup_path: {obstacle}")
    with _taken(call, "backup_path") as contents:
        earlier = write_archive(path, contents)
    call.session.record("create", "backup", str(path), f"revision {contents.backup.revision}")
    call.result["backup"] = {"path": str(path), "earlier": earlier and str(earlier), **asdict(contents.backup)}


def store_backup(call: PhaseCall) -> None:
    session, store = call.session, call.store
    if not store:
        raise Failure("backups: is required")
    with _taken(call, "backups") as contents:
        stored = store.write(contents)
    session.record("create", "backup", store.place_of(stored.name), f"revision {contents.backup.revision}")
    call.result.setdefault("backup", {"path": None, "earlier": None, **asdict(contents.backup)})
    call.result["backup"] |= {"name": stored.name, "stored": store.place_of(stored.name)}
    try:
        for name in store.thin(stored):
            session.record("delete", "backup", store.place_of(name), "thinned")
    except ValueError as error:  # a store may well allow nobody to delete
        session.warn(f"The backup is good, but older ones could not be thinned. {error}")


@contextmanager
def _taken(call: PhaseCall, option: str) -> Iterator[Contents]:
    """It needs etcd's data, but not the API."""
    session, cluster = call.session, call.cluster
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
            yield Contents(backup, control.shared_files, pieces, taken["size"], taken["sha256"], _settings(control))
        except (ValueError, OSError) as error:
            raise Failure(f"{option}: {error}") from None


def _settings(control: Control) -> list[Record]:
    """With these, a rehearsal starts from what the cluster ran. None while the API is down."""
    if not serves(control):
        return []
    return [control.configuration(), *map(load, filter(None, [control.config_map("kubelet-config").get("kubelet")]))]


def _survivor(session: Session) -> Control:
    if not (control := next(session.holders(), None)):
        raise Failure("\n".join(["No control-plane machine that holds the cluster answers.", *session.silences()]))
    doubt = f"etcd has no quorum, so {control.machine.name} may lack the last writes."
    if not session.cluster.force:
        raise Failure(f"{doubt} To back it up all the same, set capo_cluster_force.")
    session.warn(doubt)
    return control
