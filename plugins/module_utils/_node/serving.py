# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""A kubelet's serving certificate, and the modes that the CIS benchmark asks for."""

from __future__ import annotations

import shutil
import socket
import ssl
import time
from pathlib import Path

from .authority import certificates_in
from .system import attempt, run, write

_CERTIFICATE = Path("/var/lib/kubelet/pki/capo-serving.pem")
# Where the kubelet looks for one: by default, and with serverTLSBootstrap until a request of its own is approved.
_LINKS = ("kubelet.crt", "kubelet.key", "kubelet-server.crt", "kubelet-server.key")
_UNITS = " ".join(f"/{each}/systemd/system/kubelet.service{part}" for each in ("etc", "lib") for part in ("", ".d/*"))
# At each start, since kubeadm writes the configuration anew.
_TIGHTEN = f"chmod -f 0600 /var/lib/kubelet/config.yaml {_UNITS}"
_RELOAD_SECONDS = 4
_PORT = 10250


def install(certificate: str | None, etcd_folder: str | None) -> None:
    if certificate:
        write(str(_CERTIFICATE), certificate, 0o600)
        for name in _LINKS:
            draft = _CERTIFICATE.with_name(".link")
            draft.unlink(missing_ok=True)
            draft.symlink_to(_CERTIFICATE.name)
            draft.replace(_CERTIFICATE.with_name(name))
    drop_in = f"[Service]\nExecStartPre=-/bin/sh -c '{_TIGHTEN}'\n"
    write("/etc/systemd/system/kubelet.service.d/50-capo-modes.conf", drop_in, 0o600)
    attempt("sh", "-c", _TIGHTEN)
    run("systemctl", "daemon-reload")
    if etcd_folder:
        if attempt("id", "etcd").returncode:
            run("useradd", "--system", "--user-group", "--no-create-home", "--shell=/usr/sbin/nologin", "etcd")
        Path(etcd_folder).mkdir(mode=0o700, parents=True, exist_ok=True)
        Path(etcd_folder).chmod(0o700)
        shutil.chown(etcd_folder, "etcd", "etcd")


def is_served(address: str) -> bool:
    """From 1.32 on, a kubelet takes a new certificate with no restart."""
    wanted = ssl.PEM_cert_to_DER_cert(certificates_in(_CERTIFICATE.read_text(encoding="utf-8"))[0])
    deadline = time.monotonic() + _RELOAD_SECONDS
    while _served(address) != wanted:
        if time.monotonic() > deadline:
            return False
        time.sleep(0.2)
    return True


def _served(address: str) -> bytes | None:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    try:
        with socket.create_connection((address, _PORT), 2) as plain, context.wrap_socket(plain) as connection:
            return connection.getpeercert(binary_form=True)
    except OSError:
        return None
