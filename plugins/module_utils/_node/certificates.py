# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""When a node's certificates expire, and new ones. kubeadm makes them all, with no need of the API."""

from __future__ import annotations

import base64
import json
import re
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

from .authority import certificates_in, trusted
from .control_plane import ADMIN_CONF, PKI
from .diagnosis import explained
from .facts import RENEWING
from .kubeadm import CONFIG, configure
from .service import restart
from .serving import install
from .system import StepFailed, attempt, read, run, write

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
    renew_all()


def renew_all() -> None:
    run("kubeadm", "certs", "renew", "all", "--config", CONFIG)
    trust_the_nodes_authorities()


def end_renewal() -> None:
    Path(RENEWING).unlink(missing_ok=True)


def kubelet_is_cut_off(servers: list[str]) -> bool:
    """Whether it knows none of these addresses of the API, or its certificate has expired."""
    known = _KUBELET_CONF.read_text(encoding="utf-8").split() if _KUBELET_CONF.exists() else []
    check = attempt("openssl", "x509", "-noout", "-checkend", "0", "-in", f"{_KUBELET_PKI}/kubelet-client-current.pem")
    return set(servers).isdisjoint(known) or check.returncode == 1


def follows(authorities: str, exactly: bool) -> bool:
    """Whether its kubelet and a control plane with these trust each other.

    `exactly` also asks that it trusts no others, and has its own certificate from the one that signs.
    """
    theirs, its_own = certificates_in(authorities), certificates_in(trusted())
    known = its_own == theirs and not _with_other_authorities([_KUBELET_CONF]) if exactly else theirs[0] in its_own
    client = _KUBELET_PKI / "kubelet-client-current.pem"
    if not (known and client.exists()):
        return known
    with tempfile.TemporaryDirectory(dir="/run") as folder:
        write(f"{folder}/ca.crt", theirs[0] if exactly else authorities)
        check = ("verify", "-partial_chain", "-no_check_time", "-no-CApath", "-CAfile", f"{folder}/ca.crt", str(client))
        return not attempt("openssl", *check).returncode


def _with_other_authorities(kubeconfigs: Iterable[Path]) -> dict[str, str]:
    """Each of these whose authorities are not the node's, as it would be with those."""
    data = base64.b64encode(trusted().encode()).decode()
    texts = {
        str(each): re.sub(r"(certificate-authority-data: )\S+", rf"\g<1>{data}", read(str(each)))
        for each in kubeconfigs
    }
    return {name: text for name, text in texts.items() if text != read(name)}


def trust_the_nodes_authorities() -> None:
    """In every kubeconfig. kubeadm writes only the first authority there."""
    for name, text in _with_other_authorities(Path("/etc/kubernetes").glob("*.conf")).items():
        write(name, text, 0o600)


def follow(authorities: str, client: str, serving: str | None) -> float:
    """Restarts the kubelet with these. Returns when the old one had ended."""
    run("systemctl", "stop", "kubelet")
    write(f"{PKI}/ca.crt", authorities)
    trust_the_nodes_authorities()
    install(serving, None)
    dated, current = (_KUBELET_PKI / f"kubelet-client-{each}.pem" for each in ("capo", "current"))
    write(str(dated), client, 0o600)
    current.unlink(missing_ok=True)
    current.symlink_to(dated)  # the kubelet renews only through a link
    return restart([], server=None)


def login_for(user: str, groups: list[str], hours: int, config: str) -> str:
    """A kubeconfig."""
    with tempfile.TemporaryDirectory(dir="/run") as folder:
        write(f"{folder}/config", config, 0o600)
        identity = (f"--client-name={user}", *(f"--org={each}" for each in groups), f"--validity-period={hours}h")
        return run("kubeadm", "kubeconfig", "user", f"--config={folder}/config", *identity)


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
