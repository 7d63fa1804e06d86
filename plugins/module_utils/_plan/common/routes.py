# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Finds the way from a subnet to an external network."""

from __future__ import annotations

from ..._model.snapshot import Record
from .context import Context, Route

_INTERFACE_OWNERS = ("network:router_interface", "network:ha_router_replicated_interface")


def is_router_interface(port: Record) -> bool:
    return str(port["device_owner"]).startswith(_INTERFACE_OWNERS)


def interfaces_on(ctx: Context, subnet_id: str) -> list[Record]:
    ports = filter(is_router_interface, ctx.snapshot.all("port"))
    return [port for port in ports if any(fixed["subnet_id"] == subnet_id for fixed in port["fixed_ips"])]


def gateway_of(router: Record) -> str | None:
    return (router.get("external_gateway_info") or {}).get("network_id")


def routers_on(ctx: Context, subnet_id: str) -> list[Record]:
    attached = {port["device_id"] for port in interfaces_on(ctx, subnet_id)}
    return [router for router in ctx.snapshot.all("router") if router["id"] in attached]


def route_from(ctx: Context, subnet: Record) -> Route | None:
    """None where another project's router may be involved, which a member cannot see."""
    if subnet["id"] in ctx.routes:
        return ctx.routes[subnet["id"]]
    routers = routers_on(ctx, subnet["id"])
    if external := next(filter(None, map(gateway_of, routers)), None):
        return Route(external)
    hidden = subnet["project_id"] != ctx.snapshot.project_id or len(interfaces_on(ctx, subnet["id"])) > len(routers)
    return None if hidden else Route(None)


def external_networks(ctx: Context) -> list[Record]:
    return [network for network in ctx.snapshot.all("network") if network.get("router:external")]
