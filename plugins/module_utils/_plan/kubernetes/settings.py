# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Settings that must not reach a standing cluster: omitted ones, and those that would lose something."""

from __future__ import annotations

from dataclasses import replace

from ..._model.host_settings import CHANGING
from ..._model.observation import Observation
from ..._model.resources import CONTROL_PLANE
from ..._spec.cloud_controller import CloudControllerSpec
from ..._spec.kubernetes import JOIN, KUBELET, KubernetesSpec
from ..._spec.nodes import CONTROL_PLANE_TAINT, NodeSettings
from ..common.context import Context
from ..definition import Definition, DefinitionPlan
from ..pool.pool import PoolPlan
from .access import booting

_WITHOUT = {"proxy": "false", "containerd": "false", "trusted_cas": "[]", "registries": "[]", "files": "[]"}


def check_settings(ctx: Context, definition: Definition, planned: DefinitionPlan, spec: KubernetesSpec) -> None:
    seen = ctx.seen
    if definition.under_way or not seen.version:
        return
    if seen.moved_data and not definition.restore:
        ctx.plan.refuse("kubernetes.kubeadm_config", seen.moved_data)
    if seen.unrecorded and planned.turns:
        ctx.plan.refuse(
            "kubernetes.kubeadm_config",
            f"lacks what the control plane runs with, and kubeadm would drop that: {'; '.join(seen.unrecorded)}. Add "
            "each to the ClusterConfiguration's extraArgs or extraVolumes",
        )
    for key, none in _omitted(seen, spec).items():
        _refuse(ctx, f"kubernetes.{key}", "the cluster was given one", f"{key}: {none}")
    for pool in planned.pools:
        if pool.roll.targets or any(each.needs_server for each in pool.machines):
            _check_labels(ctx, pool, definition.node_settings.get(pool.name, NodeSettings()))
    _check_hosts(ctx, definition, planned, spec)


def _omitted(seen: Observation, spec: KubernetesSpec) -> dict[str, str]:
    """With what says that there is to be none. The cluster holds only digests, so these are tried."""
    spec = replace(spec, image_repository=seen.image_repository or spec.image_repository)
    plain, controlled = (replace(spec, cloud_controller=each).settings for each in (None, CloudControllerSpec()))
    joined_with = {node.settings.get(JOIN) for node in seen.nodes.values()} - {None, ""}
    found = {}
    if spec.image_repository != KubernetesSpec().image_repository:
        found["image_repository"] = KubernetesSpec().image_repository
    if controlled[JOIN] in joined_with:
        found["cloud_controller"] = "false"
    shared = (seen.settings.get(key, plain[key]) != plain[key] for key in (CONTROL_PLANE, KUBELET))
    if any(shared) or seen.own_addons_were_set or joined_with - {plain[JOIN], controlled[JOIN]}:
        found["kubeadm_config"] = "[]"
    return {key: none for key, none in found.items() if key not in spec.given}


def _check_labels(ctx: Context, pool: PoolPlan, settings: NodeSettings) -> None:
    usual = [CONTROL_PLANE_TAINT.identity] if pool.role == CONTROL_PLANE else []
    nodes = (ctx.health(each.current).node for each in pool.machines)
    for node in (each for each in nodes if each and each.joined):
        if settings.labels is None and node.own_labels:
            _refuse(ctx, f"pools[{pool.name}].labels", "a new node would lack those of its pool", "labels: {}")
        if settings.taints is None and node.own_taints is not None and list(node.own_taints) != usual:
            _refuse(ctx, f"pools[{pool.name}].taints", "a new node would differ from its pool", "taints: []")


def _check_hosts(ctx: Context, definition: Definition, planned: DefinitionPlan, spec: KubernetesSpec) -> None:
    """A standing machine keeps a setting that is omitted, but a new one would lack it."""
    pools = {each.current.slot.pool for each in booting(planned) if each is not planned.bastion}
    for machine in ctx.owned.machines() if pools else ():
        node, pool = ctx.health(machine).node, machine.slot.pool
        for key in (key for key, note in (node.host if node else {}).items() if note != CHANGING):
            if key in _WITHOUT and key not in spec.given:
                _refuse(ctx, f"kubernetes.{key}", "a new node would lack what others have", f"{key}: {_WITHOUT[key]}")
            elif key == "kubelet" and pool in pools and definition.node_settings[pool].kubelet is None:
                _refuse(ctx, f"pools[{pool}].kubelet", "a new node would differ from its pool", "kubelet: {}")


def _refuse(ctx: Context, where: str, why: str, none: str) -> None:
    ctx.plan.refuse(where, f"is omitted, but {why}. Give it again, or write `{none}` to do without")
