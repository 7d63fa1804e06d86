# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Plans what a cluster's machines share."""

from __future__ import annotations

from ..._model.marks import Note, flag
from ..._model.resources import CONTROL_PLANE
from ..._spec.cluster import ClusterSpec, SecuritySpec
from ..._spec.rules import NODE_ROLES
from ..common.context import Context
from ..common.infrastructure import Infrastructure
from ..common.ledger import OWN_TAGS
from .api import api_notes, own_sources, plan_api
from .network import choose_network, plan_network
from .pod_network import pod_network_notes
from .pool_balancers import can_have_balancers, plan_pool_balancers, unlisted_balancers
from .security import (
    FOR_API,
    FOR_BALANCERS,
    cluster_rules,
    omitted_sources,
    plan_group,
    plan_rules,
)
from .widening import check_for_widening


def plan_cluster(ctx: Context, spec: ClusterSpec, infra: Infrastructure) -> None:
    """Turns `infra` from the cluster as it stands into the cluster as it will be."""
    ctx.owned.need("router")
    security = spec.security or SecuritySpec()
    attached_before = infra.note(Note.API_FLOATING)
    if spec.tags is not None:
        infra.tags = spec.tags
    tags = {OWN_TAGS: infra.tags}

    network = choose_network(ctx, spec.network, infra)
    notes = network.notes | api_notes(ctx, spec, infra, network)
    notes |= pod_network_notes(ctx, spec.kubernetes, infra, network)
    notes[Note.PROTECTED] = None if spec.protected is None else "1" if spec.protected else ""
    notes[Note.DESTROYING] = ""
    notes[Note.UNMANAGED] = None if security.managed is None else flag(not security.managed)
    notes[Note.HAS_BALANCERS] = "1" if can_have_balancers(ctx, spec, infra) else None
    start = len(ctx.plan.steps)
    infra.anchor = infra.groups[CONTROL_PLANE] = plan_group(ctx, CONTROL_PLANE, infra.anchor, notes, tags)
    noted = tuple(ctx.plan.since(start))  # without the anchor's note, no run would look for a balancer
    managed = not infra.note(Note.UNMANAGED)
    if security.managed is None and not managed and security.asks_for_rules:
        ctx.plan.refuse("security.managed", "is omitted, and the cluster has no managed groups to hold these rules")
    if managed:
        infra.groups["worker"] = plan_group(ctx, "worker", infra.groups.get("worker"), {}, tags)
    elif spec.kubernetes and infra.routed_pods:
        ctx.plan.warn(
            f"The routed pod network needs your own groups to admit all from the nodes and from {infra.routed_pods}."
        )

    outbound = plan_network(ctx, spec.network, network, infra, tags)
    api = plan_api(ctx, spec.api, infra, outbound, tags, attached_before)
    inside, way_out = own_sources(infra, outbound), bool(spec.load_balancers) and network.has_way_out(ctx)
    balanced = plan_pool_balancers(ctx, spec, infra, inside, tags, way_out=way_out, after=noted)
    rules, spared = cluster_rules(security, infra), omitted_sources(security)
    rules |= {FOR_API: api, FOR_BALANCERS: balanced}
    if not managed:
        rules, spared = {source: [] for source in rules}, []
    check_for_widening(ctx, infra, security.rules or ())
    if unlisted_balancers(spec, infra):
        spared.append(FOR_BALANCERS)
    plan_rules(ctx, infra, NODE_ROLES, rules, spared=spared)
