# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Which containerd a node runs: its image's, or upstream's build, which lies beside that and replaces none of it."""

from __future__ import annotations

import os
import re
import shlex
import shutil
from pathlib import Path
from typing import Any

from .containers import CTR, halt_all
from .downloads import ARCHITECTURE, download
from .system import MARK, StepFailed, attempt, control, numbers, run, write

_BUILDS = Path("/usr/local/lib/capo")
_ACTIVE = _BUILDS / "containerd"  # a link, if one of upstream's is in use
PROGRAMS = f"{_ACTIVE}/bin"
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_DROP_IN = "/etc/systemd/system/containerd.service.d/zz-capo-build.conf"  # after the image's own


def _program(build: str | None) -> str:
    """A `build` is the version of one of upstream's, or None for the image's."""
    if build:
        return f"{_BUILDS}/containerd-{build}/bin/containerd"
    return shutil.which("containerd", path=os.environ["PATH"].replace(PROGRAMS, SYSTEM_PATH)) or "containerd"


def _version(build: str | None) -> str:
    found = re.search(r"\d+\.\d+\.\d+", run(_program(build), "--version"))
    return found[0] if found else ""


def _active() -> str | None:
    return _ACTIVE.resolve().name.partition("-")[2] if _ACTIVE.exists() else None


def own_arguments() -> list[str]:
    """Those that the image's unit gives it."""
    commands = re.findall(r"(?m)^ExecStart=(\S.*)", attempt("systemctl", "cat", "containerd").stdout)
    return shlex.split(next((each for each in reversed(commands) if PROGRAMS not in each), ""))[1:]


def fetch_containerd(wish: dict[str, Any]) -> str | None:
    """Returns the build that the node is to run. Nothing that runs is touched."""
    if wish["version"]:
        build = None if wish["version"] == _version(None) else wish["version"]
    else:
        build = _active() if wish["keeps_its_build"] else None
        if numbers(_version(build)) < numbers(wish["least"]):
            build = wish["otherwise"]
    if build and not Path(_program(build)).exists():
        _unpack(build, wish["download_url"])
    if build != _active():
        run(_program(build), *own_arguments(), "config", "dump")
    return build


def _unpack(build: str, download_url: str) -> None:
    draft = _BUILDS / ".draft"
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    url = f"{download_url}/v{build}/containerd-{build}-linux-{ARCHITECTURE}.tar.gz"
    download(url, ".sha256sum", draft / "archive", "kubernetes.containerd")
    run("tar", "--extract", "--no-same-owner", f"--file={draft}/archive", f"--directory={draft}", "bin")
    (draft / "archive").unlink()
    run("sync", "--file-system", str(draft))
    draft.replace(_BUILDS / f"containerd-{build}")


def use_containerd(build: str | None) -> str | None:
    """Puts the old one back if the new does not start. Returns the new one's version, if it is another."""
    old = _active()
    if build == old:
        return None
    kubelet_runs = not attempt("systemctl", "is-active", "kubelet").returncode
    try:
        halt_all()  # another version may not take them over
        _select(build)
    except StepFailed as failure:
        _select(old)
        raise StepFailed(f"{failure}\ncontainerd {_version(old)} runs again.") from None
    finally:
        if kubelet_runs:
            attempt("systemctl", "start", "kubelet")
    return _version(build)


def _select(build: str | None) -> None:
    if build:
        run("ln", "--symbolic", "--force", "--no-dereference", f"containerd-{build}", str(_ACTIVE))
        command = shlex.join([f"{PROGRAMS}/containerd", *own_arguments()])
        write(
            _DROP_IN, f"{MARK}[Service]\nEnvironment=PATH={PROGRAMS}:{SYSTEM_PATH}\nExecStart=\nExecStart={command}\n"
        )
    else:
        Path(_DROP_IN).unlink(missing_ok=True)
        _ACTIVE.unlink(missing_ok=True)
    restart_containerd()


def restart_containerd() -> None:
    """Containers run on meanwhile. The service also starts when the part that Kubernetes needs does not."""
    run("systemctl", "daemon-reload")
    attempt("systemctl", "reset-failed", "containerd")
    control("restart", "containerd")
    if run(*CTR, "plugins", "list", "id==cri").split()[-1] != "ok":
        log = attempt("journalctl", "--unit=containerd", "--lines=200", "--output=cat").stdout
        said = re.findall(r".*failed to load plugin.*cri.*", log)[-1:]
        raise StepFailed(" ".join(["containerd's plugin cri did not start.", *said]))
