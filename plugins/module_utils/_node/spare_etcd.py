# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""An etcd for a moment, on data that nothing else uses. It has only sockets in a folder of root's own."""

from __future__ import annotations

import json
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from .diagnosis import last_words
from .system import LONGEST_COMMAND, StepFailed, attempt, run

_CLIENTS, _PEERS = "unix://localhost:2379", "unix://localhost:2380"  # etcd takes these for names of files
_START_SECONDS = 600
_NO_QUOTA = 2**40


@contextmanager
def spare_etcd(programs: Path, data: Path, *flags: str) -> Iterator[Callable[..., str]]:
    """Yields its etcdctl."""
    with tempfile.TemporaryDirectory(dir="/run") as folder, Path(folder, "log").open("w+", errors="replace") as log:
        client = ("env", f"--chdir={folder}", str(programs / "etcdctl"), f"--endpoints={_CLIENTS}")
        command = [str(programs / "etcd"), f"--data-dir={data}", f"--quota-backend-bytes={_NO_QUOTA}", *flags]
        command += [f"--listen-client-urls={_CLIENTS}", f"--advertise-client-urls={_CLIENTS}"]
        command += [f"--listen-peer-urls={_PEERS}", "--log-level=error"]
        with subprocess.Popen(command, cwd=folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log) as etcd:
            try:
                deadline = time.monotonic() + _START_SECONDS
                while attempt(*client, "--command-timeout=2s", "alarm", "list").returncode:
                    if etcd.poll() is not None or time.monotonic() > deadline:
                        log.seek(0)
                        raise StepFailed(f"etcd does not start on that data: {last_words(log.read().splitlines())}")
                    time.sleep(0.2)
                yield partial(run, *client, f"--command-timeout={LONGEST_COMMAND}s")
            finally:
                etcd.terminate()


def status_of(etcdctl: Callable[..., str]) -> dict[str, Any]:
    return json.loads(etcdctl("endpoint", "status", "--write-out=json"))[0]["Status"]


def prove(programs: Path, data: Path, quota: int) -> str:
    """Leaves the data fit to take writes. Returns the cluster's record of its settings, as etcd holds it."""
    with spare_etcd(programs, data) as etcdctl:
        was_full = "NOSPACE" in etcdctl("alarm", "disarm")  # a snapshot carries its cluster's alarms
        if not etcdctl("get", "--prefix", "--keys-only", "--limit=1", "/").strip():
            raise StepFailed("The snapshot holds no Kubernetes.")
        etcdctl("put", "capo.infra", "writable")
        etcdctl("del", "capo.infra")
        if was_full or status_of(etcdctl)["dbSize"] > quota / 2:
            etcdctl("compact", "--physical", str(status_of(etcdctl)["header"]["revision"]))
            etcdctl("defrag")
        if (size := status_of(etcdctl)["dbSize"]) >= quota:
            raise StepFailed(
                f"The snapshot holds {size} bytes, and etcd's quota is {quota}. Raise quota-backend-bytes in "
                "etcd.local.extraArgs."
            )
        return etcdctl("get", "--print-value-only", "/registry/configmaps/kube-system/capo-infra")
