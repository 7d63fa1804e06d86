# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Downloads a file, and checks it against the checksum that lies beside it."""

from __future__ import annotations

import hashlib
import platform
import shutil
import time
from http.client import HTTPException
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from .proxy import proxies_for
from .system import StepFailed

ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())
_TRIES = 3


def download(url: str, ending: str, path: Path, option: str) -> None:
    """`ending` makes the checksum's URL, and `option` is the one that gave the file's."""
    expected = _fetch(url + ending, path, option)[:64]
    if hashlib.sha256(_fetch(url, path, option)).hexdigest().encode() != expected:
        path.unlink()
        raise StepFailed(f"{url} does not match its checksum.")


def _fetch(url: str, path: Path, option: str, tries: int = _TRIES) -> bytes:
    proxies = proxies_for(url)
    try:
        with build_opener(ProxyHandler(proxies)).open(url, timeout=60) as answer, path.open("wb") as file:
            shutil.copyfileobj(answer, file)
    except (OSError, HTTPException) as error:
        if tries > 1:
            time.sleep(2)
            return _fetch(url, path, option, tries - 1)
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            option = "kubernetes.trusted_cas"
        way = " through the proxy" if proxies else ""
        raise StepFailed(f"Could not download {url}{way}: {error}. Check {option} and kubernetes.proxy.") from None
    return path.read_bytes()
