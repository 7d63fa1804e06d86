# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Runs kubeadm, and notes before and after how far the node has come."""

from __future__ import annotations

import contextlib
import re
import shutil
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

from .diagnosis import explained, why_unhealthy
from .facts import INITIALISING, JOINED, JOINING, PROGRESS, RENEWING, STOPPED, note_progress, progress
from .shared_files import write_shared
from .system import StepFailed, attempt, failure_of, run, write

CONFIG = "/var/lib/capo/kubeadm.yaml"
# These hold a token, so they are in memory, and only during the join.
JOIN_CONFIG, DISCOVERY = "/run/capo/join.yaml", "/run/capo/discovery.conf"
# Most nodes lack that program.
_CRICTL_ADVICE = re.compile(r"(?m)^.*(crictl|To troubleshoot, list|Here is one example|Once you have found).*\n?")


def run_kubeadm(*arguments: str) -> None:
    """For a command that starts pods. When one does not start, kubeadm only says that it gave up waiting."""
    done = attempt("kubeadm", *arguments)
    if done.returncode:
        done.stdout, done.stderr = (_CRICTL_ADVICE.sub("", each) for each in (done.stdout, done.stderr))
        failure = failure_of(done)
        raise StepFailed(failure if "error execution phase preflight" in failure else explained(failure))


def configure(config: str) -> None:
    """The node keeps its last valid file."""
    write(f"{CONFIG}.new", config, 0o600)
    run("kubeadm", "config", "validate", "--config", f"{CONFIG}.new")
    Path(f"{CONFIG}.new").replace(CONFIG)


def images() -> list[str]:
    return run("kubeadm", "config", "images", "list", "--config", CONFIG).split()


def initialise(life: str, config: str, etcd_folder: str) -> None:
    write(CONFIG, config, 0o600)
    _begin(life, INITIALISING, etcd_folder)
    run_kubeadm("init", "--config", CONFIG, "--skip-token-print")
    note_progress(life, JOINED)


def join(
    life: str, config: str, discovery: str, shared: dict[str, Any], etcd_folder: str, api_port: int | None
) -> None:
    """`api_port` is given for a control-plane node."""
    _begin(life, JOINING, etcd_folder)
    write_shared(shared, overwrite=False)
    try:
        write(DISCOVERY, discovery, 0o600)
        write(JOIN_CONFIG, config, 0o600)
        with ThreadPoolExecutor(1) as pool:
            joining = pool.submit(run_kubeadm, "join", "--config", JOIN_CONFIG)
            if api_port:
                _hurry_the_kubelet(joining, api_port)
        joining.result()
    finally:
        for name in (JOIN_CONFIG, DISCOVERY):
            Path(name).unlink(missing_ok=True)
    note_progress(life, JOINED)


def _hurry_the_kubelet(joining: Future[None], api_port: int) -> None:
    """It talks to the API server that it has yet to start, and waits ever longer between tries: up to a minute."""
    while not wait([joining], timeout=0.3).done:
        if not why_unhealthy("127.0.0.1", api_port, "/readyz"):
            attempt("systemctl", "restart", "kubelet")
            return


def run_phases(config: str, phases: list[list[str]]) -> None:
    """Those of `kubeadm init` that only write to the cluster."""
    configure(config)
    for phase in phases:
        run("kubeadm", "init", "phase", *phase, "--config", CONFIG)


def _begin(life: str, reached: str, etcd_folder: str) -> None:
    with contextlib.suppress(OSError):  # a new file system has it, and kubeadm wants the folder empty
        Path(etcd_folder, "lost+found").rmdir()
    note_progress(life, reached)


def reset(life: str, etcd_folder: str) -> None:
    """Makes the node blank. The caller has taken it out of etcd."""
    note_progress(life, INITIALISING if progress()[1] == INITIALISING else JOINING)
    clean(etcd_folder)
    Path(PROGRESS).unlink()


def clean(etcd_folder: str) -> None:
    run("systemctl", "start", "containerd")
    run("kubeadm", "reset", "phase", "cleanup-node")
    with contextlib.suppress(FileNotFoundError):
        shutil.rmtree(Path(etcd_folder, "member"))
    for name in (RENEWING, STOPPED):
        Path(name).unlink(missing_ok=True)
