# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Answers the controller's calls: one line of JSON in, one line out."""

from __future__ import annotations

import fcntl
import json
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .control_plane import etcd, kubectl, read_files
from .facts import look
from .kubeadm import initialise, join, reset, restart_kubelet
from .prepare import prepare, pull_images
from .system import StepFailed

REPLY = "capo-reply:"  # a login script may print too
_ALONE: list[Callable[..., Any]] = [look, prepare, pull_images, initialise, join, reset, restart_kubelet]
_BESIDE_OTHERS: list[Callable[..., Any]] = [etcd, kubectl, read_files]
_CALLS = {each.__name__: each for each in _ALONE + _BESIDE_OTHERS}


def serve() -> None:
    os.umask(0o022)
    os.environ.update(LC_ALL="C.UTF-8", DEBIAN_FRONTEND="noninteractive", NEEDRESTART_SUSPEND="1")
    os.environ["PATH"] = f"/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:{os.environ.get('PATH', '')}"
    _reply({"result": None})
    for line in sys.stdin:
        name, arguments = json.loads(line)
        try:
            _reply({"result": _call(_CALLS[name], arguments)})
        except (StepFailed, OSError) as error:
            _reply({"failure": str(error)})


def _call(function: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    # A call goes on when its controller is killed. The next run waits for it here, and then sees its outcome.
    with Path("/run/capo.lock").open("w", encoding="utf-8") as lock:
        if function in _ALONE and arguments.get("booted", True):
            fcntl.flock(lock, fcntl.LOCK_EX)
        return function(**arguments)


def _reply(answer: dict[str, Any]) -> None:
    sys.stdout.write(f"\n{REPLY}{json.dumps(answer)}\n")
    sys.stdout.flush()
