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

from .runtime import PROGRAMS, SYSTEM_PATH
from .system import LOCK, StepFailed

REPLY = "capo-reply:"  # a login script may print too


def serve() -> None:
    os.umask(0o022)
    os.environ.update(LC_ALL="C.UTF-8", DEBIAN_FRONTEND="noninteractive", NEEDRESTART_SUSPEND="1")
    os.environ["PATH"] = f"{PROGRAMS}:{SYSTEM_PATH}:{os.environ.get('PATH', '')}"
    _reply({"result": None})
    for line in sys.stdin:
        module, name, arguments, alone = json.loads(line)
        try:
            _reply({"result": _call(getattr(sys.modules[f"{__package__}.{module}"], name), arguments, alone)})
        except (StepFailed, OSError) as error:
            _reply({"failure": str(error)})


def _call(function: Callable[..., Any], arguments: dict[str, Any], alone: bool) -> Any:
    # A call goes on when its controller is killed. The next run waits for it here, and then sees its outcome.
    with Path(LOCK).open("w", encoding="utf-8") as lock:
        if alone:
            fcntl.flock(lock, fcntl.LOCK_EX)
        return function(**arguments)


def _reply(answer: dict[str, Any]) -> None:
    sys.stdout.write(f"\n{REPLY}{json.dumps(answer)}\n")
    sys.stdout.flush()
