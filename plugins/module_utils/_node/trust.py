# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The authorities that a machine trusts beside its distribution's."""

from __future__ import annotations

import hashlib
import shutil
from pathlib import Path

from .system import StepFailed, run, write

_FOLDER = Path("/usr/local/share/ca-certificates/capo")


def set_authorities(certificates: list[str] | None) -> None:
    """It counts for containerd from its next start."""
    if not (certificates or _FOLDER.exists()):
        return
    if not shutil.which("update-ca-certificates"):
        raise StepFailed("kubernetes.trusted_cas needs the package ca-certificates in the image.")
    wanted = {_FOLDER / f"capo-{hashlib.sha256(pem.encode()).hexdigest()[:16]}.crt": pem for pem in certificates or ()}
    for path, pem in wanted.items():
        write(str(path), pem)
    for path in set(_FOLDER.iterdir()) - wanted.keys():
        path.unlink()
        Path("/etc/ssl/certs", path.name).with_suffix(".pem").unlink(missing_ok=True)
    run("update-ca-certificates")
    run("find", "/etc/ssl/certs", "-xtype", "l", "-delete")  # `--fresh` would leave a moment without any
