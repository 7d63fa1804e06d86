#!/usr/bin/python
# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
from __future__ import annotations

DOCUMENTATION = r"""
module: os_capo_rehearsal
short_description: Try a backup and an upgrade on a throwaway copy of a cluster
version_added: 0.2.0
description:
  - Makes one control-plane machine as a cluster of its own, closes its egress, and restores a backup there. It then
    tries the definition's version, settings and add-ons, and destroys the copy.
  - It sends no write to the real cluster. It first clears what a killed call has left.
  - It takes a whole cluster definition, as M(capo.infra.os_capo_plan) does.
author:
  - capo.infra contributors (@capo-infra)
extends_documentation_fragment:
  - capo.infra._connection
  - capo.infra._options.os_capo_rehearsal
requirements:
  - OpenSSH's client
  - rclone and age, for a backup in a store
  - Helm 3.13 or newer, for an add-on that is a chart
attributes:
  check_mode:
    support: full
    details:
      - It reads the backup to its end, and checks the quota for the copy.
  diff_mode:
    support: full
    details:
      - One line for each change to the copy.
seealso:
  - module: capo.infra.os_capo_kubernetes
"""

EXAMPLES = r"""
- name: Try the upgrade to 1.36.4
  capo.infra.os_capo_rehearsal:
    cloud: mycloud
    name: demo
    machine_defaults: {image: ubuntu-24.04, flavor: m1.medium, key_name: mine}
    network: {cidr: 10.6.0.0/24}
    bastion: {ssh_user: ubuntu}
    pools: [{name: cp, role: control_plane, size: 3}]
    kubernetes: {version: 1.36.4}
    backup_path: demo.tar.gz
"""

RETURN = r"""
checks:
  description:
    - One entry for each step that passed, and one for each fault, as M(capo.infra.os_capo_kubernetes) returns them.
      The module succeeds either way, and the playbook C(capo.infra.rehearse) fails on any fault.
  type: list
  elements: dict
  returned: success
rehearsal:
  description:
    - The name of the C(copy), the place of the C(backup), and the versions C(from) and C(to).
    - Unless in check mode, also the C(seconds) that each step took, and the C(webhooks) that were turned off.
  type: dict
  returned: success
events:
  description: What was done, each with C(action), C(kind), C(name), C(reason) and C(time).
  type: list
  elements: dict
  returned: always
pending:
  description: The requests to the cloud that a failed call did not get to.
  type: list
  elements: dict
  returned: always
api_requests:
  description: For each service that was asked, the number of requests C(made), and how many of them C(failed).
  type: dict
  returned: always
problems:
  description: Every fault that was found, each after the path of its option if it has one.
  type: list
  elements: str
  returned: when the call is refused
"""

from ..module_utils._edge.module import run_module
from ..module_utils._jobs.rehearsal import REHEARSAL


def main() -> None:
    run_module(REHEARSAL)


if __name__ == "__main__":
    main()
