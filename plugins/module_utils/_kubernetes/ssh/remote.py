# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The node program, at the other end of one SSH connection, which several threads may use at once."""

from __future__ import annotations

import contextlib
import inspect
import itertools
import json
import queue
import shlex
import subprocess
import tempfile
import threading
from collections.abc import Callable
from functools import cache
from typing import Any

from ..._model.snapshot import Record
from ..._node import (
    api,
    authority,
    authorized_keys,
    benchmark,
    boot,
    certificates,
    containers,
    control_plane,
    diagnosis,
    disks,
    downloads,
    facts,
    fallback,
    hardening,
    host,
    kubeadm,
    kubelet,
    metadata_block,
    packages,
    policies,
    prepare,
    probe,
    programs,
    proxy,
    restoring,
    runtime,
    runtime_settings,
    server,
    service,
    serving,
    shared_files,
    snapshots,
    spare_etcd,
    system,
    toml_lines,
    trial,
    trust,
    upgrade,
    user_files,
)
from ..._spec.problems import Failure

# Each after those that it imports.
_MODULES = (
    *(system, toml_lines, proxy, trust, user_files, hardening, authorized_keys, downloads, packages, kubelet),
    *(fallback, facts, programs, containers, runtime, runtime_settings, metadata_block, host, diagnosis),
    *(
        control_plane,
        api,
        authority,
        serving,
        policies,
        shared_files,
        kubeadm,
        boot,
        disks,
        prepare,
        service,
        certificates,
    ),
    *(trial, upgrade, spare_etcd, snapshots, restoring, probe, benchmark, server),
)
# The program comes on standard input, as all secrets do later, and leaves nothing on the disk.
_LOADER = """
import json, sys, types
for name, source in json.loads(sys.stdin.readline()):
    module = sys.modules[name] = types.ModuleType(name)
    module.__package__, module.__path__ = "capo", []
    exec(compile(source, name, "exec"), vars(module))
module.serve()
"""
_SSH_FAILED = 255


class Disconnected(Failure):
    """SSH itself failed. The text is its own."""


class RemoteFailure(Failure):
    """A call failed on the node."""


def as_root(command: list[str]) -> str:
    """For the login shell at the other end, whichever that is."""
    return shlex.join(["sh", "-c", f'exec $(test "$(id -u)" = 0 || echo sudo -n) {shlex.join(command)}'])


@cache
def _program() -> list[tuple[str, str]]:
    return [("capo", ""), *((f"capo.{each.__name__.rpartition('.')[2]}", inspect.getsource(each)) for each in _MODULES)]


class Remote:
    def __init__(self, ssh: list[str], guard: Callable[[], None]) -> None:
        """`guard` raises once the run may do nothing more."""
        self._guard, self._turn, self._numbers = guard, threading.Lock(), itertools.count(1)
        self._errors = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115 (closed with the connection)
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self._errors}
        self._process = subprocess.Popen([*ssh, as_root(["python3", "-I", "-c", _LOADER])], errors="replace", **pipes)
        self._replies: dict[int, queue.SimpleQueue[Record | None]] = {}  # by the number of each call under way
        self._has_ended = False
        threading.Thread(target=self._listen, daemon=True).start()
        try:
            self._exchange(0, _program())
        except BaseException:
            self.close()
            raise

    def call(self, function: Callable[..., Any], **arguments: Any) -> Any:
        """Waits for any call that changes the node, also one of a run that was killed."""
        return self._send(function, arguments, alone=True)

    def ask(self, function: Callable[..., Any], **arguments: Any) -> Any:
        """For a function that changes nothing on the node."""
        return self._send(function, arguments, alone=False)

    def _send(self, function: Callable[..., Any], arguments: dict[str, Any], *, alone: bool) -> Any:
        number, module = next(self._numbers), function.__module__.rpartition(".")[2]
        return self._exchange(number, [number, module, function.__name__, arguments, alone])

    def close(self) -> None:
        self._process.terminate()
        self._process.wait()
        self._errors.close()
        with contextlib.suppress(OSError):
            self._process.stdin.close()  # type: ignore[union-attr]

    def _listen(self) -> None:
        with self._process.stdout as lines:  # type: ignore[union-attr]
            for line in lines:
                if line.startswith(server.REPLY) and line.endswith("\n"):
                    reply = json.loads(line.removeprefix(server.REPLY))
                    if waiting := self._replies.get(reply["number"]):
                        waiting.put(reply)
        self._has_ended = True
        for waiting in self._replies.copy().values():
            waiting.put(None)

    def _exchange(self, number: int, message: Any) -> Any:
        self._guard()
        waiting = self._replies[number] = queue.SimpleQueue()
        if self._has_ended:
            waiting.put(None)
        with self._turn, contextlib.suppress(OSError):  # the end of its output tells why
            self._process.stdin.write(json.dumps(message) + "\n")  # type: ignore[union-attr]
            self._process.stdin.flush()  # type: ignore[union-attr]
        while True:
            with contextlib.suppress(queue.Empty):
                reply = waiting.get(timeout=1)
                break
            self._guard()
        del self._replies[number]
        if reply is None:
            raise self._why_it_ended()
        if "failure" in reply:
            raise RemoteFailure(reply["failure"])
        return reply["result"]

    def _why_it_ended(self) -> Failure:
        status = self._process.wait()
        with self._turn:
            self._errors.seek(0)
            said = " ".join(self._errors.read().strip().splitlines()[-3:])
        if status == _SSH_FAILED or not said:
            return Disconnected(said or "The connection was closed.")
        return RemoteFailure(f"{said} A node needs python3, and sudo without a password.")
