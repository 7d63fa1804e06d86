"""Runs the programs that do the work."""

import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path

from .places import BUILT, RUN


def tool(path: str) -> list[str]:
    """The command for one of Debian 12's programs, with its own libraries, so that it runs on any distribution."""
    tools = BUILT / "tools"
    libraries = f"{tools}/lib/x86_64-linux-gnu:{tools}/usr/lib/x86_64-linux-gnu"
    return [f"{tools}/lib/x86_64-linux-gnu/ld-linux-x86-64.so.2", "--library-path", libraries, f"{tools}{path}"]


def run(*command: object, text: str | None = None) -> None:
    done = subprocess.run(list(map(str, command)), input=text, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{shlex.join(done.args)}: {done.stderr.strip()}")


def inside(namespace: str) -> list[str]:
    # `ip netns exec` would copy the mounts, and so hold on to the guests' disks.
    return ["nsenter", f"--net=/run/netns/{namespace}"]


@dataclass(frozen=True)
class Daemon:
    command: list[str]  # "{config}" stands for the file
    config: str = ""
    hands_over: bool = False  # as haproxy does: the old process finishes its connections


class Daemons:
    """Keeps a set of daemons running, each with its newest configuration."""

    def __init__(self) -> None:
        self.running: dict[str, tuple[Daemon, list[subprocess.Popen[bytes]]]] = {}

    def keep(self, wanted: dict[str, Daemon]) -> None:
        for name in self.running.keys() - wanted.keys():
            self._stop(name)
        for name, daemon in wanted.items():
            old, processes = self.running.get(name, (None, []))
            if daemon == old and processes[-1].poll() is None:
                continue
            if old and not daemon.hands_over:
                self._stop(name)
            file = Path(RUN, f"{name}.conf")
            file.write_text(daemon.config)
            command = [word.replace("{config}", str(file)) for word in daemon.command]
            if alive := [each for each in processes if each.poll() is None]:
                command += ["-sf", *(str(each.pid) for each in alive)]
            self.running[name] = daemon, [*alive, subprocess.Popen(command)]

    def _stop(self, name: str) -> None:
        for process in self.running.pop(name)[1]:
            process.kill()
            process.wait()
