# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Reaches machines over SSH: through one connection to the bastion, and never without a host key."""

from __future__ import annotations

import contextlib
import re
import resource
import shlex
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from ..._files import write_privately
from ..._model.host_keys import HOST_KEY, WITHOUT_A_KEY
from ..._report.ssh import Route
from ..._spec.problems import Failure
from ..callbacks import Callbacks
from .host_keys import HostKeys, end_of
from .remote import Disconnected, Remote, as_root
from .tunnel import relay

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
_OPEN_FILES = 10240
_QUIET_SECONDS = 8
# sshd may answer a moment before cloud-init has made the user.
_DENIAL_SECONDS = 15
_DENIED = re.compile("Permission denied|Too many authentication failures|Please login as")


class Unreachable(Failure):
    """Names the hop that failed, with the end of its console log."""


class KeyRefused(Unreachable):
    """One side refuses the other's key. The machine answers, so it is not dead."""


class Connections(contextlib.AbstractContextManager["Connections"]):
    def __init__(self, callbacks: Callbacks, key_file: str | None, *, trust_first_host_key: bool) -> None:
        self._callbacks = callbacks
        self.host_keys = HostKeys(callbacks.console, trusts_the_first=trust_first_host_key)
        self._identity = ["-i", str(Path(key_file).expanduser()).replace("%", "%%")] if key_file else []
        self._cleanup = contextlib.ExitStack()
        self._folder = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="capo-")))
        self._socket = self._folder / "bastion"
        self._bastion_lock = threading.Lock()
        self._bastion_failure: Unreachable | None = None
        self._given_up = self._forwarding_is_checked = False
        # Each connection takes three open files, and the usual soft limit would end at some 300 machines.
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _OPEN_FILES)), hard))

    def __exit__(self, *error: object) -> None:
        if self._socket.exists():
            _ssh("-S", str(self._socket), "-O", "exit", "bastion")
        self._cleanup.close()

    def give_up(self) -> None:
        """Ends every wait for a machine."""
        self._given_up = True

    def _guard(self) -> None:
        if self._given_up:
            raise Failure("The run has stopped.")
        self._callbacks.guard()

    def open(self, route: Route, patience: float) -> Remote:
        """Tries for `patience` seconds, and at least once."""

        def connect(command: list[str]) -> Remote:
            return Remote([*command, route.address], self._guard)

        remote = self._reach(route, patience, connect)
        self._cleanup.callback(remote.close)
        return remote

    def command(self, route: Route) -> list[str]:
        """The start of a command that runs a program on a machine that has answered."""
        return [*self._reach(route, 0, lambda command: command), route.address]

    def is_admitted(self, route: Route, port: int) -> bool:
        """Whether the controller's keys get past another sshd, which listens on that machine's loopback."""
        command = self.command(route)
        through = shlex.join(relay(command, "127.0.0.1", port)).replace("%", "%%")
        status, said = _ssh(f"-oProxyCommand={through}", *command[1:], "true")
        if status and not _DENIED.search(said):
            raise Disconnected(said)
        return not status

    def _check_forwarding(self, bastion: Route) -> None:
        """To ssh, a bastion that forwards nothing looks like a machine that is not up yet."""
        ask = as_root(
            ["sh", "-c", "/usr/sbin/sshd -T | grep -E '^(allowtcpforwarding (no|remote)|disableforwarding yes)'"]
        )
        if not _ssh("-S", str(self._socket), "-oProxyCommand=false", bastion.address, ask)[0]:
            raise Unreachable(
                f"The sshd of the bastion {bastion.name} forwards no connection. Set `AllowTcpForwarding local` and "
                "`DisableForwarding no` in its image or its user_data."
            )

    def open_bastion(self, bastion: Route, patience: float) -> None:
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
                self.open_bastion(route.jump, patience)
            try:
                return connect(self._command(route, self._checking(route)))
            except Disconnected as error:
                said = str(error)
            if "Host key verification failed" in said:
                raise KeyRefused(
                    f"The host key of {route.name} ({route.address}) is not the one on record. If the server was "
                    f"rebuilt, run `openstack server unset --property {HOST_KEY} {route.server_id}` and "
                    f"`ssh-keygen -R {route.server_id}`."
                )
            if _DENIED.search(said):
                deadline = min(deadline, time.monotonic() + _DENIAL_SECONDS)
            if time.monotonic() >= deadline:
                raise self._refusal(route, said) if _DENIED.search(said) else self._unreachable(route, said)
            if time.monotonic() - logged > _QUIET_SECONDS:
                if route.jump and not self._forwarding_is_checked:
                    self._check_forwarding(route.jump)
                    self._forwarding_is_checked = True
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
        file = self._folder / f"{route.server_id}.pub"
        key = self.host_keys.of(route) or self._first_key(route)
        write_privately(file, f"{route.server_id} {key}\n")
        return {"UserKnownHostsFile": f'"{file}"', "StrictHostKeyChecking": "yes", "UpdateHostKeys": "no"}

    def _first_key(self, route: Route) -> str:
        """Only once sshd answers does a console without keys mean that there will be none. This logs in nowhere."""
        file = self._folder / f"{route.server_id}.offered"
        probe = {"UserKnownHostsFile": f'"{file}"', "StrictHostKeyChecking": "no", "PreferredAuthentications": "none"}
        said = _ssh(*self._command(route, probe)[1:], route.address, "true")[1]
        if not (offered := self.host_keys.known_in([file], route.server_id)):
            raise Disconnected(said)
        if key := self.host_keys.of(route):
            return key
        if not self.host_keys.trusts_the_first:
            raise KeyRefused(f"Neither the cloud nor the console log has the host key of {route.name}. {WITHOUT_A_KEY}")
        return self.host_keys.learn(route.server_id, offered)

    def learn_key(self, route: Route) -> None:
        """If it can be had now."""
        with contextlib.suppress(Unreachable):
            if route.server_id not in self.host_keys.learned:
                self._reach(route, 0, lambda command: None)


def _ssh(*arguments: str) -> tuple[int, str]:
    with tempfile.TemporaryFile("w+", errors="replace") as output:  # not a pipe: a shared connection inherits it
        done = subprocess.run(["ssh", *arguments], stdin=subprocess.DEVNULL, stdout=output, stderr=output, check=False)
        output.seek(0)
        return done.returncode, " ".join(output.read().strip().splitlines()[-3:])
