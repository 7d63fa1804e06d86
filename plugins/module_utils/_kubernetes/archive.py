# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The backup archive on the controller. Its format is in docs/stored-format.md."""

from __future__ import annotations

import base64
import gzip
import hashlib
import io
import json
import os
import tarfile
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, fields
from datetime import datetime
from pathlib import Path, PurePosixPath
from typing import IO

from .._files import can_be_written
from .._model.snapshot import Record

FORMAT = 1
_CONTENTS, _SNAPSHOT, _FILES = "backup.json", "etcd.db", "files"
_PIECE = 4 * 2**20
_LARGEST_FILE = 50 * 2**20


@dataclass(frozen=True)
class Backup:
    cluster: str
    identity: str
    version: str
    pod_cidr: str
    service_cidr: str
    created: str
    revision: int
    handover: str  # the id of the server that made it after its API server had stopped, or empty


@dataclass(frozen=True)
class Archive:
    """One that has been read to its end and is whole."""

    path: Path
    backup: Backup
    files: Record  # as a node takes them

    def snapshot(self) -> Iterator[bytes]:
        with _opened(self.path) as members:
            for member, content in members:
                while member.name == _SNAPSHOT and (piece := content.read(_PIECE)):
                    yield piece


@contextmanager
def _opened(path: Path) -> Iterator[Iterator[tuple[tarfile.TarInfo, IO[bytes]]]]:
    """Nothing is ever unpacked onto the controller."""
    try:
        with gzip.open(path) as stream, tarfile.open(fileobj=stream, mode="r|") as archive:
            yield ((each, archive.extractfile(each) or io.BytesIO()) for each in archive if each.isfile())
    except (gzip.BadGzipFile, tarfile.TarError, zlib.error, EOFError):
        raise ValueError(f"{path} is damaged, still encrypted, or no backup") from None
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from None


def _contents(path: Path, members: Iterator[tuple[tarfile.TarInfo, IO[bytes]]]) -> tuple[Backup, Record]:
    try:
        held = json.loads(next(members)[1].read(_LARGEST_FILE))
        number = held["format"]
        if number == FORMAT:
            backup = Backup(**{each.name: held[each.name] for each in fields(Backup)})
            datetime.fromisoformat(backup.created)
            return backup, dict(held["sha256"])
    except (StopIteration, ValueError, LookupError, TypeError):
        raise ValueError(f"{path} is damaged, or no backup: it does not start with a valid {_CONTENTS}") from None
    raise ValueError(f"{path} has the format {number}, and this release of the collection reads only {FORMAT}")


def read_archive(path: Path) -> Archive:
    """Raises ValueError with the cause."""
    files, found = {}, {}
    with _opened(path) as members:
        backup, expected = _contents(path, members)
        for member, content in members:
            if member.name != _SNAPSHOT:
                place = PurePosixPath(member.name)
                if place.parts[:1] != (_FILES,) or ".." in place.parts or member.size > _LARGEST_FILE:
                    raise ValueError(f"{path} is damaged: {member.name!r} has no place in a backup")
                data = content.read()
                files[member.name.removeprefix(_FILES)] = [base64.b64encode(data).decode(), member.mode & 0o777]
                content = io.BytesIO(data)
            found[member.name] = _checksum(content)
    if faulty := sorted(name for name in {*found, *expected, _SNAPSHOT} if found.get(name, 0) != expected.get(name)):
        raise ValueError(f"{path} is damaged: {faulty[0]} is missing or does not match its checksum")
    _check_to_the_end(path)
    return Archive(path, backup, files)


def _check_to_the_end(path: Path) -> None:
    """Only gzip's own checksum covers backup.json and the modes."""
    try:
        with gzip.open(path) as stream:
            stream.seek(0, os.SEEK_END)
    except (OSError, EOFError, zlib.error):
        raise ValueError(f"{path} is damaged: it does not match its checksum") from None


def _checksum(content: IO[bytes]) -> str:
    checksum = hashlib.sha256()
    while piece := content.read(_PIECE):
        checksum.update(piece)
    return checksum.hexdigest()


def why_not_replaceable(path: Path, cluster: str, identity: str) -> str | None:
    if not can_be_written(path):
        return f"{path} cannot be written as a file"
    if not path.exists() or not path.stat().st_size:
        return None
    try:
        with _opened(path) as members:
            held = _contents(path, members)[0]
    except ValueError as error:
        return f"{error}. It would be lost, so move it or choose another file"
    if (held.cluster, held.identity) != (cluster, identity):
        return f"{path} is a backup of another cluster ({held.cluster}, from {held.created}), which would be lost"
    return None


def write_archive(path: Path, backup: Backup, files: Record, snapshot: Iterable[bytes], checksum: str) -> None:
    """The old file stays until the new one has been read back. Raises ValueError with the cause."""
    members = {f"{_FILES}{name}": (base64.b64decode(content), mode) for name, (content, mode) in files.items()}
    checksums = {name: hashlib.sha256(data).hexdigest() for name, (data, _mode) in members.items()}
    contents = {"format": FORMAT, **asdict(backup), "sha256": checksums | {_SNAPSHOT: checksum}}
    members = {_CONTENTS: (json.dumps(contents, indent=1).encode(), 0o600), **members}
    target, created = path.resolve(), datetime.fromisoformat(backup.created).timestamp()
    try:
        target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with (
            tempfile.TemporaryFile(dir=target.parent) as database,
            tempfile.TemporaryDirectory(prefix=f".{target.name}-", dir=target.parent) as folder,
        ):
            database.writelines(snapshot)
            parts = [(name, io.BytesIO(data), mode) for name, (data, mode) in members.items()]
            draft = Path(folder, target.name)
            draft.touch(0o600)
            with draft.open("wb") as file:
                with tarfile.open(fileobj=file, mode="w:gz", compresslevel=3) as archive:
                    for name, content, mode in (*parts, (_SNAPSHOT, database, 0o600)):
                        member = tarfile.TarInfo(name)
                        member.size, member.mode, member.mtime = content.seek(0, os.SEEK_END), mode, int(created)
                        content.seek(0)
                        archive.addfile(member, content)
                file.flush()
                os.fsync(file.fileno())
            read_archive(draft)
            draft.replace(target)
        parent = os.open(target.parent, os.O_RDONLY)
        os.fsync(parent)  # a server may be deleted on the strength of it
        os.close(parent)
    except OSError as error:
        raise ValueError(f"cannot write {path}: {error.strerror}") from None
