# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Runs kubeadm, and notes before and after how far the node has come."""

from __future__ import annotations

import contextlib
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

from .authority import issue
from .containers import halt
from .diagnosis import explained, why_unhealthy
from .facts import INITIALISING, JOINED, JOINING, PROGRESS, RENEWING, RESTORING, STOPPED, note_progress, progress
from .fallback import copy, discard
from .policies import provide
from .serving import install
from .shared_files import write_shared
from .system import LONGEST_COMMAND, StepFailed, attempt, failure_of, run, write
from .user_files import put_back_missing

CONFIG = "/var/lib/capo/kubeadm.yaml"
# These hold a token, so they are in memory, and only during the join.
JOIN_CONFIG, DISCOVERY = "/run/capo/join.yaml", "/run/capo/discovery.conf"
# Most nodes lack that program.
_CRICTL_ADVICE = re.compile(r"(?m)^.*(crictl|To troubleshoot, list|Here is one example|Once you have found).*\n?")


def run_kubeadm(*arguments: str, watch: Callable[[], None] = lambda: None) -> None:
    """For a command that starts pods. When one does not start, kubeadm only says that it gave up waiting.

    `watch` is called all along, and ends kubeadm by raising.
    """
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        command = ["timeout", str(LONGEST_COMMAND), "kubeadm", *arguments]
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output) as process:
            try:
                while process.poll() is None:
                    time.sleep(0.1)
                    watch()
            except StepFailed as failure:
                raise StepFailed(explained(str(failure))) from None
            finally:
                process.terminate()
        if process.returncode:
            output.seek(0)
            said = _CRICTL_ADVICE.sub("", output.read())
            text = failure_of(subprocess.CompletedProcess(command[2:], process.returncode, said, ""))
            raise StepFailed(text if "error execution phase preflight" in text else explained(text))


def configure(config: str) -> None:
    """The node keeps its last valid file."""
    write(f"{CONFIG}.new", config, 0o600)
    run("kubeadm", "config", "validate", "--config", f"{CONFIG}.new")
    Path(f"{CONFIG}.new").replace(CONFIG)


def images() -> list[str]:
    return run("kubeadm", "config", "images", "list", "--config", CONFIG).split()


def image_of(component: str) -> str:
    return next(each for each in images() if f"/{component}:" in each)


def manifests_for(config: str) -> dict[str, str]:
    """What kubeadm would write, by component. Nothing, for a node that we have configured."""
    if Path(CONFIG).exists():
        return {}
    with tempfile.TemporaryDirectory(dir="/run") as folder:
        write(f"{folder}/config", config, 0o600)
        for phase in (("control-plane", "all"), ("etcd", "local")):
            dry = ("env", f"KUBEADM_INIT_DRYRUN_DIR={folder}", "kubeadm", "init", "phase", *phase, "--dry-run")
            run(*dry, f"--config={folder}/config")
        return {each.stem: each.read_text(encoding="utf-8") for each in Path(folder).rglob("*.yaml")}


def initialise(
    life: str, config: str, etcd_folder: str, files: dict[str, str], encrypting: bool, kubelet: dict[str, Any]
) -> None:
    """`files` are the API server's, and `kubelet` is whom its certificate names."""
    write(CONFIG, config, 0o600)
    _begin(life, INITIALISING, etcd_folder)
    run("kubeadm", "init", "phase", "certs", "ca", "--config", CONFIG)
    provide(files, encrypting)
    install(issue(**kubelet), etcd_folder)
    run_kubeadm("init", "--config", CONFIG, "--skip-token-print")
    note_progress(life, JOINED)


def join(
    *,
    life: str,
    config: str,
    discovery: str,
    shared: dict[str, Any],
    serving: str | None,
    etcd_folder: str,
    api_port: int | None,
) -> None:
    """`api_port` is given for a control-plane node."""
    _begin(life, JOINING, etcd_folder)
    write_shared(shared, overwrite=False)
    install(serving, etcd_folder if api_port else None)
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
    discard()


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


def reset(life: str, etcd_folder: str) -> str | None:
    """Makes the node blank. The caller has taken it out of etcd. Returns where its etcd data is kept."""
    kept = None
    if progress()[1] not in (INITIALISING, JOINING, RESTORING):  # then it is no more than half a copy
        kept = set_aside(etcd_folder)
    note_progress(life, INITIALISING if progress()[1] == INITIALISING else JOINING)
    clean(etcd_folder)
    Path(PROGRESS).unlink()
    return kept


def set_aside(etcd_folder: str) -> str | None:
    """Stops the control plane, and copies etcd's data to where nothing deletes it."""
    data, kept = Path(etcd_folder, "member"), Path(f"/var/lib/capo/etcd-{time.strftime('%Y%m%d-%H%M%S')}")
    if not data.exists():
        return None
    halt()
    kept.mkdir(mode=0o700, parents=True)
    copy(data, kept / "member")
    return str(kept)


def clean(etcd_folder: str) -> None:
    run("systemctl", "start", "containerd")
    run("kubeadm", "reset", "phase", "cleanup-node")
    put_back_missing()
    with contextlib.suppress(FileNotFoundError):
        shutil.rmtree(Path(etcd_folder, "member"))
    for name in (RENEWING, STOPPED):
        Path(name).unlink(missing_ok=True)
