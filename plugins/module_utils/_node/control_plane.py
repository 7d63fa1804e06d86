# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What a control-plane node does for the others. Each call goes to its own API server and its own etcd member."""

from __future__ import annotations

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from .containers import PROGRAMS_OF_AN_IMAGE, process_of, running
from .system import attempt, run

PKI = "/etc/kubernetes/pki"
ADMIN_CONF = "/etc/kubernetes/admin.conf"
ETCD_LOGIN = (
    f"--cacert={PKI}/etcd/ca.crt",
    f"--cert={PKI}/etcd/healthcheck-client.crt",
    f"--key={PKI}/etcd/healthcheck-client.key",
)
_TIMED_OUT = 124  # the status of `timeout`
_etcdctl: dict[str, Any] = {}  # kept open while etcd answers, since its process's number may pass to another


def kubectl(server: str, arguments: list[str], text: str) -> tuple[int, str, str]:
    done = attempt("kubectl", f"--kubeconfig={ADMIN_CONF}", f"--server={server}", *arguments, text=text)
    return done.returncode, done.stdout, done.stderr


def kubectl_each(server: str, commands: list[list[str]], seconds: int) -> list[str | None]:
    """Side by side. For each, why it failed."""

    def one(arguments: list[str]) -> str | None:
        done = attempt(
            "timeout", str(seconds), "kubectl", f"--kubeconfig={ADMIN_CONF}", f"--server={server}", *arguments
        )
        if done.returncode == _TIMED_OUT:
            return f"no answer in {seconds} s"
        return " ".join(done.stderr.split()) if done.returncode else None

    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(one, commands))


def read_files(names: list[str]) -> dict[str, str]:
    return {name: Path(name).read_text(encoding="utf-8") for name in names}


def etcdctl(arguments: list[str]) -> tuple[int, str, str]:
    """The one in the member's own container. To start it through containerd would take thrice as long."""
    if not (program := _etcdctl.get("file")):
        if not (process := process_of(running("etcd"))):
            return 1, "", "etcd is not running."
        try:
            program = Path(f"/proc/{process}/root/{PROGRAMS_OF_AN_IMAGE}/etcdctl").open("rb")  # noqa: SIM115
        except OSError as error:
            return 1, "", f"etcd's container has no etcdctl: {error}"
    done = attempt(f"/proc/{os.getpid()}/fd/{program.fileno()}", *ETCD_LOGIN, *arguments)
    _etcdctl["file"] = None if done.returncode else program
    return done.returncode, done.stdout, done.stderr


def kubeadm_defaults() -> str:
    components = "--component-configs=KubeletConfiguration,KubeProxyConfiguration"
    return run("kubeadm", "config", "print", "init-defaults", components)
