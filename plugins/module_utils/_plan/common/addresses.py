# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Private addresses: whether a chosen one can be had, and how many are left."""

from __future__ import annotations

import ipaddress
from collections.abc import Collection, Sequence

from ..._model.snapshot import Record
from .context import Context


def subnet_holding(address: str, subnets: Sequence[Record]) -> Record | None:
    return next((each for each in subnets if ipaddress.ip_address(address) in ipaddress.ip_network(each["cidr"])), None)


def check_fixed_ip(
    ctx: Context, where: str, address: str, subnets: Sequence[Record], claimant: str, own_ports: Collection[str]
) -> None:
    subnet = subnet_holding(address, subnets)
    if not subnet:
        ctx.plan.refuse(where, f"{address} is not in {' or '.join(each['cidr'] for each in subnets) or 'any subnet'}")
        return
    network = ipaddress.ip_network(subnet["cidr"])
    reserved = [network[0], subnet.get("gateway_ip", network[1]), network[-1] if network.version == 4 else None]
    if address in map(str, reserved):
        ctx.plan.refuse(where, f"{address} is the network, gateway or broadcast address of {network}")
    ctx.claim(f"{address} on {subnet['id']}", claimant, where)
    taken = {"subnet_id": subnet["id"], "ip_address": address}
    for port in ctx.snapshot.all("port"):
        if taken in port["fixed_ips"] and port["id"] not in own_ports:
            ctx.plan.refuse(where, f"{address} is in use by the port {port['name'] or 'unnamed'} ({port['id']})")


def free_addresses(ctx: Context, subnet: Record) -> int:
    """At most this many: a member does not see other projects' ports."""
    if "allocation_pools" not in subnet:  # not made yet: less the network, gateway, broadcast and DHCP addresses
        return ipaddress.ip_network(subnet["cidr"]).num_addresses - 4
    pools = [
        (ipaddress.ip_address(each["start"]), ipaddress.ip_address(each["end"])) for each in subnet["allocation_pools"]
    ]
    ranges = [range(int(start), int(end) + 1) for start, end in pools]
    current = (
        fixed for port in ctx.snapshot.all("port") for fixed in port["fixed_ips"] if fixed["subnet_id"] == subnet["id"]
    )
    used = sum(any(int(ipaddress.ip_address(fixed["ip_address"])) in each for each in ranges) for fixed in current)
    return sum(each.stop - each.start for each in ranges) - used
