# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""When a node's certificates expire, and new ones. kubeadm makes them all, with no need of the API."""

from __future__ import annotations

import json
import time
from pathlib import Path

from .control_plane import ADMIN_CONF, PKI
from .diagnosis import explained
from .facts import RENEWING
from .kubeadm import CONFIG, configure
from .system import StepFailed, attempt, run, write

_LOGIN_SECONDS = 180
_KUBELET_CONF = Path("/etc/kubernetes/kubelet.conf")
_KUBELET_PKI = Path("/var/lib/kubelet/pki")
# These hold the API's names or its address, which a renewal would keep.
_MADE_ANEW = {
    ("certs", "apiserver"): (f"{PKI}/apiserver.crt", f"{PKI}/apiserver.key"),
    ("kubeconfig", "admin"): (ADMIN_CONF,),
    ("kubeconfig", "super-admin"): ("/etc/kubernetes/super-admin.conf",),
}


def expiry() -> list[str]:
    """The first end of a certificate, and of an authority."""
    config = [f"--config={CONFIG}"] if Path(CONFIG).exists() else []  # an adopted node has none
    found = json.loads(run("kubeadm", "certs", "check-expiration", *config, "--output=json"))
    kinds = ("certificates", "certificateAuthorities")
    return [min(each["expirationDate"] for each in found[kind] if not each.get("missing")) for kind in kinds]


def renew(config: str) -> None:
    configure(config)
    write(RENEWING, "")
    for phase, names in _MADE_ANEW.items():
        if phase[1] == "super-admin" and not Path(names[0]).exists():  # only the first node has it
            continue
        old = {name: Path(name).read_text(encoding="utf-8") for name in names if Path(name).exists()}
        for name in old:
            Path(name).unlink()
        try:
            run("kubeadm", "init", "phase", *phase, "--config", CONFIG)
        except StepFailed:
            for name, text in old.items():
                write(name, text, 0o600)
            raise
    run("kubeadm", "certs", "renew", "all", "--config", CONFIG)


def end_renewal() -> None:
    Path(RENEWING).unlink(missing_ok=True)


def kubelet_is_cut_off(servers: list[str]) -> bool:
    """Whether it knows none of these addresses of the API, or its certificate has expired."""
    known = _KUBELET_CONF.read_text(encoding="utf-8").split() if _KUBELET_CONF.exists() else []
    check = attempt("openssl", "x509", "-noout", "-checkend", "0", "-in", f"{_KUBELET_PKI}/kubelet-client-current.pem")
    return set(servers).isdisjoint(known) or check.returncode == 1


def login_for(node: str, config: str) -> str:
    """A kubeconfig with which that node's kubelet can ask for a certificate of its own."""
    configure(config)
    identity = (f"--client-name=system:node:{node}", "--org=system:nodes", "--validity-period=1h")
    return run("kubeadm", "kubeconfig", "user", "--config", CONFIG, *identity)


def reconnect_kubelet(login: str) -> None:
    run("systemctl", "stop", "kubelet")
    write("/etc/kubernetes/bootstrap-kubelet.conf", login, 0o600)
    for path in (_KUBELET_CONF, *_KUBELET_PKI.glob("kubelet-client-*")):
        path.unlink(missing_ok=True)
    run("systemctl", "start", "kubelet")


def await_login() -> None:
    """The controller manager has to approve the kubelet's request, and may itself have just restarted."""
    deadline = time.monotonic() + _LOGIN_SECONDS
    while not (_KUBELET_CONF.exists() and (_KUBELET_PKI / "kubelet-client-current.pem").exists()):
        if time.monotonic() > deadline:
            raise StepFailed(explained(f"Its kubelet has no certificate after {_LOGIN_SECONDS} s."))
        time.sleep(0.5)
