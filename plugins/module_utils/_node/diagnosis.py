# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What a node's own services and logs say is wrong with it."""

from __future__ import annotations

import contextlib
import http.client
import re
import ssl
import time
from pathlib import Path

from .containers import COMPONENTS, logs_of, running
from .hardening import suspects
from .system import attempt

_KUBELET_FAILURE = re.compile(
    r'(RunPodSandbox|CreateContainer|StartContainer|PullImage) from|"command failed"|Failed to start|^panic: '
)
_FATAL = re.compile(
    r'^(Error: |panic: |flag provided|invalid .* for (flag )?-)|"command failed"|"fatal"|failed to verify flags'
)
_PORTS = {"kube-controller-manager": 10257, "kube-scheduler": 10259}
_LONGEST_LINE = 600
_LATELY = 330  # seconds; the kubelet waits up to five minutes between two starts


def stopped_services() -> list[str]:
    return [each for each in ("containerd", "kubelet") if attempt("systemctl", "is-active", each).returncode]


def reasons() -> list[str]:
    """The runtime's and the kubelet's own words, and the last ones of each control-plane component that has ended."""
    found = [f"The service {each} is not running." for each in stopped_services()]
    journal = attempt("journalctl", "--unit=kubelet", "--since=-5min", "--lines=3000", "--output=cat").stdout
    failures = [line.split("] ", 1)[-1] for line in journal.splitlines() if _KUBELET_FAILURE.search(line)]
    if failures:
        found.append(f"The kubelet says: {failures[-1][:_LONGEST_LINE]}")
    return found + last_ends() + suspects()


def last_ends() -> list[str]:
    """Of each that is failing. One that keeps crashing also runs for a moment, time and again."""
    found = []
    for component in COMPONENTS:
        lives = _lives(component)
        lately = (lines for written, lines in lives if time.time() - written < _LATELY)
        if lives and (any(map(_is_fatal, lately)) or not running(component)):
            found.append(_end_among(component, lives))
    return found


def last_end(component: str) -> str:
    return _end_among(component, _lives(component))


def _end_among(component: str, lives: list[tuple[float, list[str]]]) -> str:
    logs = [lines for _written, lines in lives]
    ended = list(filter(_is_fatal, logs)) or (logs[:-1] if running(component) else logs)
    return f"{component} ended with: {last_words(ended[-1])}" if ended else f"{component} has not ended on this node."


def _lives(component: str) -> list[tuple[float, list[str]]]:
    """When each container of its newest pod last wrote, and its last lines. The latest comes last."""
    logs = []
    for log in logs_of(component):
        with contextlib.suppress(FileNotFoundError):  # the kubelet keeps only the last two
            if (status := log.stat()).st_size:
                logs.append((status.st_mtime, log))
    logs.sort()
    return [(written, _last_lines(log)) for written, log in logs if log.parent == logs[-1][1].parent]


def _last_lines(log: Path) -> list[str]:
    """Without the runtime's time and stream."""
    return [line.split(" ", 3)[-1] for line in attempt("tail", "--lines=500", str(log)).stdout.splitlines()]


def _is_fatal(lines: list[str]) -> bool:
    return any(map(_FATAL.search, lines))


def last_words(lines: list[str]) -> str:
    """Of a program that has ended. After a bad flag, some go on to print their usage or a stack."""
    fatal = [each for each in lines if _FATAL.search(each)]
    return " ".join(fatal[-1:] or lines[-2:]).partition(',"stacktrace"')[0][-_LONGEST_LINE:]


def explained(failure: str) -> str:
    return "\n".join([failure, *reasons()])


def unhealthy_components() -> dict[str, str]:
    """Asks the controller manager and the scheduler themselves: their pods' status lags by ten seconds and more."""
    faults = {}
    for component, port in _PORTS.items():
        manifest = Path(f"/etc/kubernetes/manifests/{component}.yaml")
        if not manifest.exists():
            faults[component] = f"{manifest} is missing"
            continue
        flags = dict(re.findall(r"--(bind-address|secure-port)=([^\s\"']+)", manifest.read_text(encoding="utf-8")))
        address = flags.get("bind-address", "0.0.0.0")
        if address in ("0.0.0.0", "::"):
            address = "127.0.0.1"
        if fault := why_unhealthy(address, int(flags.get("secure-port", port)), "/healthz"):
            faults[component] = fault
    return faults


def why_unhealthy(address: str, port: int, path: str) -> str | None:
    """For a component on this node. Nothing secret is sent, and some sign their own certificate as they start."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    connection = http.client.HTTPSConnection(address, port, timeout=3, context=context)
    try:
        connection.request("GET", path)
        status = connection.getresponse().status
    except (OSError, http.client.HTTPException) as error:
        return f"its health check gets no answer: {error}"
    finally:
        connection.close()
    return None if status == 200 else f"its health check answers with the status {status}"
