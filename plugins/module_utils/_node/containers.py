# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The control plane's containers, through containerd alone: the kubelet and the API server may be down."""

from __future__ import annotations

import contextlib
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from .system import StepFailed, attempt, run

CTR = ("ctr", "--namespace=k8s.io")
COMPONENTS = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler")
PROGRAMS_OF_AN_IMAGE = "usr/local/bin"
_CRASHES, _SHORT_LIFE = 3, 5  # an API server that waits for etcd lives for 20 s
_GRACE_SECONDS, _GRACE_OF_OTHERS = 1, 15  # an API server would wait a minute for its watches


def running(component: str) -> list[str]:
    labels = {"pod.namespace": "==kube-system", "container.name": f"=={component}", "pod.name": f'~="^{component}-"'}
    selector = ",".join(f'labels."io.kubernetes.{key}"{test}' for key, test in labels.items())
    named = attempt(*CTR, "containers", "list", "--quiet", selector).stdout.split()
    return [each for each in _tasks() if each in named] if named else []


def process_of(containers: list[str]) -> int | None:
    """Of the first that runs."""
    tasks = _tasks()
    return next((tasks[each] for each in containers if each in tasks), None)


def _tasks() -> dict[str, int]:
    """The process of each running container."""
    rows = (line.split() for line in attempt(*CTR, "tasks", "list").stdout.splitlines())
    return {row[0]: int(row[1]) for row in rows if row[-1:] == ["RUNNING"]}


def stop(*components: str) -> None:
    """A kubelet that runs starts them again."""
    if not _end({each for component in components for each in running(component)}, _GRACE_SECONDS):
        raise StepFailed(f"{', '.join(components)} did not stop.")


def kill(component: str) -> None:
    _send("SIGKILL", running(component))


def _send(signal: str, containers: Iterable[str]) -> None:
    for container in containers:
        attempt(*CTR, "tasks", "kill", f"--signal={signal}", container)


def _end(left: set[str], grace: int) -> bool:
    for signal, seconds in (("SIGTERM", grace), ("SIGKILL", 30)):
        _send(signal, left)
        deadline = time.monotonic() + seconds
        while left and time.monotonic() < deadline:
            time.sleep(0.1)
            left.intersection_update(_tasks())
    return not left


def halt() -> None:
    """Stops the kubelet and the control plane."""
    attempt("systemctl", "stop", "kubelet")
    # With nftables, a kube-proxy that saw the API's endpoint go leaves an empty chain, which its successor never fills.
    stop("kube-proxy")
    stop(*COMPONENTS)


def halt_all() -> None:
    """Also the pods that a drain leaves."""
    halt()
    if not _end(set(_tasks()), _GRACE_OF_OTHERS):
        raise StepFailed("A container did not stop.")


@contextmanager
def programs_of(image: str) -> Iterator[Path]:
    """The folder with an image's programs. They are static, and so run on the node itself."""
    place = tempfile.mkdtemp(prefix="capo-", dir="/run")
    run(*CTR, "images", "mount", image, place)
    try:
        yield Path(place, PROGRAMS_OF_AN_IMAGE)
    finally:
        attempt(*CTR, "images", "unmount", "--rm", place)
        attempt("rmdir", place)


def logs_of(component: str) -> list[Path]:
    """One for each of its last containers."""
    return list(Path("/var/log/pods").glob(f"kube-system_{component}-*/{component}/*.log"))


class CrashWatch:
    """Tells a component that cannot start from one that is slow, or that waits for another."""

    def __init__(self) -> None:
        self.crashed: str | None = None
        self.start_anew()

    def start_anew(self) -> None:
        self._earlier = {log for each in COMPONENTS for log in logs_of(each)}
        self._lives: dict[Path, list[float]] = {}  # when each log was first seen, and last written

    def check(self) -> None:
        for component in COMPONENTS:
            for log in set(logs_of(component)) - self._earlier:
                with contextlib.suppress(FileNotFoundError):  # the kubelet keeps only the last two
                    self._lives.setdefault(log, [time.time(), 0.0])[1] = log.stat().st_mtime
            lives = (last - first for log, (first, last) in self._lives.items() if log.parent.name == component)
            if sum(each < _SHORT_LIFE for each in lives) >= _CRASHES and not running(component):
                self.crashed = component
                raise StepFailed(f"{component} does not start.")
