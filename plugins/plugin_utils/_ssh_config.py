# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The SSH config that a run leaves on the controller. It knows the run's login, and outlives another's roll."""

from __future__ import annotations

import shlex
import sys
from pathlib import Path

from ..module_utils._model.snapshot import Record
from ..module_utils._report.ssh import Route, host_block, routes

_COLLECTIONS = Path(__file__).parents[__name__.count(".")]
_ASK_THE_CLOUD = ("env", f"PYTHONPATH={_COLLECTIONS}", sys.executable, "-P", "-m", f"{__package__}._host_key_command")
# ssh also asks before it has seen a key. The cloud is asked only about one that is not on record.
_SCRIPT = 'echo "$0 $1 $2"; case $3 in NONE|"$2") ;; *) shift 3; "$@" "$0" || :;; esac'


def ssh_config_text(cluster: Record, user: str | None, key_file: str | None, cloud: str) -> str:
    """`cloud` is the name of an entry of clouds.yaml, or empty for the SDK's own choice."""
    identity = key_file and _word(str(Path(key_file).expanduser().absolute()))

    def block(route: Route) -> str:
        more = {"IdentityFile": identity}
        if route.host_key:
            ask = (*_ASK_THE_CLOUD, cloud, cluster["location"], route.machine["slot"])
            recorded = f"/bin/sh -c {_word(_SCRIPT)} {route.server_id} {route.host_key}"
            more["KnownHostsCommand"] = " ".join([recorded, "%K", *map(_word, ask)])
        return host_block(route, **more)

    return "\n".join(map(block, routes(cluster["machines"], user)))


def _word(text: str) -> str:
    """ssh splits words much as a shell does, and then fills in what follows a percent sign."""
    return shlex.quote(" ".join(text.splitlines())).replace("%", "%%")
