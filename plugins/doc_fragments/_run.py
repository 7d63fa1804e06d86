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
      - One line for each step.
notes:
  - Only resources that carry the collection's mark are changed or deleted; what you supplied is detached at most. Nova
    server groups and key pairs can hold no mark, and are known by the names that the collection gives them.
  - A call that has something to write first takes the cluster's lease, and waits while another run holds it. See
    M(capo.infra.os_capo_lease).
options:
  state:
    description: V(present), the default, or V(absent). With V(absent), the options that name the thing are enough.
    type: raw
  wait:
    description:
      - Boolean, V(true) by default. With V(false), the call takes every step that needs no waiting and returns the rest
        in RV(pending). Call again to go on.
    type: raw
  wait_until:
    description:
      - How long to wait. V(ready), the default, waits until every step is done. V(requested) returns once the last
        resource is asked for, while servers may still be booting.
    type: raw
  timeout:
    description:
      - Integer, 1 to 86400. Seconds for the whole call, V(1800) by default. A timeout undoes nothing; the next call
        goes on from there.
    type: raw
  concurrency:
    description: Integer, 1 to 64. The most requests in flight at once, V(10) by default.
    type: raw
  run_id:
    description:
      - Text, unique to one run, that lets several tasks share one lease. The lease then outlives the call; give it back
        with M(capo.infra.os_capo_lease).
    type: raw
  purge_volumes:
    description: Boolean, V(false) by default. When machines are removed, also delete the volumes that would be kept.
    type: raw
"""

    MACHINES = r"""
options:
  on_failure:
    description:
      - What becomes of a machine that fails to come up. V(rollback), the default, deletes what this call made for it.
        V(keep) leaves that for inspection, and the next call makes the server again.
    type: raw
  reuse_volumes:
    description:
      - Boolean, V(false) by default. Lets a machine take the data volumes kept from an earlier cluster of the same
        name. Otherwise the call is refused, so that old etcd data never returns unasked.
    type: raw
"""
