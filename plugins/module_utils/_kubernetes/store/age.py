# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Encrypts and decrypts a stream with the program age."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

from .pipes import ProgramFailed, StoreError, piped

_LARGEST_IDENTITY = 2**14  # it must fit a pipe's buffer
_OPTION = "backup_identity_file"


@contextmanager
def encrypting(recipients: Sequence[str]) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
    """Yields where the clear text goes in, and where the ciphertext comes out."""
    command = ["age", "--encrypt", *(f"--recipient={each}" for each in recipients)]
    with piped(command, "Encrypting it for backups.recipients", stdin=subprocess.PIPE) as age:
        yield cast("IO[bytes]", age.stdin), cast("IO[bytes]", age.stdout)


def read_identity(path: str | None) -> bytes:
    """No message quotes the path, since it may be the key itself."""
    if not path:
        raise StoreError(f"The backup is encrypted, so {_OPTION} is required")
    try:
        with Path(path).expanduser().open("rb") as file:
            content = file.read(_LARGEST_IDENTITY + 1)
        if len(content) > _LARGEST_IDENTITY:
            raise StoreError(f"{_OPTION} is larger than {_LARGEST_IDENTITY // 1024} KiB, which no key is")
        return "".join(f"{line.strip()}\n" for line in content.decode("utf-8-sig").splitlines()).lstrip().encode()
    except OSError:
        raise StoreError(f"{_OPTION} names no file that can be read") from None
    except UnicodeError:
        raise StoreError(f"{_OPTION} is not text in UTF-8") from None


@contextmanager
def decrypting(ciphertext: IO[bytes], identity: bytes, name: str) -> Iterator[IO[bytes]]:
    reading, writing = os.pipe()
    os.write(writing, identity)
    os.close(writing)
    try:
        command = ["age", "--decrypt", f"--identity=/dev/fd/{reading}"]
        with piped(command, f"Decrypting {name}", stdin=ciphertext, pass_fds=[reading]) as age:
            yield cast("IO[bytes]", age.stdout)
    except ProgramFailed as failure:
        if f"/dev/fd/{reading}" in failure.said:  # that may quote the key
            raise StoreError(f"{_OPTION} holds no key that age can use without a passphrase") from None
        if "no identity matched" in failure.said:
            raise StoreError(f"{_OPTION} holds the wrong key: {name} was encrypted for another") from None
        raise StoreError(f"{name} is cut off or damaged. {failure.said}") from None
    finally:
        os.close(reading)
