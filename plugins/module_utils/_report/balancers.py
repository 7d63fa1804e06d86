# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Load balancers as the modules return them."""

from __future__ import annotations

from .._model.snapshot import Record
from .._plan.cluster.members import member_records
from .._plan.cluster.octavia import listeners_of
from .._plan.common.context import Context
from .._plan.common.infrastructure import Balancer


def describe_balancer(ctx: Context, balancer: Balancer) -> Record:
    record, members = balancer.resource.record, member_records(ctx, balancer)
    floating = ctx.snapshot.by("floating_ip", "port_id").get(record["vip_port_id"], [{}])[0].get("floating_ip_address")
    return {
        "name": balancer.label or "api",
        "id": record["id"],
        "status": record["provisioning_status"],
        "provider": record["provider"],
        "address": floating or record["vip_address"],
        "private_ip": record["vip_address"],
        "floating_ip": floating,
        "pools": balancer.machine_pools,
        "listeners": [
            {
                "port": port,
                "members": sorted(map(_describe_member, members.get(port, ())), key=lambda each: each["name"]),
            }
            for port in listeners_of(ctx, balancer)
        ],
    }


def _describe_member(member: Record) -> Record:
    status = member["operating_status"] if member["admin_state_up"] else "DISABLED"
    return {"name": member["name"], "address": member["address"], "port": member["protocol_port"], "status": status}
