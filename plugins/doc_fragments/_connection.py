# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
requirements:
  - Python 3.11 or later
  - openstacksdk 1.0 or later
  - Nova with microversion 2.53 or later
attributes:
  action_group:
    description: Use C(group/capo.infra.openstack) in C(module_defaults) to set defaults for this module.
    support: full
    membership:
      - capo.infra.openstack
  check_mode:
    description: Can run in check mode and say what would change.
  diff_mode:
    description: Returns what has changed, or would change, when run in diff mode.
notes:
  - The module checks its options itself, and reports all faults together before its first write.
  - A blank value counts as omitted. A number or a boolean may be given as text, and a list of plain values as text with
    commas. A list holds at most 5000 entries, unless its option says less.
  - A I(reference) is a name, an id, or a filter. A filter is a mapping whose keys must all hold, out of C(name), C(id),
    C(project_id), C(description), C(tags), C(tags_any), C(not_tags) and C(not_tags_any). For a subnet it also takes
    C(cidr), C(ip_version), C(gateway_ip), C(ipv6_address_mode) and C(ipv6_ra_mode). For an image, C(newest=true) picks
    the latest of several matches.
"""
