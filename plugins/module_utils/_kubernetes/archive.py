# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The backup archive, as a stream and as a file on the controller. Its format is in docs/stored-format.md."""

from __future__ import annotations

import base64
import gzip
import hashlib
import io
import itertools
import json
import os
import tarfile
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import asdict, dataclass, fields
from datetime import datetime
from pathlib import Path, PurePosixPath
from typing import IO, Any

from .._files import can_be_written
from .._model.snapshot import Record
from .._spec.limits import MIB, load_json

FORMAT = 1
_CONTENTS, _SNAPSHOT, _FILES = "backup.json", "etcd.db", "files"
_PIECE = 4 * 2**20
_LARGEST_CONTENTS, _LARGEST_FILES, _LARGEST_SNAPSHOT = 4 * MIB, 50 * MIB, 16 * 1024 * MIB
_MOST_MEMBERS = 10_000
_SLACK = 2**16  # for a member's headers, and for the padding at the end
_ETCD_MAGIC = slice(16, 20), bytes.fromhex("edda0ced")  # of its database, in little-endian order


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
class Contents:
    """All that goes into an archive."""

    backup: Backup
    files: Record  # as a node takes them
    snapshot: Iterable[bytes]
    size: int
    checksum: str
    settings: Sequence[Record] = ()  # kubeadm's documents, as the cluster held them


Opener = Callable[[], AbstractContextManager[IO[bytes]]]


@dataclass(frozen=True)
class Archive:
    """One that has been read to its end and is whole."""

    path: str  # or its place in a store
    open: Opener
    backup: Backup
    files: Record
    settings: Sequence[Record]

    def snapshot(self) -> Iterator[bytes]:
        with _opened(self.path, self.open) as members:
            for member, content in members:
                while member.name == _SNAPSHOT and (piece := content.read(_PIECE)):
                    yield piece


class _Pieces(io.RawIOBase):
    """A snapshot as it arrives, for tarfile to read."""

    def __init__(self, pieces: Iterable[bytes]) -> None:
        self._pieces, self._rest, self.checksum = iter(pieces), memoryview(b""), hashlib.sha256()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(self._pieces, b""))
        piece, self._rest = self._rest[: len(buffer)], self._rest[len(buffer) :]
        buffer[: len(piece)] = piece
        self.checksum.update(piece)
        return len(piece)


class _Metered(io.RawIOBase):
    """tarfile would read a header of any size into memory."""

    def __init__(self, stream: gzip.GzipFile) -> None:
        self._stream, self.allowance = stream, _SLACK

    def read(self, size: int = -1) -> bytes:
        self.allowance -= len(data := self._stream.read(size))
        if self.allowance < 0:
            raise tarfile.ReadError
        return data


Members = Iterator[tuple[tarfile.TarInfo, IO[bytes]]]


@contextmanager
def _opened(path: str, opener: Opener) -> Iterator[Members]:
    """Nothing is ever unpacked onto the controller."""
    try:
        with (
            opener() as file,
            gzip.open(file) as stream,
            tarfile.open(fileobj=(metered := _Metered(stream)), mode="r|") as archive,
        ):
            yield _members(path, archive, metered)
    except (gzip.BadGzipFile, tarfile.TarError, zlib.error, EOFError, RecursionError):
        raise ValueError(f"{path} is damaged, still encrypted, or no backup") from None
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from None


def _members(path: str, archive: tarfile.TarFile, stream: _Metered) -> Members:
    room = {_CONTENTS: _LARGEST_CONTENTS, _SNAPSHOT: _LARGEST_SNAPSHOT, _FILES: _LARGEST_FILES}
    limits = dict(room)
    for count, member in enumerate(archive, 1):
        part = member.name if member.name in room else _FILES
        room[part] -= member.size
        if room[part] < 0:
            raise ValueError(f"{path} holds more than {limits[part] // MIB} MiB in {part}, which no backup does")
        if count > _MOST_MEMBERS:
            raise ValueError(f"{path} holds more than {_MOST_MEMBERS} files, which no backup does")
        stream.allowance = member.size + _SLACK
        if member.isfile():
            yield member, archive.extractfile(member) or io.BytesIO()
    while stream.read(_SLACK // 4):  # only gzip's own checksum, at its end, covers backup.json and the modes
        pass


def _contents(path: str, members: Members) -> tuple[Backup, Record, list[Record]]:
    """With the checksums and the settings."""
    member, content = next(members, (tarfile.TarInfo(), io.BytesIO()))
    try:
        held = load_json(content.read().decode() if member.name == _CONTENTS else "")
        number = held["format"]
        if number == FORMAT:
            backup = Backup(**{each.name: held[each.name] for each in fields(Backup)})
            datetime.fromisoformat(backup.created)
            return backup, dict(held["sha256"]), list(held.get("settings", ()))
    except (ValueError, LookupError, TypeError):
        raise ValueError(f"{path} is damaged, or no backup: it does not start with a valid {_CONTENTS}") from None
    raise ValueError(f"{path} has the format {number}, and this release of the collection reads only {FORMAT}")


def read_archive(path: Path) -> Archive:
    return read_stream(str(path), lambda: path.open("rb"))


def read_stream(path: str, opener: Opener) -> Archive:
    """Raises ValueError with the cause."""
    files, found = {}, {}
    with _opened(path, opener) as members:
        backup, expected, settings = _contents(path, members)
        for member, content in members:
            place = PurePosixPath(member.name)
            if member.name == _SNAPSHOT:
                found[member.name] = _checksum_of_the_snapshot(path, content)
            elif place.parts[:1] == (_FILES,) and ".." not in place.parts:
                data = content.read()
                files[member.name.removeprefix(_FILES)] = [base64.b64encode(data).decode(), member.mode & 0o777]
                found[member.name] = hashlib.sha256(data).hexdigest()
            else:
                raise ValueError(f"{path} is damaged: {member.name!r} has no place in a backup")
    if faulty := sorted(name for name in {*found, *expected, _SNAPSHOT} if found.get(name, 0) != expected.get(name)):
        raise ValueError(f"{path} is damaged: {faulty[0]} is missing or does not match its checksum")
    return Archive(path, opener, backup, files, settings)


def _checksum_of_the_snapshot(path: str, content: IO[bytes]) -> str:
    start, (place, magic) = content.read(_PIECE), _ETCD_MAGIC
    if start[place] != magic:
        raise ValueError(f"{path} is damaged: its {_SNAPSHOT} is no database of etcd")
    checksum = hashlib.sha256(start)
    while piece := content.read(_PIECE):
        checksum.update(piece)
    return checksum.hexdigest()


def _backup_in(path: Path) -> Backup:
    with _opened(str(path), lambda: path.open("rb")) as members:
        return _contents(str(path), members)[0]


def why_not_replaceable(path: Path, cluster: str, identity: str) -> str | None:
    if not can_be_written(path):
        return f"{path} cannot be written as a file"
    if not path.exists() or not path.stat().st_size:
        return None
    try:
        held = _backup_in(path)
    except ValueError as error:
        return f"{error}. It would be lost, so move it or choose another file"
    if (held.cluster, held.identity) != (cluster, identity):
        return f"{path} is a backup of another cluster ({held.cluster}, from {held.created}), which would be lost"
    return None


def pack(contents: Contents, file: IO[bytes]) -> None:
    """Raises ValueError if the snapshot does not arrive whole."""
    members = {f"{_FILES}{name}": (base64.b64decode(text), mode) for name, (text, mode) in contents.files.items()}
    checksums = {name: hashlib.sha256(data).hexdigest() for name, (data, _mode) in members.items()}
    listing = {"format": FORMAT, **asdict(contents.backup), "sha256": checksums | {_SNAPSHOT: contents.checksum}}
    listing["settings"] = list(contents.settings)
    members = {_CONTENTS: (json.dumps(listing, indent=1, default=str).encode(), 0o600), **members}
    snapshot, created = _Pieces(contents.snapshot), int(datetime.fromisoformat(contents.backup.created).timestamp())
    with gzip.open(file, "wb", compresslevel=3) as stream, tarfile.open(fileobj=stream, mode="w|") as archive:

        def add(name: str, content: IO[bytes], size: int, mode: int) -> None:
            member = tarfile.TarInfo(name)
            member.size, member.mode, member.mtime = size, mode, created
            archive.addfile(member, content)

        for name, (data, mode) in members.items():
            add(name, io.BytesIO(data), len(data), mode)
        add(_SNAPSHOT, io.BufferedReader(snapshot), contents.size, 0o600)
        if snapshot.checksum.hexdigest() != contents.checksum:
            raise ValueError(f"{_SNAPSHOT} was damaged on its way, and does not match its checksum")


def write_archive(path: Path, contents: Contents) -> Path | None:
    """Returns the new name of the backup that stood there. Raises ValueError with the cause."""
    target = path.resolve()
    try:
        target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=f".{target.name}-", dir=target.parent) as folder:
            draft = Path(folder, target.name)
            draft.touch(0o600)
            with draft.open("wb") as file:
                pack(contents, file)
                file.flush()
                os.fsync(file.fileno())
            read_archive(draft)
            earlier = _keep(target)
            draft.replace(target)
        parent = os.open(target.parent, os.O_RDONLY)
        os.fsync(parent)  # a server may be deleted on the strength of it
        os.close(parent)
    except OSError as error:
        raise ValueError(f"cannot write {path}: {error.strerror or error}") from None
    return earlier


def _keep(path: Path) -> Path | None:
    """It may be the only one from before a fault that nobody has noticed yet."""
    if not path.exists() or not path.stat().st_size:
        return None
    created = datetime.fromisoformat(_backup_in(path).created)
    stem, dot, ending = path.name.partition(".")
    names = (f"{stem}-{created:%Y%m%dT%H%M%SZ}{f'-{n}' if n else ''}{dot}{ending}" for n in itertools.count())
    return path.rename(next(each for each in map(path.with_name, names) if not each.exists()))
