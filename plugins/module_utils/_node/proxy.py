# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The way out of a company's network, for apt, containerd and our own downloads."""

from __future__ import annotations

import os
import re
import socket
from contextlib import suppress
from ipaddress import ip_address, ip_network
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from .system import MARK, StepFailed, attempt, read, write

# Not in the unit itself, whose settings any user can list: the URL may hold a login.
_VARIABLES = "/etc/capo/proxy.env"
_FOR_CONTAINERD = "/etc/systemd/system/containerd.service.d/50-capo-proxy.conf"
_FOR_APT = "/etc/apt/apt.conf.d/99zz-capo-proxy"


def keep_off(direct: list[str]) -> None:
    """Where the image gives this process a proxy, kubeadm and kubectl would send the cluster's own traffic there."""
    if any(name.lower() in ("http_proxy", "https_proxy") for name in os.environ):
        given = f"{os.environ.get('no_proxy', '')},{os.environ.get('NO_PROXY', '')}".split(",")
        listed = ",".join(dict.fromkeys(filter(None, [*given, *direct])))
        os.environ.update(no_proxy=listed, NO_PROXY=listed)


def set_proxy(proxy: dict[str, Any] | None) -> None:
    """It counts for containerd from its next start."""
    if not proxy:
        for name in (_FOR_CONTAINERD, _FOR_APT, _VARIABLES):
            Path(name).unlink(missing_ok=True)
        return
    _check_that_it_answers(proxy["url"])
    values = {"http_proxy": proxy["url"], "https_proxy": proxy["url"], "no_proxy": ",".join(proxy["no_proxy"])}
    lines = (f"{name}={value}\n" for each, value in values.items() for name in (each, each.upper()))
    write(_VARIABLES, MARK + "".join(lines), 0o600)
    write(_FOR_CONTAINERD, f"{MARK}[Service]\nEnvironmentFile=-{_VARIABLES}\n")
    tell_apt()


def _check_that_it_answers(url: str) -> None:
    parts = urlsplit(url)
    try:
        socket.create_connection((parts.hostname, parts.port or socket.getservbyname(parts.scheme)), 20).close()
    except OSError as error:
        raise StepFailed(f"The proxy {parts.hostname} does not answer: {error}. Check kubernetes.proxy.") from None


def _settings() -> tuple[str, list[str]]:
    """The URL, which is empty if there is none, and what does not go there."""
    values = dict(re.findall(r"(?m)^(\w+)=(.*)", read(_VARIABLES)))
    return values.get("http_proxy", ""), values.get("no_proxy", "").split(",")


def tell_apt() -> None:
    """It takes exceptions only by a host's whole name, so they follow its sources."""
    url, direct = _settings()
    if not (url and Path(_FOR_APT).parent.exists()):
        return
    hosts = set(re.findall(r"://(?:[^/@\s]*@)?([\w.-]+)", attempt("apt-get", "update", "--print-uris").stdout))
    ways = {"": url} | {f"::{host}": "DIRECT" for host in sorted(hosts) if is_direct(host, direct)}
    lines = (f'Acquire::{scheme}::Proxy{key} "{way}";\n' for scheme in ("http", "https") for key, way in ways.items())
    write(_FOR_APT, MARK + "".join(lines), 0o600 if "@" in url else 0o644)


def proxies_for(url: str) -> dict[str, str] | None:
    """As urllib takes them. None leaves the choice to the image's own variables."""
    proxy, direct = _settings()
    if not proxy:
        return None
    return {} if is_direct(urlsplit(url).hostname or "", direct) else {"http": proxy, "https": proxy}


def is_direct(host: str, direct: list[str]) -> bool:
    for entry in direct:
        with suppress(ValueError):
            if ip_address(host) in ip_network(entry):
                return True
        if f".{host}".endswith(f".{entry}"):
            return True
    return False
