# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The pools that scale by themselves, and the nodes that each would make."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from ..._model.care import PoolRecord
from ..._model.marks import digest
from ..._model.resources import CurrentMachine
from ..._model.scheduling import CPU, DISK, HOSTNAME, MEMORY, NODE_NAME, PODS, ZONE_LABEL, Bin, NodeShape
from ..._model.snapshot import Record
from ..._spec.kubernetes import KubernetesSpec
from ..._spec.machine import MachineSpec
from ..._spec.nodes import NodeSettings
from ..._spec.pool import AutoscaleSpec, PoolSpec
from ..common.context import Context
from ..common.lookup import Lookup
from ..definition import Definition
from ..pool.slots import is_filled, members_of

_ZONE_LABELS = (ZONE_LABEL, "topology.cinder.csi.openstack.org/zone", "failure-domain.beta.kubernetes.io/zone")
_UNKNOWN_FROM_A_FLAVOR = frozenset((*_ZONE_LABELS, "kubernetes.io/arch", "topology.kubernetes.io/region"))
# A guess that errs low: the kernel takes some memory, and the kubelet keeps some for the system and for evictions.
_USABLE_MEMORY, _KEPT_MEMORY, _KEPT_CPU, _USABLE_DISK, _MOST_PODS = 0.95, 612 * 2**20, 200, 0.8, 110


@dataclass(frozen=True)
class ScaledPool:
    spec: PoolSpec
    rules: AutoscaleSpec
    members: Sequence[CurrentMachine]
    record: PoolRecord

    @property
    def name(self) -> str:
        return self.spec.name

    @cached_property
    def size(self) -> int:
        return sum(map(is_filled, self.members))


def scaled_pools(ctx: Context, definition: Definition) -> list[ScaledPool]:
    pools = []
    for spec in definition.pools:
        if spec.autoscale:
            template = spec.template or MachineSpec()
            ours = digest([template.image, template.flavor, template.user_data, definition.node_settings[spec.name]])
            record = PoolRecord.parse(ctx.seen.demand.records.get(spec.name), ours)
            pool = ScaledPool(spec, spec.autoscale, members_of(ctx, spec.name), record)
            pools.append(replace(pool, record=_with_its_nodes(ctx, pool)))
    return pools


def _flavor_of(ctx: Context, pool: ScaledPool) -> Record | None:
    ref = pool.spec.template and pool.spec.template.flavor
    return Lookup(ctx.snapshot, lambda where, what: None).one("flavor", ref) if ref else None


def _with_its_nodes(ctx: Context, pool: ScaledPool) -> PoolRecord:
    """Its record, with what all its working nodes of the template's flavor have."""
    flavor, shapes = _flavor_of(ctx, pool), []
    for machine in pool.members:
        health = ctx.health(machine)
        if health.is_working and health.node and flavor:
            is_current = machine.servers[0].record["flavor"].get("original_name") == flavor["name"]
            shapes += [ctx.seen.demand.nodes[health.node.name]] if is_current else []
    if not shapes:
        return pool.record
    shared = set.intersection(*(set(each.labels.items()) for each in shapes))
    labels = {key: text for key, text in shared if key not in (HOSTNAME, NODE_NAME, *_ZONE_LABELS)}
    allocatable = {key: min(each.allocatable.get(key, 0) for each in shapes) for key in shapes[0].allocatable}
    return replace(pool.record, labels=labels, allocatable=allocatable)


def shapes_of(ctx: Context, definition: Definition, pool: ScaledPool) -> dict[str | None, NodeShape]:
    """Of a new node, by its zone. Under None is one that goes wherever the pool puts it."""
    settings, template = definition.node_settings[pool.name], pool.spec.template or MachineSpec()
    if not (flavor := _flavor_of(ctx, pool)):
        return {}
    labels = {"kubernetes.io/os": "linux", **pool.record.labels, **(settings.labels or {}), HOSTNAME: ""}
    if not pool.record.labels and (definition.install.kubernetes or KubernetesSpec()).cloud_controller:
        labels["node.kubernetes.io/instance-type"] = flavor["name"]
    taints = [each.body() for each in settings.taints or () if each.effect != "PreferNoSchedule"]
    shape = NodeShape(labels, taints, pool.record.allocatable or _estimate(flavor, template, settings))
    unknown = (frozenset(_ZONE_LABELS) if pool.record.labels else _UNKNOWN_FROM_A_FLAVOR).difference(labels)
    if not (zones := pool.spec.availability_zones or tuple(filter(None, [template.availability_zone]))):
        return {None: replace(shape, open_labels=unknown)}
    shape = replace(shape, open_labels=unknown.difference(_ZONE_LABELS))
    return {
        zone: replace(shape, labels=dict.fromkeys(_ZONE_LABELS if zone else (), zone or "") | labels)
        for zone in (None, *zones)
    }


def _estimate(flavor: Record, template: MachineSpec, settings: NodeSettings) -> dict[str, float]:
    disk = template.root_volume.size if template.root_volume else flavor["disk"]
    return {
        CPU: flavor["vcpus"] * 1000 - _KEPT_CPU,
        MEMORY: flavor["ram"] * 2**20 * _USABLE_MEMORY - _KEPT_MEMORY,
        DISK: disk * 2**30 * _USABLE_DISK,
        PODS: (settings.kubelet or {}).get("maxPods", _MOST_PODS),
    }


def standing_bins(ctx: Context) -> dict[str, Bin]:
    """The nodes that take pods, by name. Those that we do not know as machines count too."""
    demand = ctx.seen.demand
    bins = {name: Bin(shape) for name, shape in demand.nodes.items()}
    for pod in (each for each in demand.pods if each.node in bins):
        bins[pod.node].add(pod)
    out = (health.node for health in map(ctx.health, ctx.owned.machines()) if not health.is_working)
    lost = {*ctx.seen.stale_nodes, *(each.name for each in out if each)}
    return {name: each for name, each in bins.items() if name not in lost}
