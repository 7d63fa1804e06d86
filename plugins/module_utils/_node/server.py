# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Answers the controller's calls: one line of JSON in, one line out. Those that only ask run side by side."""

from __future__ import annotations

import fcntl
import gc
import json
import os
import sys
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from .runtime import PROGRAMS, SYSTEM_PATH
from .system import LOCK, StepFailed

REPLY = "capo-reply:"  # a login script may print too
_AT_ONCE = 6
_output = threading.Lock()


def serve() -> None:
    os.umask(0o022)
    gc.set_threshold(100_000)  # a page of pods is many objects, and none is garbage yet
    os.environ.update(LC_ALL="C.UTF-8", DEBIAN_FRONTEND="noninteractive", NEEDRESTART_SUSPEND="1")
    os.environ["PATH"] = f"{PROGRAMS}:{SYSTEM_PATH}:{os.environ.get('PATH', '')}"
    _reply(0, {"result": None})
    with ThreadPoolExecutor(1) as changing, ThreadPoolExecutor(_AT_ONCE) as asking:
        for line in sys.stdin:
            number, module, name, arguments, alone = json.loads(line)
            (changing if alone else asking).submit(_answer, number, module, name, arguments, alone)


def _answer(number: int, module: str, name: str, arguments: dict[str, Any], alone: bool) -> None:
    try:
        # A call goes on when its controller is killed. The next run waits for it here, and then sees its outcome.
        with Path(LOCK).open("w", encoding="utf-8") as lock:
            if alone:
                fcntl.flock(lock, fcntl.LOCK_EX)
            result = getattr(sys.modules[f"{__package__}.{module}"], name)(**arguments)
        _reply(number, {"result": result})
    except (StepFailed, OSError) as error:
        _reply(number, {"failure": str(error)})
    except Exception:  # or the controller would wait for ever
        _reply(number, {"failure": " ".join(traceback.format_exc().splitlines()[-3:])})


def _reply(number: int, answer: dict[str, Any]) -> None:
    line = f"\n{REPLY}{json.dumps({'number': number, **answer})}\n"
    with _output:
        sys.stdout.write(line)
        sys.stdout.flush()
