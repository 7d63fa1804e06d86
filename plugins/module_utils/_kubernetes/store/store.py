# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""A cluster's backups in its store. Each streams through age, so no clear copy is on any disk of the controller."""

from __future__ import annotations

import hashlib
import io
import shutil
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import partial
from typing import IO, Any, cast

from ..._model.backups import (
    CHECKSUM_ENDING,
    ENCRYPTED_ENDING,
    LATEST,
    StoredBackup,
    backups_among,
    choose_latest,
    name_of_a_backup,
    to_thin,
)
from ..._model.cloud_access import SwiftLogin
from ..._spec.backups import BackupsSpec, KeepSpec
from ..._spec.problems import Failure
from ..archive import Archive, Contents, pack, read_stream
from .age import decrypting, encrypting, read_identity
from .pipes import StoreError
from .rclone import Objects

_PIECE = 2**20


class _Hashing(io.RawIOBase):
    def __init__(self, file: IO[bytes]) -> None:
        self._file, self.checksum = file, hashlib.sha256()

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self.checksum.update(data)
        return self._file.write(data)


class Store:
    """Its methods raise ValueError with the cause."""

    def __init__(self, cluster: str, spec: BackupsSpec, swift: Callable[[], SwiftLogin]) -> None:
        self._cluster, self._spec, self._objects = cluster, spec, Objects(spec, swift)

    def place_of(self, name: str) -> str:
        return f"{self._spec.destination}/{name}"

    def backups(self) -> list[StoredBackup]:
        return backups_among(self._objects.names(), self._cluster)

    def read(self, wanted: str, identity: str | None, key_file: str | None) -> Archive:
        """`identity` is the cluster's, if it has Kubernetes."""
        names, name = self._objects.names(), wanted
        backups = backups_among(names, self._cluster)
        if wanted == LATEST:
            try:
                name = choose_latest(backups, identity, datetime.now(UTC)).name
            except ValueError as error:
                raise StoreError(f"{self._spec.destination} {error}") from None
        elif wanted not in names:
            newest = ", ".join(each.name for each in backups[::-1][:3]) or "none"
            raise StoreError(f"{self._spec.destination} holds no {wanted}. Its newest of this cluster are: {newest}")
        if not name.endswith(ENCRYPTED_ENDING):
            return read_stream(self.place_of(name), partial(self._objects.reading, name))
        return read_stream(self.place_of(name), partial(self._decrypted, name, read_identity(key_file)))

    @contextmanager
    def _decrypted(self, name: str, key: bytes) -> Iterator[IO[bytes]]:
        with self._objects.reading(name) as ciphertext, decrypting(ciphertext, key, self.place_of(name)) as clear:
            yield clear

    def write(self, contents: Contents) -> StoredBackup:
        """It counts as good only once it has been read back."""
        backup, objects = contents.backup, self._objects
        created = datetime.fromisoformat(backup.created)
        name = name_of_a_backup(self._cluster, backup.identity, created, encrypted=bool(self._spec.recipients))
        if name in objects.names():
            raise StoreError(f"Another run has written {self.place_of(name)} in this very second")
        try:
            with objects.writing(name) as file, io.BufferedWriter(hashing := _Hashing(file)) as hashed:
                self._pack(contents, hashed)
            with objects.reading(name) as file:
                stored = hashlib.file_digest(cast("io.BufferedReader", file), "sha256").hexdigest()
            if stored != hashing.checksum.hexdigest():
                raise StoreError(f"{self.place_of(name)} reads back otherwise than it was written")
        except (ValueError, Failure, OSError):
            with suppress(StoreError):
                objects.delete([name])
            raise
        with objects.writing(name + CHECKSUM_ENDING) as file:
            file.write(f"{stored}  {name}\n".encode())
        return StoredBackup(created, name, backup.identity)

    def _pack(self, contents: Contents, file: IO[bytes]) -> None:
        if not self._spec.recipients:
            pack(contents, file)
            return

        def pass_on() -> None:
            with ciphertext:  # age would wait for ever on a pipe that nobody reads
                shutil.copyfileobj(ciphertext, file, _PIECE)

        with ThreadPoolExecutor(1) as beside, encrypting(self._spec.recipients) as (clear, ciphertext):
            passing = beside.submit(pass_on)
            try:
                with clear:
                    pack(contents, clear)
            finally:
                passing.result()

    def thin(self, newest: StoredBackup) -> list[str]:
        """Returns the names of those that went."""
        keep = self._spec.keep or KeepSpec()
        names = [each.name for each in to_thin(self.backups(), newest, last=keep.last, daily=keep.daily)]
        if names:  # the checksums first, so that what a stopped run leaves does not pass for good
            self._objects.delete(name + CHECKSUM_ENDING for name in names)
            self._objects.delete(names)
        return names
