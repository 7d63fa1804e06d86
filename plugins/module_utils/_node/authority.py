# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Certificates from the cluster's authority, on a control-plane node."""

from __future__ import annotations

import os
import re
import tempfile
from pathlib import Path

from .control_plane import PKI
from .system import read, run, write

DAYS = 365  # as kubeadm's own
_LONGEST_NAME = 64  # openssl's limit. Clients go by the other names
_EXTENSIONS = "basicConstraints=critical,CA:FALSE\nkeyUsage=critical,digitalSignature\nauthorityKeyIdentifier=keyid\n"
_PHASES = {"ca": "ca", "front-proxy-ca": "front-proxy-ca", "etcd/ca": "etcd-ca"}
AUTHORITY_NAMES = tuple(_PHASES)


def certificates_in(text: str) -> list[str]:
    """During a rotation a file holds two authorities, and the first is the one that signs."""
    return [f"{each}\n" for each in re.findall(r"(?s)-----BEGIN CERTIFICATE-----.*?-----END CERTIFICATE-----", text)]


def trusted() -> str:
    return read(f"{PKI}/ca.crt")


def issue(node: str, addresses: list[str]) -> str | None:
    """A certificate with which a kubelet serves, and its key. None where the authority's key is kept elsewhere."""
    if not Path(PKI, "ca.key").exists():
        return None
    names = ",".join([f"DNS:{node}", *(f"IP:{each}" for each in addresses)])
    with tempfile.TemporaryDirectory(dir="/run") as folder:
        write(f"{folder}/extensions", f"{_EXTENSIONS}extendedKeyUsage=serverAuth\nsubjectAltName={names}\n")
        key = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", f"{folder}/key")
        subject = "/O=system:nodes/CN=" + f"system:node:{node}"[:_LONGEST_NAME]
        request = run("openssl", "req", "-new", *key, "-subj", subject)
        signer = ("-CA", f"{PKI}/ca.crt", "-CAkey", f"{PKI}/ca.key", "-set_serial", f"0x{os.urandom(16).hex()}")
        limits = ("-days", str(DAYS), "-extfile", f"{folder}/extensions")
        return run("openssl", "x509", "-req", *signer, *limits, text=request) + read(f"{folder}/key")


def new_authorities(config: str) -> dict[str, str]:
    """Their files, by their names in the folder of certificates. Nothing is kept."""
    with tempfile.TemporaryDirectory(dir="/run") as folder:
        write(
            f"{folder}/config", config.replace(f'"certificatesDir": "{PKI}"', f'"certificatesDir": "{folder}"'), 0o600
        )
        for phase in _PHASES.values():
            run("kubeadm", "init", "phase", "certs", phase, f"--config={folder}/config")
        names = (f"{name}.{part}" for name in _PHASES for part in ("crt", "key"))
        return {name: Path(folder, name).read_text(encoding="utf-8") for name in names}


def new_service_account_key() -> dict[str, str]:
    key = run("openssl", "genrsa", "2048")
    return {"sa.key": key, "sa.pub": run("openssl", "pkey", "-pubout", text=key)}
