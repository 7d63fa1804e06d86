# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""A process that renews a run's lease while drains and hooks run, and ends with the playbook."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..module_utils._apply.engine import Host
from ..module_utils._edge.ancestors import is_running
from ..module_utils._jobs.call import call
from ..module_utils._jobs.lease import KEEPER, KEEPER_STARTED


def start_keeper(arguments: Mapping[str, Any], playbook: int) -> str | None:
    """Returns why it could not start, or None once it renews. The arguments may hold a password, so go by pipe."""
    collections = str(Path(__file__).parents[__name__.count(".")])
    search_path = os.pathsep.join(filter(None, [collections, os.environ.get("PYTHONPATH")]))
    command = [sys.executable, "-P", "-m", __name__, str(playbook)]
    try:
        keeper = subprocess.Popen(
            command,
            env=os.environ | {"PYTHONPATH": search_path},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )
        answer = keeper.communicate(json.dumps(arguments))[0].strip()
    except OSError as error:
        return str(error)
    last_line = answer.rpartition("\n")[2]
    return None if last_line == KEEPER_STARTED else last_line or "It ended without a word."


def _keep(arguments: Mapping[str, Any], playbook: int) -> None:
    """The task waits for the first process and for the end of the output, and the second process lives on."""
    if os.fork():
        return

    def report(text: str) -> None:
        os.write(sys.stdout.fileno(), f"{text}\n".encode())
        nowhere = os.open(os.devnull, os.O_WRONLY)
        for stream in (sys.stdout, sys.stderr):
            os.dup2(nowhere, stream.fileno())

    result = call(KEEPER, arguments, Host(log=report, abandoned=lambda: not is_running(playbook)))
    if result.get("failed"):
        report(" ".join(result["msg"].split()))


if __name__ == "__main__":
    _keep(json.load(sys.stdin), int(sys.argv[1]))
