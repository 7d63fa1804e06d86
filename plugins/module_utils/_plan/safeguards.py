# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""No node goes undrained, unproven, or with the only copy of a claim's data."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from .._model.gates import HOOK, READY, SAFEGUARDS, is_for_our_install
from .._model.local_volumes import against_discarding
from .._model.marks import Note
from .._model.resources import CONTROL_PLANE, CurrentMachine
from .common.context import Context
from .definition import Definition, DefinitionPlan
from .pool.pool import PoolPlan
from .pool.slots import as_it_applies, is_surge, members_of


def shrinks(ctx: Context, definition: Definition) -> bool:
    """Known before the pools are planned."""
    return bool(definition.absent_pools or definition.removed) or any(each < 0 for each in _growth(ctx, definition))


def _growth(ctx: Context, definition: Definition) -> Iterator[int]:
    for pool in (as_it_applies(ctx, each) for each in definition.pools):
        members = members_of(ctx, pool.name)
        size = pool.size if pool.size is not None else sum(bool(each.server) for each in members)
        yield size - sum(each.launched for each in members)
        if any(each.launched and is_surge(each) for each in members):
            yield -1


def with_its_gates_checked(ctx: Context, definition: Definition) -> Definition:
    """The playbook cluster waits for no node of another's Kubernetes, unless it goes on to drain some."""
    if shrinks(ctx, definition) and any(each > 0 for each in _growth(ctx, definition)):
        return replace(definition, gates=replace(definition.gates, checked=definition.gates.defined))
    return definition


def check_safeguards(ctx: Context, definition: Definition, planned: DefinitionPlan) -> None:
    if definition.under_way:
        return
    going = [each for pool in planned.pools for each in _going(pool)]
    adds = any(each.needs_server for pool in planned.pools for each in pool.machines)
    if planned.infrastructure.note(Note.INITIALISED) and not definition.install.kubernetes:
        if adds or going:
            ctx.plan.refuse(
                "kubernetes",
                "is omitted, but the collection manages this cluster's Kubernetes. Without it, new machines would "
                "stay blank and old ones would go with their data. Give capo_cluster_kubernetes",
            )
        return
    if going and definition.install.kubernetes and not planned.infrastructure.note(Note.INITIALISED):
        _check_for_an_unseen_cluster(ctx, going)
    _check_for_a_renamed_control_plane(ctx, definition, planned)
    _check_local_volumes(ctx, definition, going)
    if going and definition.kubeconfig and ctx.seen.unknown:
        ctx.plan.refuse("kubeconfig", f"{_names(going)} cannot be drained with it. {ctx.seen.unknown}")
    if not definition.cloud_only:
        _check_drain_and_proof(ctx, definition, planned, going)
        for pool in planned.pools:
            _check_omitted(ctx, definition, pool)


def _going(pool: PoolPlan) -> list[CurrentMachine]:
    """The machines whose booted servers are deleted."""
    machines = [*pool.leaving, *(each.current for each in pool.roll.targets)]
    if not pool.roll.surge_stays:
        machines += [each.current for each in pool.extras if each not in pool.roll.targets]
    return [each for each in machines if each.launched and not each.deleted]


def _names(machines: list[CurrentMachine]) -> str:
    return ", ".join(each.slot.name for each in machines)


def _check_drain_and_proof(
    ctx: Context, definition: Definition, planned: DefinitionPlan, going: list[CurrentMachine]
) -> None:
    if not going or READY in definition.gates.defined:
        return
    lacking = {}
    if not definition.before_delete:
        lacking["capo_cluster_before_delete"] = "to drain a node"
    if any(pool.roll.targets for pool in planned.pools) and HOOK not in definition.gates.defined:
        lacking["capo_cluster_after_create"] = "to tell that a new node is healthy"
    if lacking:
        ctx.plan.refuse(
            "",
            f"This run would take down {_names(going)}, and has no way {' or '.join(lacking.values())}. Set "
            f"capo_cluster_kubeconfig, or {' and '.join(lacking)}. For machines that are no nodes, set "
            "capo_cluster_cloud_only=true.",
        )


def _check_omitted(ctx: Context, definition: Definition, pool: PoolPlan) -> None:
    needed = set()
    if _going(pool):
        needed.add("before_delete")
        if not definition.install.kubernetes:
            needed.add("kubeconfig")
    if pool.roll.targets or any(each.needs_server for each in pool.machines):
        needed.add("after_create")
    noted = "".join(each.note(Note.SAFEGUARDS) for each in members_of(ctx, pool.name))
    for option in sorted(needed - definition.safeguards - definition.declined):
        if SAFEGUARDS[option] in noted:
            ctx.plan.refuse(
                option,
                "is omitted, but the machines were built with it. Give it again, or set "
                f"capo_cluster_{option}=false to do without",
            )


def _check_for_an_unseen_cluster(ctx: Context, going: list[CurrentMachine]) -> None:
    """Nothing is drained before our cluster has started, and machines from before `kubernetes` may hold another."""
    unseen = []
    for machine in (each for each in ctx.owned.control_plane() if each.launched):
        has_kubeconfig = SAFEGUARDS["kubeconfig"] in machine.note(Note.SAFEGUARDS)
        is_ours = is_for_our_install(machine.noted_gates, has_kubeconfig=has_kubeconfig)
        if machine.server and machine.server.id not in ctx.seen.blank and not is_ours:
            unseen.append(machine)
    if unseen:
        ctx.plan.refuse(
            "kubernetes",
            f"{_names(unseen)} stood before it was given, and cannot be reached by SSH to see that it holds no other "
            f"cluster. So {_names(going)} could go undrained. Mend the way there first, or leave "
            "capo_cluster_kubernetes out of this run",
        )


def _check_for_a_renamed_control_plane(ctx: Context, definition: Definition, planned: DefinitionPlan) -> None:
    standing = {each.slot.pool for each in ctx.owned.control_plane() if each.launched}
    unlisted = sorted(standing.difference(definition.all_pool_names or standing))
    for pool in planned.pools:
        if unlisted and pool.role == CONTROL_PLANE and pool.machines and pool.name not in standing:
            ctx.plan.refuse(
                f"pools[{pool.name}].name",
                f"the control plane is the pool {unlisted[0]}, which the definition lacks. A pool cannot be renamed: "
                "put the old name back, or list both",
            )


def _check_local_volumes(ctx: Context, definition: Definition, going: list[CurrentMachine]) -> None:
    if not going or definition.discard_local_volumes:
        return
    nodes = (ctx.health(each).node for each in going)
    if why := against_discarding([each.name for each in nodes if each], ctx.seen.local_volumes):
        ctx.plan.refuse("", why)
    if why := ctx.seen.volumes_unknown:
        ctx.plan.refuse(
            "",
            f"The volumes could not be listed, so {_names(going)} may hold the data of a claim. Allow the kubeconfig "
            f"to list PersistentVolumes, or set capo_cluster_discard_local_volumes=true. {why}",
        )
