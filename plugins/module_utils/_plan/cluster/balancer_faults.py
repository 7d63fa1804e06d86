# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What Octavia shows to be wrong with the API's load balancer."""

from __future__ import annotations

from ..._model.snapshot import Query
from ..._model.steps import is_later
from ..common.context import Context
from ..common.infrastructure import Infrastructure

FAIL_OVER = "Have an admin fail it over with `openstack loadbalancer failover`, or delete it and run again."


def balancer_faults(ctx: Context, infra: Infrastructure, *, with_health: bool) -> list[str]:
    """A member also fails its health check while no API server has been installed on it."""
    if not infra.balancer or is_later(infra.balancer.resource.id):
        return []
    balancer, faults = infra.balancer.resource, []
    if balancer.record["provisioning_status"] == "ERROR":
        faults.append(f"The load balancer {balancer.name} is in ERROR. {FAIL_OVER}")
    ctx.owned.need("listener", "balancer_pool")
    pools = ctx.owned.all("balancer_pool")
    queries = {pool.name: Query.of("member", pool=pool.id) for pool in pools}
    ctx.snapshot.need(queries.values())
    parts = {f"listener {each.name}": each.record for each in ctx.owned.all("listener")}
    parts |= {f"pool {each.name}": each.record for each in pools}
    members = {
        f"member {each['name']} of {pool}": each for pool in queries for each in ctx.snapshot.read(queries[pool])
    }
    for name, record in (parts | members).items():
        if record["provisioning_status"] == "ERROR":
            faults.append(f"The balancer's {name} is in ERROR. Delete it, and the playbook cluster makes it again.")
        elif with_health and name in members and record["operating_status"] == "ERROR":
            faults.append(f"The balancer's {name} fails its health check.")
    return faults
