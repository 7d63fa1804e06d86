# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What a control-plane node does for the others. Each call goes to its own API server and its own etcd member."""

from __future__ import annotations

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .containers import CTR, running
from .system import attempt, run

PKI = "/etc/kubernetes/pki"
ADMIN_CONF = "/etc/kubernetes/admin.conf"
ETCD_LOGIN = (
    f"--cacert={PKI}/etcd/ca.crt",
    f"--cert={PKI}/etcd/healthcheck-client.crt",
    f"--key={PKI}/etcd/healthcheck-client.key",
)
_TIMED_OUT = 124  # the status of `timeout`
_etcd: list[str] = []  # its container, as long as that answers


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
    _etcd[:] = _etcd or running("etcd")
    if not _etcd:
        return 1, "", "etcd is not running."
    done = attempt(
        *CTR, "tasks", "exec", f"--exec-id=capo-{os.urandom(4).hex()}", _etcd[0], "etcdctl", *ETCD_LOGIN, *arguments
    )
    if done.returncode:
        _etcd.clear()
    return done.returncode, done.stdout, done.stderr


def kubeadm_defaults() -> str:
    components = "--component-configs=KubeletConfiguration,KubeProxyConfiguration"
    return run("kubeadm", "config", "print", "init-defaults", components)
