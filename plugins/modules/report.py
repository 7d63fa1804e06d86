# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: report
short_description: End a run of the collection's roles
version_added: 0.2.0
description:
  - The roles call it as their last task, also after a failure. Its options may change between releases.
  - It releases the run's lease, prints what changed and what to do next, writes the SSH config and the report on the
    controller, and sets the job's artifacts.
author:
  - capo.infra contributors (@capo-infra)
attributes:
  check_mode:
    description: Can run in check mode.
    support: full
    details:
      - It writes the report, and nothing else.
  diff_mode:
    description: Shows more when run in diff mode.
    support: full
    details:
      - It prints the values of each change.
options:
  name:
    description: The cluster's name.
    type: str
    required: true
  playbook:
    description: Which playbook ran.
    type: str
    required: true
  result:
    description: What its first call returned.
    type: dict
    required: true
  seen:
    description: The cluster as the run last read it.
    type: dict
  calls:
    description: What the calls of the run's last task returned.
    type: list
    elements: dict
  finished:
    description: The id of the last run that reached its end.
    type: str
  lease:
    description: The arguments of M(capo.infra.os_capo_lease).
    type: dict
  path:
    description: Where the report is written.
    type: str
  metrics_path:
    description: Where the metrics of a pass are written.
    type: str
  ssh_config_path:
    description: Where the SSH config is kept.
    type: str
  dest:
    description: Where an adoption wrote its definition.
    type: str
  fail_on_drift:
    description: Whether a status with findings fails.
    type: bool
  quiet:
    description: Whether to print nothing.
    type: bool
"""

EXAMPLES = r"""
- name: Read the cluster demo
  capo.infra.os_capo_plan:
    name: demo
    on_problem: warn
  register: found

- name: Show it as the playbook status does
  capo.infra.report:
    name: demo
    playbook: status
    result: "{{ found }}"
"""

RETURN = ""
