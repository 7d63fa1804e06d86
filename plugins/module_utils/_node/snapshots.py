# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Takes a snapshot of etcd, and starts a control plane from one."""

from __future__ import annotations

import base64
import hashlib
import json
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .containers import CTR, stop
from .control_plane import ETCD_LOGIN
from .facts import RESTORING, note_progress, progress
from .kubeadm import CONFIG, clean, images, run_kubeadm
from .service import stop_api_server
from .shared_files import write_shared
from .system import attempt, run

_FOLDER = Path("/var/lib/capo/snapshots")
_RESTORED = _FOLDER / "restored"
_CHUNK = 4 * 2**20
_snapshot: list[Any] = []  # an open file with no name, so that it ends with the connection


def _new_snapshot() -> Any:
    _FOLDER.mkdir(mode=0o700, parents=True, exist_ok=True)
    _snapshot[:] = [tempfile.TemporaryFile(dir=_FOLDER)]  # noqa: SIM115
    return _snapshot[0]


@contextmanager
def _etcd_tools(image: str) -> Iterator[tuple[str, str]]:
    """etcdctl and etcdutl of the cluster's own image. In an older one, etcdctl does the work of both."""
    place = tempfile.mkdtemp(prefix="capo-", dir="/run")
    run(*CTR, "images", "mount", image, place)
    try:
        etcdctl, etcdutl = (f"{place}/usr/local/bin/{name}" for name in ("etcdctl", "etcdutl"))
        yield etcdctl, etcdutl if Path(etcdutl).exists() else etcdctl
    finally:
        attempt(*CTR, "images", "unmount", "--rm", place)
        attempt("rmdir", place)


def take_snapshot(image: str) -> dict[str, Any]:
    """Returns its size, its checksum and its revision. `read_snapshot` then gives it, piece by piece."""
    _FOLDER.mkdir(mode=0o700, parents=True, exist_ok=True)
    path = _FOLDER / "etcd.db"
    try:
        with _etcd_tools(image) as (etcdctl, etcdutl):
            run(etcdctl, *ETCD_LOGIN, "--endpoints=https://127.0.0.1:2379", "snapshot", "save", str(path))
            revision = json.loads(run(etcdutl, "snapshot", "status", "--write-out=json", str(path)))["revision"]
        _snapshot[:] = [path.open("rb")]
    finally:
        path.unlink(missing_ok=True)
    checksum = hashlib.sha256()
    while piece := _snapshot[0].read(_CHUNK):
        checksum.update(piece)
    size = _snapshot[0].tell()
    _snapshot[0].seek(0)
    return {"size": size, "sha256": checksum.hexdigest(), "revision": revision}


def read_snapshot() -> str:
    return base64.b64encode(_snapshot[0].read(_CHUNK)).decode()


def receive_snapshot(piece: str, first: bool) -> None:
    file = _new_snapshot() if first else _snapshot[0]
    file.write(base64.b64decode(piece))
    file.flush()


def unpack_snapshot(name: str, address: str, bump: int) -> None:
    """Beside whatever the node holds. etcd's own tool checks the snapshot's hash."""
    image = next(each for each in images() if "/etcd:" in each)
    shutil.rmtree(_RESTORED, ignore_errors=True)
    peer = f"https://{address}:2380"
    # A token of its own, so that no member of the old cluster is ever taken for one of the new.
    member = (f"--name={name}", f"--initial-cluster={name}={peer}", f"--initial-advertise-peer-urls={peer}")
    cluster = (f"--initial-cluster-token={os.urandom(8).hex()}", f"--bump-revision={bump}", "--mark-compacted")
    source = f"/proc/{os.getpid()}/fd/{_snapshot[0].fileno()}"
    with _etcd_tools(image) as (_etcdctl, etcdutl):
        run(etcdutl, "snapshot", "restore", source, f"--data-dir={_RESTORED}", *member, *cluster)
    _snapshot.clear()


def retire(life: str, etcd_folder: str) -> str | None:
    """Stops and cleans a control-plane node. Returns where its etcd data is kept, if that was of any worth."""
    data, kept = Path(etcd_folder, "member"), f"/var/lib/capo/etcd-before-restore-{time.strftime('%Y%m%d-%H%M%S')}"
    keep = data.exists() and progress()[1] != RESTORING
    stop_api_server()
    stop("etcd")
    if keep:
        shutil.copytree(data, kept)
    note_progress(life, RESTORING)
    clean(etcd_folder)
    return kept if keep else None


def start_from_snapshot(files: dict[str, Any], etcd_folder: str) -> None:
    write_shared(files, overwrite=True)
    Path(etcd_folder).mkdir(mode=0o700, parents=True, exist_ok=True)
    shutil.move(str(_RESTORED / "member"), etcd_folder)
    # The snapshot holds the add-ons. The other phases need a Node object that is this machine's.
    skipped = "--skip-phases=addon,upload-config,mark-control-plane"
    not_empty = f"--ignore-preflight-errors=DirAvailable-{etcd_folder.replace('/', '-')}"
    run_kubeadm("init", "--config", CONFIG, "--skip-token-print", skipped, not_empty)
