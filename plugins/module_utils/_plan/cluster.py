# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Plans what a cluster's machines share."""

from __future__ import annotations

from .._model.marks import Note
from .._spec.cluster import ClusterSpec, SecuritySpec
from .._spec.rules import NODE_ROLES
from .api import api_notes, plan_api
from .context import Context
from .estate import CONTROL_PLANE
from .ledger import OWN_TAGS
from .network import choose_network, plan_network
from .security import FOR_API, FOR_CLUSTER, allows_all, cluster_rules, plan_group, plan_rules
from .shared import Shared


def plan_cluster(ctx: Context, spec: ClusterSpec, shared: Shared) -> None:
    """Turns `shared` from the cluster as it stands into the cluster as it will be."""
    ctx.estate.need("router")
    security = spec.security or (None if shared.anchor else SecuritySpec())
    attached_before = shared.note(Note.API_FLOATING)
    if spec.tags is not None:
        shared.tags = spec.tags
    tags = {OWN_TAGS: shared.tags}

    network = choose_network(ctx, spec.network, shared)
    notes = network.notes | api_notes(ctx, spec, shared, network)
    notes[Note.PROTECTED] = None if spec.protected is None else "1" if spec.protected else ""
    notes[Note.UNMANAGED] = None if security is None else "" if security.managed else "1"
    shared.anchor = shared.groups[CONTROL_PLANE] = plan_group(ctx, CONTROL_PLANE, shared.anchor, notes, tags)
    managed = not shared.note(Note.UNMANAGED)
    if managed:
        shared.groups["worker"] = plan_group(ctx, "worker", shared.groups.get("worker"), {}, tags)

    outbound = plan_network(ctx, spec.network, network, shared, tags)
    api = plan_api(ctx, spec.api, shared, outbound, tags, attached_before)
    # With no word on security, the basic rules are repaired and no other is touched.
    basic = SecuritySpec(managed, allow_all_in_cluster=allows_all(shared))
    rules = {FOR_CLUSTER: cluster_rules(security or basic, shared), FOR_API: api if managed else []}
    plan_rules(ctx, shared, NODE_ROLES, rules, spared=() if security else (FOR_CLUSTER,))
