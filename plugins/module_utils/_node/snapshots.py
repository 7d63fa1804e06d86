# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Takes a snapshot of etcd, and turns one into data that etcd has been seen to start on."""

from __future__ import annotations

import base64
import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from .containers import programs_of, running
from .control_plane import ETCD_LOGIN
from .fallback import copy
from .kubeadm import image_of
from .spare_etcd import prove, spare_etcd, status_of
from .system import StepFailed, attempt, run

_FOLDER = Path("/var/lib/capo/snapshots")
RESTORED = _FOLDER / "restored"
_CHUNK = 4 * 2**20
_snapshot: list[Any] = []  # an open file with no name, so that it ends with the connection


def _new_snapshot() -> Any:
    _FOLDER.mkdir(mode=0o700, parents=True, exist_ok=True)
    _snapshot[:] = [tempfile.TemporaryFile(dir=_FOLDER)]  # noqa: SIM115
    return _snapshot[0]


def _save(programs: Path, path: Path) -> int:
    """From the node's own member. Returns the revision, which may have moved on a little."""
    _FOLDER.mkdir(mode=0o700, parents=True, exist_ok=True)
    return _save_with(partial(run, str(programs / "etcdctl"), *ETCD_LOGIN, "--endpoints=https://127.0.0.1:2379"), path)


def _save_with(etcdctl: Callable[..., str], path: Path) -> int:
    revision = status_of(etcdctl)["header"]["revision"]
    etcdctl("snapshot", "save", str(path))
    return revision


def _save_stopped(programs: Path, folder: str, path: Path) -> int:
    """Its database alone would lack the last writes, so a copy is started."""
    _FOLDER.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not Path(folder, "member").exists():
        raise StepFailed(f"etcd does not run, and {folder} holds no data. See that its disk is mounted.")
    with tempfile.TemporaryDirectory(dir=_FOLDER) as data:
        copy(Path(folder, "member"), Path(data, "member"))
        with spare_etcd(programs, Path(data), "--force-new-cluster") as etcdctl:
            return _save_with(etcdctl, path)


def take_snapshot(image: str, folder: str) -> dict[str, Any]:
    """Returns its size, its checksum and its revision. `read_snapshot` then gives it, piece by piece."""
    path = _FOLDER / "etcd.db"
    try:
        with programs_of(image) as programs:
            revision = _save(programs, path) if running("etcd") else _save_stopped(programs, folder, path)
            if (programs / "etcdutl").exists():  # it reads the whole database
                run(str(programs / "etcdutl"), "snapshot", "status", str(path))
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


def unpack_snapshot(name: str, address: str, bump: int, quota: int) -> str:
    """Beside whatever the node holds. Returns the cluster's record of its settings."""
    peer = f"https://{address}:2380"
    # A token of its own, so that no member of the old cluster is ever taken for one of the new.
    member = (f"--name={name}", f"--initial-cluster={name}={peer}", f"--initial-advertise-peer-urls={peer}")
    cluster = (f"--initial-cluster-token={os.urandom(8).hex()}", f"--bump-revision={bump}", "--mark-compacted")
    with programs_of(image_of("etcd")) as programs:
        _unpack(programs, f"/proc/{os.getpid()}/fd/{_snapshot[0].fileno()}", *member, *cluster)
        _snapshot.clear()
        return prove(programs, RESTORED, quota)


def edit_snapshot(prefix: str, deleted: list[str], put: dict[str, str]) -> None:
    """Of the one that is unpacked. A key that ends in a slash stands for all under it. No old value stays."""
    with programs_of(image_of("etcd")) as programs, spare_etcd(programs, RESTORED) as etcdctl:
        for key in deleted:
            etcdctl("del", f"{prefix}/{key}", *(["--prefix"] if key.endswith("/") else []))
        for key, text in put.items():
            etcdctl("put", f"{prefix}/{key}", text)
        etcdctl("compact", "--physical", str(status_of(etcdctl)["header"]["revision"]))
        etcdctl("defrag")


def rehearse(image: str, quota: int) -> None:
    """Takes a snapshot and proves it, and keeps nothing."""
    path = _FOLDER / "etcd.db"
    try:
        with programs_of(image) as programs:
            _save(programs, path)
            _unpack(programs, str(path), "--bump-revision=1", "--mark-compacted")
            prove(programs, RESTORED, quota)
    finally:
        run("rm", "-rf", str(path), str(RESTORED))


def _unpack(programs: Path, source: str, *flags: str) -> None:
    """etcd's own tool checks the snapshot's hash. In an older image, etcdctl is that tool."""
    tool = programs / ("etcdutl" if (programs / "etcdutl").exists() else "etcdctl")
    usage = attempt(str(tool), "snapshot", "restore", "--help")
    if "--mark-compacted" not in usage.stdout + usage.stderr:
        raise StepFailed(
            "This image of etcd has no tool that restores a snapshot. Name another in etcd.local.imageTag."
        )
    shutil.rmtree(RESTORED, ignore_errors=True)
    run(str(tool), "snapshot", "restore", source, f"--data-dir={RESTORED}", *flags)
