# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The files that harden the API server. They lie among its certificates, so joins, backups and restores carry them."""

from __future__ import annotations

import base64
import json
import os
import shutil
from pathlib import Path
from typing import Any

from .authority import certificates_in, trusted
from .control_plane import PKI, kubectl
from .system import StepFailed, read, write

# A stored format: see docs/stored-format.md.
FOLDER = f"{PKI}/capo"
SIGNER, ENCRYPTION_FILE = f"{FOLDER}/signer.crt", f"{FOLDER}/encryption.json"
ROTATION_FILE = f"{FOLDER}/rotation.json"
IDENTITY: dict[str, Any] = {"identity": {}}
_AT_ONCE = 250  # kubectl slows down after 300 requests


def new_key(name: str) -> dict[str, Any]:
    """As a provider of the encryption's configuration."""
    return {"secretbox": {"keys": [{"name": name, "secret": base64.b64encode(os.urandom(32)).decode()}]}}


def encryption_with(providers: list[dict[str, Any]]) -> str:
    """The first one writes, and all read."""
    head = {"apiVersion": "apiserver.config.k8s.io/v1", "kind": "EncryptionConfiguration"}
    return json.dumps({**head, "resources": [{"resources": ["secrets"], "providers": providers}]}, indent=1)


def in_use() -> dict[str, str]:
    """The files that this node's API server reads."""
    manifest = read("/etc/kubernetes/manifests/kube-apiserver.yaml")
    return {str(each): read(str(each)) for each in Path(FOLDER).glob("*") if str(each) in manifest}


def provide(files: dict[str, str], encrypting: bool) -> None:
    """Those that the API server does not read yet. A file of keys is never replaced."""
    for name in files.keys() - in_use().keys():
        write(name, files[name], 0o600)
    if not Path(ENCRYPTION_FILE).exists():
        write(ENCRYPTION_FILE, encryption_with([new_key("key"), IDENTITY] if encrypting else [IDENTITY]), 0o600)
    write(SIGNER, certificates_in(trusted())[0], 0o600)


def write_files(files: dict[str, str | None]) -> None:
    for name, text in files.items():
        if text is None:
            Path(name).unlink(missing_ok=True)
        else:
            write(name, text, 0o600)


def differing(files: dict[str, str]) -> list[str]:
    return [name for name, text in files.items() if read(name) != text]


def rewrite_secrets(server: str) -> int:
    """An empty patch stores a Secret with the present key, and can lose nobody's change. Returns their number."""
    status, table, errors = kubectl(server, ["get", "secrets", "--all-namespaces", "--no-headers"], "")
    if status:
        raise StepFailed(errors.strip())
    names = [dict(zip(("namespace", "name"), line.split())) for line in table.splitlines()]  # noqa: B905 (Python 3.9)
    for start in range(0, len(names), _AT_ONCE):
        items = [{"apiVersion": "v1", "kind": "Secret", "metadata": each} for each in names[start : start + _AT_ONCE]]
        text = json.dumps({"apiVersion": "v1", "kind": "List", "items": items})
        status, _output, errors = kubectl(server, ["patch", "--type=merge", "--patch={}", "--filename=-"], text)
        if status and (refusals := [each for each in errors.splitlines() if "(NotFound)" not in each]):
            raise StepFailed("\n".join(refusals[:5]))
    return len(names)


def drop_copies_of_etcd() -> None:
    """kubeadm keeps one from its last upgrade, with the Secrets as they were."""
    for folder in Path("/etc/kubernetes/tmp").glob("kubeadm-backup-etcd-*"):
        shutil.rmtree(folder)
