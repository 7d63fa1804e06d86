# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What Octavia shows to be wrong with a load balancer."""

from __future__ import annotations

from ..._model.steps import is_later
from ..common.context import Context
from ..common.infrastructure import Balancer
from .members import member_records
from .octavia import FAIL_OVER, listeners_of, pools_of


def balancer_faults(ctx: Context, balancer: Balancer, *, with_health: bool) -> list[str]:
    """A member also fails its health check while nothing has been installed on it."""
    resource, faults = balancer.resource, []
    if is_later(resource.id):
        return []
    if resource.record["provisioning_status"] == "ERROR":
        faults.append(f"The load balancer {resource.name} is in ERROR. {FAIL_OVER}")
    pools = pools_of(ctx, balancer)
    parts = {f"listener {each.name}": each.record for each in listeners_of(ctx, balancer).values()}
    parts |= {f"pool {each.name}": each.record for each in pools.values()}
    members = {
        f"member {each['name']} of {pools[port].name}": each
        for port, records in member_records(ctx, balancer).items()
        for each in records
    }
    for name, record in (parts | members).items():
        if record.get("provisioning_status") == "ERROR":
            faults.append(f"The balancer's {name} is in ERROR. Delete it, and the playbook cluster makes it again.")
        elif with_health and name in members and record["operating_status"] == "ERROR":
            faults.append(f"The balancer's {name} fails its health check.")
    return faults
