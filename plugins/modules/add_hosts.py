# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
from __future__ import annotations

DOCUMENTATION = r"""
module: add_hosts
short_description: Add many hosts to the in-memory inventory in one step
version_added: 0.2.0
description:
  - It does what a loop over M(ansible.builtin.add_host) does, in a fraction of the time.
author:
  - capo.infra contributors (@capo-infra)
attributes:
  check_mode:
    description: Can run in check mode.
    support: full
    details:
      - It adds the hosts then too.
  diff_mode:
    description: Shows more when run in diff mode.
    support: none
options:
  hosts:
    description: The arguments of M(ansible.builtin.add_host), by each host's name.
    type: dict
    required: true
"""

EXAMPLES = r"""
- name: Add a cluster's machines to the inventory
  capo.infra.add_hosts:
    hosts: "{{ capo_result | capo.infra.cluster_hosts(by_name=true) }}"
"""

RETURN = ""
