# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Plans a whole definition at once, and says which module calls would carry it out."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field

from .._model.marks import Note, Slot
from .._model.resources import CONTROL_PLANE
from .._model.snapshot import Record
from .._spec.cluster import ClusterSpec
from .._spec.pool import BASTION, BastionSpec, PoolSpec
from .._spec.problems import nearest
from .bastion import plan_bastion, plan_bastion_group, plan_bastion_removal
from .cluster.cluster import plan_cluster
from .common.context import Context
from .common.infrastructure import Infrastructure, read_infrastructure
from .machine.state import MachineDiff
from .pool.pool import PoolView, plan_pool, plan_pool_removal
from .pool.roll import RollRequest
from .teardown import plan_prune


@dataclass(frozen=True)
class Definition:
    """A part that is None, or a pool that is not listed, is left alone."""

    cluster: ClusterSpec | None
    bastion: BastionSpec | None
    bastion_absent: bool
    pools: list[PoolSpec]
    absent_pools: list[str]
    all_pool_names: Collection[str] | None  # None where only some are planned
    roll: bool
    named: Collection[str]  # machines to replace; if any, only these are
    gated: bool  # the user has said how nodes are drained and checked, or that they are not
    prune: bool


@dataclass
class Work:
    cluster: bool = False
    bastion: bool = False
    replace_bastion: bool = False
    pools: list[Record] = field(default_factory=list)
    diffs: dict[Slot, MachineDiff] = field(default_factory=dict)


def plan_definition(ctx: Context, definition: Definition) -> Work:
    ctx.owned.need(
        "server", "server_group", "volume", "router", "security_group", "network", "subnet", "port", "floating_ip"
    )
    infra, work, plan = read_infrastructure(ctx), Work(), ctx.plan
    if definition.roll and not (infra.anchor or ctx.owned.all("server")):
        plan.refuse("name", f"there is no cluster {ctx.cluster} in this project, so nothing can be rolled")

    def busy_since(start: tuple[int, int]) -> bool:
        return (len(plan.steps), len(plan.foreseen)) != start

    def now() -> tuple[int, int]:
        return len(plan.steps), len(plan.foreseen)

    start = now()
    if definition.bastion:
        if definition.cluster and definition.cluster.tags is not None:
            infra.tags = definition.cluster.tags
        plan_bastion_group(ctx, infra)
    work.bastion, start = busy_since(start), now()
    if definition.cluster:
        plan_cluster(ctx, definition.cluster, infra)
    work.cluster, start = busy_since(start), now()
    _plan_bastion(ctx, infra, definition, work)
    work.bastion |= busy_since(start)

    live = []
    for spec in sorted(definition.pools, key=lambda pool: pool.role != CONTROL_PLANE):
        start = now()
        named = [name for name in definition.named if _is_member(ctx, spec.name, name)]
        view = plan_pool(
            ctx, infra, spec, RollRequest(named, definition.roll and not definition.named, control_plane_too=True)
        )
        work.diffs |= {machine.current.slot: machine for machine in view.machines}
        live += _record(ctx, work, spec.name, view, busy=busy_since(start), roll=definition.roll)
    for name in definition.absent_pools:
        start = now()
        live += _record(
            ctx, work, name, plan_pool_removal(ctx, infra, name, f"pools[{name}]"), busy=busy_since(start), roll=False
        )
    start = now()
    if definition.prune:
        leaving = {step.machine for step in plan.steps if step.machine}
        plan_prune(ctx, infra, {*work.diffs, *leaving})
    work.cluster |= busy_since(start)
    _check_definition(ctx, definition, work, live)
    return work


def _is_member(ctx: Context, pool: str, name: str) -> bool:
    return name.removeprefix(f"{ctx.cluster}-{pool}-").isdigit() and name.startswith(f"{ctx.cluster}-{pool}-")


def _plan_bastion(ctx: Context, infra: Infrastructure, definition: Definition, work: Work) -> None:
    if definition.bastion:
        outdated, named = definition.roll and not definition.named, f"{ctx.cluster}-{BASTION}" in definition.named
        machine, work.replace_bastion = plan_bastion(ctx, infra, definition.bastion, outdated=outdated, named=named)
        work.diffs[machine.current.slot] = machine
    elif definition.bastion_absent:
        plan_bastion_removal(ctx, infra)


def _record(ctx: Context, work: Work, name: str, view: PoolView, *, busy: bool, roll: bool) -> list[str]:
    """Note a pool's work. Returns the live nodes that it takes down."""
    leaving = [each.slot.name for each in view.leaving if each.launched]
    # A replacement that a stopped roll left unchecked counts as arriving once more.
    new = [
        each for each in view.machines if each.needs_server or not each.current.launched or each.current.being_replaced
    ]
    arriving = [each.current.slot.name for each in new if each not in view.roll.targets]
    if busy:
        entry = {"name": name, "role": view.role, "leaving": leaving, "arriving": arriving}
        work.pools.append(entry | {"stages": _stages(ctx, view, leaving, arriving)[: None if roll else 1]})
    going = [*view.leaving, *(machine.current for machine in view.roll.targets)]
    return [each.slot.name for each in going if each.launched and not each.deleted]


def _stages(ctx: Context, view: PoolView, leaving: list[str], arriving: list[str]) -> list[Record]:
    """One os_server_group call each, with a drain before it and a health check after."""

    def stage(members: list[str], surge: int, leaving: list[str], arriving: list[str]) -> Record:
        names = {"members": members, "leaving": leaving, "arriving": arriving}
        return names | {"surge": surge, "peers": [], "spare_peers": 0}

    surge = view.roll.surge
    extras = [each.current.slot.name for each in view.machines if each.desired.surge]
    unchecked = [each.current.slot.name for each in view.machines if each.current.note(Note.REPLACES)]
    stages = [stage([name for name in unchecked if name in arriving], surge, leaving, sorted({*arriving, *extras}))]
    for batch in view.roll.batches:
        names = [machine.current.slot.name for machine in batch]
        stages.append(stage(names, surge, names, names))
        if view.role == CONTROL_PLANE and batch[0].current.healthy and not ctx.run.force:
            plane = {
                current.slot.name for current in (*ctx.owned.control_plane(), *(each.current for each in view.machines))
            }
            peers = sorted(plane - {*names, *leaving})
            stages[-1] |= {"peers": peers, "spare_peers": max(len(peers) - ((len(peers) + 1) // 2 + 1), 0)}
    return [*stages, stage([], 0, extras, [])]


def _check_definition(ctx: Context, definition: Definition, work: Work, live: list[str]) -> None:
    known = [slot.name for slot in work.diffs]
    for name in definition.named:
        if name not in known and not any(_is_member(ctx, spec.name, name) for spec in definition.pools):
            ctx.plan.refuse("replace_machines", f"the definition has no machine {name!r}; {nearest(name, known)}")
    if live and not definition.gated:
        ctx.plan.refuse(
            "",
            f"This run would take down {', '.join(live)}, and has no way to drain a node or to tell that a new one is "
            "healthy. Set capo_cluster_kubeconfig, capo_cluster_before_delete or capo_cluster_after_create; or set "
            "capo_cluster_cloud_only=true to go on with nothing drained or checked.",
        )
    if definition.all_pool_names is not None:
        standing = {each.mark.slot.pool for each in ctx.owned.all("server") if each.mark.slot.index is not None}
        for name in sorted(standing - set(definition.all_pool_names)):
            ctx.plan.warn(
                f"The pool {name} is not in the definition, and is left alone. List it with state: absent to remove it."
            )
