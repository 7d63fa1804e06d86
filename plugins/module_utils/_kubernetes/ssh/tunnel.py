# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""A port on the controller that leads to one on a node. It needs no forwarding, which a hardened sshd refuses."""

from __future__ import annotations

import shlex
import socketserver
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_START = b"capo-tunnel\n"  # a login script may print too
_RELAY = f"""
import os, socket, sys, threading
far = socket.create_connection((sys.argv[1], int(sys.argv[2])))
def upwards():
    while data := os.read(0, 65536):
        far.sendall(data)
    os._exit(0)
threading.Thread(target=upwards, daemon=True).start()
data = {_START!r}
while data:
    sys.stdout.buffer.write(data)
    sys.stdout.flush()
    data = far.recv(65536)
"""


def relay(ssh: list[str], address: str, port: int) -> list[str]:
    """A command whose input and output are a connection from the node, after a first line."""
    return [*ssh, shlex.join(["python3", "-I", "-c", f"exec({_RELAY!r})", address, str(port)])]


@contextmanager
def tunnel(ssh: list[str], address: str, port: int) -> Iterator[int]:
    """Yields the port on loopback. Each connection to it gets an `ssh` of its own."""
    command = relay(ssh, address, port)

    class Relay(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            with subprocess.Popen(command, stdin=self.request, stdout=subprocess.PIPE, bufsize=0) as process:
                if process.stdout and any(line.endswith(_START) for line in process.stdout):
                    with suppress(OSError):
                        while data := process.stdout.read(65536):
                            self.request.sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()
