# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Run by ssh when a machine offers another host key than its SSH config holds: its server may have been replaced.

The arguments are a cloud's name, the cluster's location, the machine's name, and the name that ssh files its key under.
"""

from __future__ import annotations

import re
import sys


def main(cloud: str, location: str, machine: str, alias: str) -> None:
    import openstack

    project, _slash, region = location.partition("/")
    connection = openstack.connect(cloud=cloud or None, region_name=region or None)
    named = connection.compute.servers(name=f"^{re.escape(machine)}$")
    for server in (each for each in named if each.project_id == project and "capo:mark" in each.metadata):
        pieces = (text for name, text in sorted(server.metadata.items()) if name.startswith("capo:host_key"))
        sys.stdout.write(f"{alias} {''.join(pieces)}\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
