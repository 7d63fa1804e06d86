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
from ..module_utils._jobs.lease import KEEPER


def start_keeper(arguments: Mapping[str, Any], playbook: int) -> None:
    """It is at work long before the lease could end. The arguments may hold a password, so they go by pipe."""
    collections = str(Path(__file__).parents[__name__.count(".")])
    search_path = os.pathsep.join(filter(None, [collections, os.environ.get("PYTHONPATH")]))
    keeper = subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, str(playbook)],
        env=os.environ | {"PYTHONPATH": search_path},
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        text=True,
        start_new_session=True,
    )
    with keeper.stdin as pipe:  # type: ignore[union-attr]
        json.dump(arguments, pipe)


if __name__ == "__main__":
    call(KEEPER, json.load(sys.stdin), Host(abandoned=lambda: not is_running(int(sys.argv[1]))))
