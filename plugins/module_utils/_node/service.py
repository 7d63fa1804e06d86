# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Takes a node out of service, and puts it back."""

from __future__ import annotations

import time
from pathlib import Path

from .containers import COMPONENTS, stop
from .control_plane import kubectl
from .diagnosis import explained
from .facts import STOPPED
from .system import StepFailed, attempt, run, write

_API_SECONDS = 240


def give_up_vip() -> None:
    """keepalived tells its peers, and one takes over at once."""
    run("systemctl", "stop", "keepalived")


def stop_api_server() -> None:
    """Until `start` or a reboot. etcd runs on."""
    write(STOPPED, "")
    run("systemctl", "stop", "kubelet")
    stop("kube-apiserver", "kube-controller-manager", "kube-scheduler")


def _kubelet_changes_version() -> bool:
    process = run("systemctl", "show", "--value", "--property=MainPID", "kubelet").strip()
    return attempt(f"/proc/{process}/exe", "--version").stdout not in ("", attempt("kubelet", "--version").stdout)


def restart(components: list[str], server: str | None) -> float:
    """Restarts the kubelet and these, and waits for the API at `server`. Returns when the old kubelet had ended."""
    # Another version makes every static pod anew, but only after the old API server has passed for ready.
    if _kubelet_changes_version():
        components = list(COMPONENTS)
    run("systemctl", "stop", "kubelet")
    ended = time.time()
    try:
        stop(*components)
    finally:
        run("systemctl", "daemon-reload")
        run("systemctl", "start", "kubelet")
    Path(STOPPED).unlink(missing_ok=True)
    if server:
        await_api(server)
    return ended


def await_api(server: str) -> None:
    deadline = time.monotonic() + _API_SECONDS
    while (answer := kubectl(server, ["--request-timeout=5s", "get", "--raw=/readyz"], ""))[0]:
        if time.monotonic() > deadline:
            raise StepFailed(
                explained(f"Its API server is not ready after {_API_SECONDS} s: {answer[2].strip()[-500:]}")
            )
        time.sleep(0.5)


def claim_vip() -> None:
    run("systemctl", "start", "keepalived")
