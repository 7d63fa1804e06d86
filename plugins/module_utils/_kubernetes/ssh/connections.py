# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Reaches machines over SSH: through one connection to the bastion, and with host keys from their consoles."""

from __future__ import annotations

import contextlib
import re
import shlex
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from ..._report.ssh import Route
from ..._spec.problems import Failure
from ..callbacks import Callbacks
from .host_keys import end_of, keys_are_to_come, keys_in
from .remote import Disconnected, Remote

T = TypeVar("T")

_OPTIONS = {
    "BatchMode": "yes",
    "ConnectTimeout": "15",
    "ServerAliveInterval": "10",
    "ServerAliveCountMax": "9",
    "ControlMaster": "no",
    "ControlPath": "none",
    "ForwardAgent": "no",
    "LogLevel": "ERROR",
    "RequestTTY": "no",
}
# After that long without use, the connection to the bastion ends by itself, also if this process was killed.
_IDLE_SECONDS = "20"
_LONGEST_PAUSE = 5
_QUIET_SECONDS = 8
# sshd may answer a moment before cloud-init has made the user.
_DENIAL_SECONDS = 15
_DENIED = re.compile("Permission denied|Too many authentication failures|Please login as")


class Unreachable(Failure):
    """Names the hop that failed, with the end of its console log."""


class KeyRefused(Unreachable):
    """The machine answers, so it is not dead."""


class Connections(contextlib.AbstractContextManager["Connections"]):
    def __init__(self, callbacks: Callbacks, key_file: str | None) -> None:
        self._callbacks = callbacks
        self._identity = ["-i", str(Path(key_file).expanduser()).replace("%", "%%")] if key_file else []
        self._cleanup = contextlib.ExitStack()
        self._folder = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="capo-")))
        self._socket = self._folder / "bastion"
        self._bastion_lock, self._keys_lock = threading.Lock(), threading.Lock()
        self._bastion_failure: Unreachable | None = None
        self._unpinned: list[str] = []
        self._given_up = False

    def __exit__(self, *error: object) -> None:
        if self._socket.exists():
            _ssh("-S", str(self._socket), "-O", "exit", "bastion")
        self._cleanup.close()
        if self._unpinned:
            self._callbacks.warn(
                f"The console log shows no host key of {', '.join(sorted(set(self._unpinned)))}, so the first key "
                "that SSH was offered is trusted from now on."
            )

    def give_up(self) -> None:
        """Ends every wait for a machine."""
        self._given_up = True

    def _guard(self) -> None:
        if self._given_up:
            raise Failure("The run has stopped.")
        self._callbacks.guard()

    def open(self, route: Route, patience: float, *extra: str) -> Remote:
        """Tries for `patience` seconds, and at least once."""

        def connect(command: list[str]) -> Remote:
            return Remote([*command, *extra, route.address], self._guard)

        remote = self._reach(route, patience, connect)
        self._cleanup.callback(remote.close)
        return remote

    def _open_bastion(self, bastion: Route, patience: float) -> None:
        def connect(command: list[str]) -> None:
            shared = ["-oControlMaster=yes", f"-oControlPersist={_IDLE_SECONDS}", "-S", str(self._socket)]
            status, said = _ssh(*shared, *command[1:], "-f", "-N", bastion.address)
            if status:
                raise Disconnected(said)

        with self._bastion_lock:
            if self._bastion_failure:
                raise self._bastion_failure
            if not self._socket.exists():
                try:
                    self._reach(bastion, patience, connect)
                except Unreachable as failure:
                    self._bastion_failure = failure if patience else None  # or each node would wait anew
                    raise

    def _reach(self, route: Route, patience: float, connect: Callable[[list[str]], T]) -> T:
        deadline, pause, logged = time.monotonic() + patience, 0.5, time.monotonic()
        while True:
            self._guard()
            if route.jump:
                self._open_bastion(route.jump, patience)
            try:
                return connect(self._command(route, self._checking(route)))
            except Disconnected as error:
                said = str(error)
            if "Host key verification failed" in said:
                advice = f"If the server was rebuilt, run `ssh-keygen -R {route.server_id}`."
                raise self._unreachable(route, f"its host key is not the one on record. {advice}")
            if _DENIED.search(said):
                deadline = min(deadline, time.monotonic() + _DENIAL_SECONDS)
            if time.monotonic() >= deadline:
                raise self._refusal(route, said) if _DENIED.search(said) else self._unreachable(route, said)
            if time.monotonic() - logged > _QUIET_SECONDS:
                self._callbacks.log(f"still waiting for SSH on {route.name} ({route.address}): {said}")
                logged = time.monotonic()
            time.sleep(pause)
            pause = min(pause * 1.2, _LONGEST_PAUSE)

    def _refusal(self, route: Route, said: str) -> KeyRefused:
        return KeyRefused(
            f"The key was refused by {route.name} ({route.address}): {said} Check capo_cluster_ssh_user, and the key "
            "of --private-key or the agent."
        )

    def _unreachable(self, route: Route, why: str) -> Unreachable:
        start = f"the bastion {route.jump.name}" if route.jump else "this controller"
        console = end_of(self._callbacks.console(route.server_id))
        return Unreachable(f"SSH from {start} to {route.name} ({route.address}) failed: {why}\n{console}")

    def _command(self, route: Route, key_options: dict[str, str]) -> list[str]:
        options = {"HostKeyAlias": route.server_id, **key_options, **_OPTIONS}
        if route.jump:  # `false` keeps ssh from going round a connection that has ended
            shared = shlex.quote(str(self._socket).replace("%", "%%"))
            options["ProxyCommand"] = f"ssh -S {shared} -o ProxyCommand=false -W '[%h]:%p' {route.jump.address}"
        login = ["-l", route.user] if route.user else []
        return ["ssh", *(f"-o{name}={value}" for name, value in options.items()), *self._identity, *login]

    def _checking(self, route: Route) -> dict[str, str]:
        """How to check the host's key. Raises while it is too early to tell."""
        server = route.server_id
        files = {"UserKnownHostsFile": " ".join(f'"{each}"' for each in self._known_hosts)}
        if any(_is_known(server, each) for each in self._known_hosts) or self._pin(server):
            return files | {"StrictHostKeyChecking": "yes"}
        # Only once sshd answers does a console without keys mean that there will be none.
        probe = {"UserKnownHostsFile": "/dev/null", "StrictHostKeyChecking": "no", "PreferredAuthentications": "none"}
        said = _ssh(*self._command(route, probe)[1:], route.address, "true")[1]
        if said and not _DENIED.search(said):
            raise Disconnected(said)
        if self._pin(server):
            return files | {"StrictHostKeyChecking": "yes"}
        self._unpinned.append(route.name)
        return files | {"StrictHostKeyChecking": "accept-new"}

    def _pin(self, server: str) -> bool:
        console = self._callbacks.console(server)
        if keys_are_to_come(console):
            raise Disconnected("cloud-init has not finished.")
        lines = "".join(f"{server} {key}\n" for key in keys_in(console))
        for path in self._known_hosts if lines else ():
            with self._keys_lock, contextlib.suppress(OSError):  # a home folder may be read-only
                path.parent.mkdir(mode=0o700, exist_ok=True)
                with path.open("a", encoding="utf-8") as file:
                    file.write(f"\n{lines}" if file.tell() and not path.read_bytes().endswith(b"\n") else lines)
        return bool(lines)

    @cached_property
    def _known_hosts(self) -> list[Path]:
        """The user's file, where later plays find the keys too, and one for this call, should that keep nothing."""
        settings = subprocess.run(["ssh", "-G", "host"], capture_output=True, text=True, check=False).stdout
        users = re.findall(r"(?m)^userknownhostsfile ([~/]\S+)", settings)
        return [*(Path(each).expanduser() for each in users), self._folder / "known_hosts"]


def _is_known(server: str, file: Path) -> bool:
    return not subprocess.run(["ssh-keygen", "-F", server, "-f", file], capture_output=True, check=False).returncode


def _ssh(*arguments: str) -> tuple[int, str]:
    with tempfile.TemporaryFile("w+", errors="replace") as output:  # not a pipe: a shared connection inherits it
        done = subprocess.run(["ssh", *arguments], stdin=subprocess.DEVNULL, stdout=output, stderr=output, check=False)
        output.seek(0)
        return done.returncode, " ".join(output.read().strip().splitlines()[-3:])
