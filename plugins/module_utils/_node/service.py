# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Takes a node out of service, and puts it back."""

from __future__ import annotations

import time
from pathlib import Path

from .api import request
from .containers import COMPONENTS, halt, kill, stop
from .control_plane import etcdctl
from .diagnosis import explained
from .facts import STOPPED
from .system import StepFailed, attempt, run, write

API_SECONDS = 240


def give_up_vip() -> None:
    """keepalived tells its peers, and one takes over at once."""
    run("systemctl", "stop", "keepalived")


def stop_api_server() -> None:
    """Until `start` or a reboot. etcd runs on."""
    write(STOPPED, "")
    run("systemctl", "stop", "kubelet")
    _stop(["kube-apiserver", "kube-controller-manager", "kube-scheduler"])


def _stop(components: list[str]) -> None:
    """The only API server gets no time to take back its endpoint, since kube-proxy could not learn of its return."""
    if "kube-apiserver" in components:
        members = etcdctl(["member", "list", "--command-timeout=1s"])[1]
        if len(members.splitlines()) == 1:
            kill("kube-apiserver")
    stop(*components)


def _kubelet_changes_version() -> bool:
    process = run("systemctl", "show", "--value", "--property=MainPID", "kubelet").strip()
    return attempt(f"/proc/{process}/exe", "--version").stdout not in ("", attempt("kubelet", "--version").stdout)


def restart(components: list[str], server: str | None, *, reload: bool = True) -> float:
    """Restarts the kubelet and these, and waits for the API at `server`. Returns when the old kubelet had ended."""
    # Another version makes every static pod anew, but only after the old API server has passed for ready.
    if _kubelet_changes_version():
        components = list(COMPONENTS)
    run("systemctl", "stop", "kubelet")
    ended = time.time()
    try:
        _stop(components)
    finally:
        if reload:
            run("systemctl", "daemon-reload")
        run("systemctl", "start", "kubelet")
    Path(STOPPED).unlink(missing_ok=True)
    if server:
        await_api(server)
    return ended


def check_kubelet() -> None:
    """Raises if it has ended by itself since its last start."""
    state = run("systemctl", "show", "--property=SubState,NRestarts", "kubelet").split()
    if "NRestarts=0" not in state or not {"SubState=auto-restart", "SubState=failed"}.isdisjoint(state):
        raise StepFailed("The kubelet does not start.")


def why_not_ready(server: str) -> str | None:
    status, _output, errors = request(server, "get", "/readyz", seconds=5)
    return (errors.strip()[-500:] or "no answer") if status else None


def await_api(server: str) -> None:
    deadline = time.monotonic() + API_SECONDS
    while why := why_not_ready(server):
        if time.monotonic() > deadline:
            raise StepFailed(explained(f"Its API server is not ready after {API_SECONDS} s: {why}"))
        time.sleep(0.2)


def claim_vip() -> None:
    run("systemctl", "start", "keepalived")


def reboot(is_control_plane: bool) -> None:
    """In a moment, so that the answer gets out. The note that it was stopped goes with the reboot."""
    write(STOPPED, "")
    if is_control_plane:  # systemd would wait a minute for the API server
        halt()
    run("systemd-run", "--on-active=1", "--timer-property=AccuracySec=100ms", "systemctl", "reboot")


def clock() -> float:
    return time.time()
