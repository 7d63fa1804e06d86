# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
attributes:
  check_mode:
    support: full
    details:
      - RV(pending) lists the steps that a real run would take. Nothing is written.
  diff_mode:
    support: full
    details:
      - One line for each step. In check mode, the old and new values stand under it.
notes:
  - Only resources that carry the collection's mark are changed or deleted; what you supplied is detached at most. Nova
    server groups and key pairs can hold no mark, and are known by the names that the collection gives them.
  - A call that has something to write first takes the cluster's lease, and waits while another run holds it. See
    M(capo.infra.os_capo_lease).
"""
