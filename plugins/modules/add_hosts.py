# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
from __future__ import annotations

DOCUMENTATION = r"""
module: add_hosts
short_description: Add a cluster's machines to the in-memory inventory
version_added: 0.2.0
description:
  - The roles call it. Its options may change between releases.
  - It does in one step what M(ansible.builtin.add_host) does in a loop over P(capo.infra.cluster_hosts#filter).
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
  cluster:
    description: The cluster, as JSON text, which Ansible passes on much faster than a mapping.
    type: str
    required: true
  ssh_user:
    description: As in the filter.
    type: str
  only_unknown:
    description: As in the filter.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Add a cluster's machines to the inventory
  capo.infra.add_hosts:
    cluster: "{{ capo_result | to_json }}"
"""

RETURN = ""
