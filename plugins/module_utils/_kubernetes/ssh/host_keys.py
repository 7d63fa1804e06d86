# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""A machine's host key: from the cloud, from its console as cloud-init prints it, or from the user's known_hosts."""

from __future__ import annotations

import contextlib
import re
import subprocess
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path

from ..._model.host_keys import KEY
from ..._report.ssh import Route
from .remote import Disconnected

_BLOCK = re.compile(r"-----BEGIN SSH HOST KEY KEYS-----(.*?)-----END SSH HOST KEY KEYS-----", re.DOTALL)
_KEY = re.compile(rf"{KEY.pattern}(?=\s)")
_CLOUD_INIT = re.compile(r"Cloud-init v\. \S+ (running|finished)")
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_AT_ONCE = 10
_LAST_LINES = 12


class HostKeys:
    def __init__(self, console: Callable[[str], str], *, trusts_the_first: bool) -> None:
        self._console, self.trusts_the_first = console, trusts_the_first
        self._lock = threading.Lock()
        self.learned: dict[str, str] = {}  # by server id, those that the cloud lacks

    def of(self, route: Route) -> str | None:
        """Raises while it is too early to tell."""
        server = route.server_id
        if key := route.host_key or self.learned.get(server):
            return key
        console = self._console(server)
        if keys := keys_in(console) or self.known_in(self._users_files, server):
            return self.learn(server, keys)
        if keys_are_to_come(console):
            raise Disconnected("cloud-init has not finished.")
        return None

    def look_for(self, routes: Iterable[Route]) -> None:
        """Connects to none of them."""

        def look(route: Route) -> None:
            with contextlib.suppress(Disconnected):
                self.of(route)

        with ThreadPoolExecutor(_AT_ONCE) as pool:
            list(pool.map(look, routes))

    def learn(self, server: str, keys: list[str]) -> str:
        """The user's file gets them too: the console may have lost them before a run stores them in the cloud."""
        files = self._users_files[:1] if not self.known_in(self._users_files, server) else []
        for path in files:
            with self._lock, contextlib.suppress(OSError):  # a home folder may be read-only
                path.parent.mkdir(mode=0o700, exist_ok=True)
                with path.open("a", encoding="utf-8") as file:
                    start = "\n" if file.tell() and not path.read_bytes().endswith(b"\n") else ""
                    file.write(start + "".join(f"{server} {key}\n" for key in keys))
        self.learned[server] = min(keys, key=len)
        return self.learned[server]

    @staticmethod
    def known_in(files: Iterable[Path], server: str) -> list[str]:
        commands = (["ssh-keygen", "-F", server, "-f", str(each)] for each in files if each.exists())
        found = (subprocess.run(each, capture_output=True, text=True, check=False).stdout for each in commands)
        return _KEY.findall(re.sub("(?m)^@.*", "", "".join(found)))  # revoked keys and authorities start so

    @cached_property
    def _users_files(self) -> list[Path]:
        settings = subprocess.run(["ssh", "-G", "host"], capture_output=True, text=True, check=False).stdout
        return [Path(each).expanduser() for each in re.findall(r"(?m)^userknownhostsfile ([~/]\S+)", settings)]


def keys_in(console: str) -> list[str]:
    """Those of the last boot that printed any. A line may start with a time stamp."""
    return _KEY.findall("".join(_BLOCK.findall(console)[-1:]))


def keys_are_to_come(console: str) -> bool:
    """cloud-init prints them near its end, when sshd has long been answering."""
    return not keys_in(console) and _CLOUD_INIT.findall(console)[-1:] == ["running"]


def end_of(console: str) -> str:
    lines = [line.rstrip() for line in _COLOUR.sub("", console).splitlines() if line.strip()]
    return "\n".join(["Its console log ends:", *lines[-_LAST_LINES:]]) if lines else "Its console log is empty."
