# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Run by ssh when a machine offers another host key than its SSH config holds: its server may have been replaced.

The arguments are a cloud's name, the cluster's location, the machine's name, and the name that ssh files its key under.
"""

from __future__ import annotations

import re
import sys

from ..module_utils._cloud.http import Http
from ..module_utils._cloud.reads import list_all
from ..module_utils._model.host_keys import stored_key
from ..module_utils._model.marks import mark_of
from ..module_utils._spec.connection import ConnectionSpec

_PATIENCE = 10  # seconds; a person waits for ssh


def main(cloud: str, location: str, machine: str, alias: str) -> None:
    project, _slash, region = location.partition("/")
    http = Http(ConnectionSpec(cloud=cloud or None, region_name=region or None), _PATIENCE)
    http.authenticate()
    for server in list_all(http, "server", {"name": f"^{re.escape(machine)}$"}):
        if server["tenant_id"] == project and mark_of("server", server) and (key := stored_key(server)):
            sys.stdout.write(f"{alias} {key}\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
