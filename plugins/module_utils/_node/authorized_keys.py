# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The keys that admit the login user. A record says which are ours, so that those of others stay."""

from __future__ import annotations

import os
import pwd
import re
import shutil
import socket
import subprocess
import threading
from pathlib import Path

from .system import mode_of, read, run, write

_RECORD = "/var/lib/capo/authorized_keys"  # a stored format: see docs/stored-format.md
_TRIAL = "/run/capo/trial_keys"


def _user() -> pwd.struct_passwd:
    return pwd.getpwnam(os.environ.get("SUDO_USER", "root"))


def _sshd() -> str:
    return shutil.which("sshd") or "/usr/sbin/sshd"


def _files() -> list[str]:
    """Those that sshd reads for the user. New keys go to the first."""
    user = _user()
    settings = run(_sshd(), "-T", "-C", f"user={user.pw_name},host=localhost,addr=127.0.0.1")
    tokens = {"%h": user.pw_dir, "%u": user.pw_name, "%U": str(user.pw_uid), "%%": "%"}
    patterns = re.findall(r"(?m)^authorizedkeysfile (.*)", settings)[0].split()
    return [str(Path(user.pw_dir, re.sub("%.", lambda found: tokens[found[0]], each))) for each in patterns]


def _blobs(keys: list[str]) -> set[str]:
    return {each.split()[1] for each in keys}


def _save(name: str, lines: list[str]) -> None:
    """It keeps its owner and its mode. A new one is root's, and sshd reads it as the user."""
    path = Path(name).resolve()
    owner = (path.stat().st_uid, path.stat().st_gid) if path.exists() else (0, 0)
    write(str(path), "".join(f"{line}\n" for line in lines), mode_of(name), owner)


def _staying(name: str, keys: list[str]) -> list[str]:
    leaving = set(read(_RECORD).split()) - _blobs(keys)
    return [line for line in read(name).splitlines() if leaving.isdisjoint(line.split())]


def add_keys(keys: list[str]) -> int | None:
    """If some are to leave, it returns the `trial` of all that would stay."""
    files, ours = _files(), set(read(_RECORD).split())
    lines = read(files[0]).splitlines()
    present = {word for line in lines if not line.lstrip().startswith("#") for word in line.split()}
    write(_RECORD, "\n".join(sorted(ours | _blobs(keys))))
    if new := [each for each in keys if each.split()[1] not in present]:
        _save(files[0], lines + new)
    return trial([line for each in files for line in _staying(each, keys)]) if ours - _blobs(keys) else None


def remove_other_keys(keys: list[str]) -> None:
    for name in _files():
        if (staying := _staying(name, keys)) != read(name).splitlines():
            _save(name, staying)
    write(_RECORD, "\n".join(sorted(_blobs(keys))))


def trial(lines: list[str]) -> int:
    """Returns a port on loopback where an sshd serves one connection, as if the user had only these keys."""
    write(_TRIAL, "".join(f"{line}\n" for line in lines))
    command = [_sshd(), "-i", "-q", f"-oAuthorizedKeysFile={_TRIAL}", f"-oAllowUsers={_user().pw_name}"]
    listener = socket.create_server(("127.0.0.1", 0))

    def serve() -> None:
        with listener, listener.accept()[0] as connection:
            subprocess.run(
                command, stdin=connection.fileno(), stdout=connection.fileno(), stderr=subprocess.DEVNULL, check=False
            )

    threading.Thread(target=serve, daemon=True).start()
    return listener.getsockname()[1]
