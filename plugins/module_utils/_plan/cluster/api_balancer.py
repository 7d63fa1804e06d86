# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The API's load balancer, and who may connect to it."""

from __future__ import annotations

from collections.abc import Collection

from ..._model.kinds import BALANCER
from ..._model.marks import Note
from ..._model.steps import is_later
from ..._spec.cluster import ApiSpec
from ..common.context import Context
from ..common.infrastructure import Infrastructure
from ..common.ledger import Sources
from .balancer import DesiredBalancer, plan_balancer, provider_for, update_listener
from .balancer_faults import balancer_faults
from .members import plan_members, target_port
from .octavia import OVN, listeners_of, pools_of


def plan_api_balancer(
    ctx: Context, api: ApiSpec, infra: Infrastructure, always_allowed: list[str], tags: Sources
) -> None:
    if not infra.api_subnet or not ctx.lookup.has_service(BALANCER, "api.load_balancer"):
        return
    allowed = None if api.allowed_cidrs is None else [*api.allowed_cidrs, *always_allowed]
    held = pools_of(ctx, infra.balancer) if infra.balancer else {}  # an adopted one may lead to other ports
    desired = DesiredBalancer(
        api,
        "",
        infra.api_subnet,
        {port: target_port(port, held[port]) if port in held else port for port in infra.api_ports},
        allowed,
        tags,
        allowed_anew=[] if allowed is not None else _allowed_anew(ctx, api, infra, always_allowed),
        address=infra.note(Note.API_FIXED_IP),
        readyz_port=infra.api_ports[0] if infra.note(Note.POD_CIDR) else None,
    )
    infra.balancer = plan_balancer(ctx, desired)
    is_new = is_later(infra.balancer.resource.id)
    if is_new and api.allowed_cidrs and infra.note(Note.UNMANAGED) and not provider_for(ctx, api)[1]:
        ctx.plan.warn(
            "If this cloud's default provider is ovn, it refuses api.allowed_cidrs: name one in api.provider."
        )
    plan_members(ctx, infra)
    for fault in balancer_faults(ctx, infra.balancer, with_health=False):
        ctx.plan.warn(fault)


def _allowed_anew(ctx: Context, api: ApiSpec, infra: Infrastructure, always_allowed: list[str]) -> list[str]:
    """A new listener is as closed as the others. With none left, a restricted API must not come back open."""
    listeners = listeners_of(ctx, infra.balancer) if infra.balancer else {}
    if inherited := next((each.record.get("allowed_cidrs") for each in listeners.values()), None):
        return inherited
    if not infra.note(Note.API_RESTRICTED) or listeners.keys() >= set(infra.api_ports):
        return []
    if (infra.balancer.resource.record["provider"] if infra.balancer else provider_for(ctx, api)[0]) != OVN:
        ctx.plan.warn("The API's listeners are made again, and admit only the cluster: give api.allowed_cidrs again.")
    return always_allowed


def listed_sources(ctx: Context, infra: Infrastructure) -> set[str]:
    listeners = listeners_of(ctx, infra.balancer).values() if infra.balancer else ()
    return {cidr for each in listeners for cidr in each.record.get("allowed_cidrs") or ()}


def readmit(ctx: Context, infra: Infrastructure, old: Collection[str], new: Collection[str]) -> list[int]:
    """Swap the bastion's address on the listeners that admit only some."""
    balancer, start = infra.balancer, len(ctx.plan.steps)
    if balancer and infra.note(Note.API_RESTRICTED):
        for port, listener in list(listeners_of(ctx, balancer).items()):
            if cidrs := listener.record.get("allowed_cidrs"):
                update_listener(ctx, balancer, port, {}, (set(cidrs) - set(old)) | set(new) or cidrs)
    return ctx.plan.since(start)
