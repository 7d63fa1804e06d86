# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Plans the cloud's side of a whole definition."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from .._model.gates import GATE_OPTIONS, READY, Gates
from .._model.marks import Slot
from .._model.resources import CONTROL_PLANE
from .._spec.cluster import ClusterSpec
from .._spec.install import InstallSpec
from .._spec.nodes import NodeSettings
from .._spec.pool import BASTION, BastionSpec, PoolSpec
from .._spec.problems import nearest
from .bastion import plan_bastion, plan_bastion_group, plan_bastion_removal
from .cluster.cluster import plan_cluster
from .common.context import Context
from .common.infrastructure import Infrastructure, read_infrastructure
from .machine.state import MachineDiff
from .orphans import plan_prune
from .pool.pool import PoolPlan, plan_pool, plan_pool_removal
from .pool.quorum import Quorum, check_quorum, check_shrink
from .pool.request import NodeNeeds, RollRequest
from .pool.roll import Turn

CLUSTER, ORPHANS = "the cluster", "the orphans"  # as subjects of steps; no machine's name holds a space


def pool_subject(name: str) -> str:
    return f"the pool {name}"


@dataclass(frozen=True)
class OwnKubeconfig:
    path: str
    context: str | None
    kubectl: str | None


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
    outdated: bool  # all outdated machines are replaced
    named: Collection[str]  # these are replaced, outdated or not
    removed: Collection[str]  # these go when their pool shrinks
    gates: Gates
    safeguards: frozenset[str]  # the options that drain and prove nodes, as far as this run uses them
    cloud_only: bool
    prune: bool
    install: InstallSpec
    node_settings: Mapping[str, NodeSettings]  # of the pools above
    dns_name: str | None
    restore: bool
    under_way: bool  # the run has begun, and this plan only reads how far it has come
    kubeconfig: OwnKubeconfig | None = None  # of a Kubernetes that others installed
    left_to_cluster: ClusterSpec | None = None  # a roll leaves this part alone, and says what it would need
    spared_pools: Collection[str] = ()  # they are marked absent, and a roll leaves them alone
    declined: frozenset[str] = frozenset()  # the safeguards that are given as false
    discard_local_volumes: bool = False
    only_pools: Collection[str] | None = None

    patch: bool = False  # the run does nothing else
    maintain: bool = False  # nor does this one

    @property
    def before_delete(self) -> bool:
        return "before_delete" in self.safeguards

    @property
    def applies_addons(self) -> bool:
        return self.cluster is not None or self.is_a_whole_roll

    @property
    def is_a_whole_roll(self) -> bool:
        return self.outdated and self.only_pools is None

    @property
    def covers_the_bastion(self) -> bool:
        """One that stands, even where the definition is silent on it."""
        return not self.bastion_absent and (self.only_pools is None or BASTION in self.only_pools)

    def leads(self, ctx: Context) -> bool:
        """Whether it rolls the whole control plane, and so may change what all nodes share."""
        standing = {each.slot.pool for each in ctx.owned.control_plane()}
        return self.outdated and standing <= {pool.name for pool in self.pools}


@dataclass
class DefinitionPlan:
    """What was found and chosen, and which parts have work."""

    infrastructure: Infrastructure  # as it will be
    cluster_has_work: bool = False
    bastion_has_work: bool = False
    bastion: MachineDiff | None = None
    replace_bastion: bool = False
    pools: list[PoolPlan] = field(default_factory=list)  # the control plane first, and the absent last
    turns: list[Turn] = field(default_factory=list)  # of the control plane, in order
    quorums: dict[Slot, Quorum] = field(default_factory=dict)
    prunes: bool = False

    @property
    def diffs(self) -> dict[Slot, MachineDiff]:
        machines = [each for pool in self.pools for each in pool.machines + pool.extras]
        return {each.current.slot: each for each in (*filter(None, [self.bastion]), *machines)}


def plan_network_and_bastion(ctx: Context, definition: Definition) -> DefinitionPlan:
    """The part that needs no look at Kubernetes, and that says whether there is a way to take one."""
    ctx.owned.need(
        "server", "server_group", "volume", "router", "security_group", "network", "subnet", "port", "floating_ip"
    )
    infra = read_infrastructure(ctx)
    planned = DefinitionPlan(infra)
    if definition.roll and not (infra.anchor or ctx.owned.all("server")):
        ctx.plan.refuse("name", f"there is no cluster {ctx.cluster} in this project, so nothing can be rolled")
    _plan_cluster_and_bastion(ctx, infra, definition, planned)
    return planned


def plan_definition(ctx: Context, definition: Definition, nodes: NodeNeeds | None = None) -> DefinitionPlan:
    planned = plan_network_and_bastion(ctx, definition)
    infra = planned.infrastructure
    named, removed = map(ctx.owned.slot_names, (definition.named, definition.removed))
    definition = replace(definition, named=named, removed=removed)
    for spec in sorted(definition.pools, key=lambda pool: pool.role != CONTROL_PLANE):
        named, removed = (
            [name for name in names if _pool_of(ctx, name) == spec.name]
            for names in (definition.named, definition.removed)
        )
        request = RollRequest(named, outdated=definition.outdated, gates=definition.gates, removed=removed, nodes=nodes)
        with ctx.plan.concerning(pool_subject(spec.name)):
            planned.pools.append(plan_pool(ctx, infra, spec, request))
    for name in definition.absent_pools:
        with ctx.plan.concerning(pool_subject(name)):
            planned.pools.append(plan_pool_removal(ctx, infra, name, f"pools[{name}]"))
    if definition.prune:
        start = ctx.plan.length
        with ctx.plan.concerning(ORPHANS):
            spared = {*planned.diffs, *(step.machine for step in ctx.plan.steps if step.machine)}
            if (chosen := definition.only_pools) is not None:
                spared.update(each.slot for each in ctx.owned.machines() if each.slot.pool not in chosen)
            plan_prune(ctx, infra, spared)
        planned.prunes = ctx.plan.length > start
    _order_control_plane(ctx, definition, planned)
    _plan_proofs(ctx, definition.gates, planned)
    _check_definition(ctx, definition, planned)
    return planned


def _pool_of(ctx: Context, machine: str) -> str | None:
    prefix, index = machine.rpartition("-")[::2]
    if index.isdigit() and prefix.startswith(f"{ctx.cluster}-"):
        return prefix.removeprefix(f"{ctx.cluster}-")
    return None


def _plan_cluster_and_bastion(
    ctx: Context, infra: Infrastructure, definition: Definition, planned: DefinitionPlan
) -> None:
    start, bastion_name = ctx.plan.length, f"{ctx.cluster}-{BASTION}"
    if definition.bastion:
        if definition.cluster and definition.cluster.tags is not None:
            infra.tags = definition.cluster.tags
        with ctx.plan.concerning(bastion_name):
            plan_bastion_group(ctx, infra, definition.bastion)
    after_group = ctx.plan.length
    if definition.cluster:
        with ctx.plan.concerning(CLUSTER):
            plan_cluster(ctx, definition.cluster, infra)
    after_cluster = ctx.plan.length
    with ctx.plan.concerning(bastion_name):
        if definition.bastion:
            named = bastion_name in ctx.owned.slot_names(definition.named)
            planned.bastion, planned.replace_bastion = plan_bastion(
                ctx, infra, definition.bastion, outdated=definition.outdated, named=named
            )
        elif definition.bastion_absent:
            plan_bastion_removal(ctx, infra)
    planned.cluster_has_work = after_cluster > after_group
    planned.bastion_has_work = after_group > start or ctx.plan.length > after_cluster


def _order_control_plane(ctx: Context, definition: Definition, planned: DefinitionPlan) -> None:
    """All of its pools are one etcd cluster, so they have one order and one quorum."""
    pools = [pool for pool in planned.pools if pool.role == CONTROL_PLANE]
    planned.turns = sorted((turn for pool in pools for turn in pool.roll.turns), key=lambda each: each.rank)
    if definition.install.kubernetes:
        return  # there, etcd itself is asked
    leaving = {each.slot for pool in pools for each in pool.leaving}
    check_shrink(ctx, leaving)
    if not planned.turns:
        return
    targets = [each.machine for each in planned.turns]
    others = [each for pool in pools for each in pool.machines if each not in targets]
    # The quorum's own gate finds out whether a peer is Ready, so that alone does not rule one out.
    seen_by_the_gate = definition.gates.waived | (definition.gates.checked & {READY})
    unproven = {each.current.slot for each in targets if each.pending_gates - seen_by_the_gate}
    unproven |= {each.current.slot for each in others if pools[0].request.stays_unproven(each)}
    known = {each.current.slot for each in targets + others}
    unproven |= {
        each.slot
        for each in ctx.owned.control_plane()
        if each.slot not in known and each.noted_gates - seen_by_the_gate
    }
    planned.quorums = check_quorum(
        ctx,
        [each.current for each in targets],
        [each.current for each in others if not each.current.launched or each.needs_server],
        unproven=unproven,
        leaving=leaving,
    )


def awaiting_proof(pool: PoolPlan, gates: Gates) -> list[MachineDiff]:
    """The machines that stand already, and that this run can put through a gate that they have yet to pass."""
    targets = set(pool.roll.targets)
    # A surge that has nothing left to stand in for just goes.
    staying = [each for each in (pool.machines + pool.extras if targets else pool.lasting) if each not in targets]
    up = [each for each in staying if each.current.running or not each.current.launched]
    return [each for each in up if each.pending_gates & gates.passable]


def _plan_proofs(ctx: Context, gates: Gates, planned: DefinitionPlan) -> None:
    for pool in planned.pools:
        for machine in awaiting_proof(pool, gates):
            ctx.plan.expect("update", "server", machine.name, "unproven; to be put through its gate")
            pool.has_work = True
    targets = {each for pool in planned.pools for each in pool.roll.targets}
    for gate, option in GATE_OPTIONS.items():
        if gate in gates.defined | gates.waived:
            continue
        stuck = [each.name for each in planned.diffs.values() if gate in each.pending_gates and each not in targets]
        if stuck:
            ctx.plan.warn(
                f"These machines stay unproven, because they have yet to pass the gate of capo_cluster_{option}, which "
                f"is not set: {', '.join(stuck)}. Set it again, or accept them with capo_cluster_cloud_only=true."
            )


def _check_definition(ctx: Context, definition: Definition, planned: DefinitionPlan) -> None:
    known = [slot.name for slot in planned.diffs]
    pool_names = {spec.name for spec in definition.pools}
    for name in definition.named:
        if name not in known and _pool_of(ctx, name) not in pool_names:
            ctx.plan.refuse("replace_machines", f"the definition has no machine {name!r}; {nearest(name, known)}")
    for name in () if definition.under_way else definition.removed:
        if _pool_of(ctx, name) not in (definition.all_pool_names or [_pool_of(ctx, name) or ""]):
            ctx.plan.refuse("remove_machines", f"no pool of the definition has {name!r}; {nearest(name, known)}")
    if definition.all_pool_names is not None:
        standing = {each.mark.slot.pool for each in ctx.owned.all("server") if each.mark.slot.index is not None}
        for name in sorted(standing - set(definition.all_pool_names)):
            ctx.plan.defer(
                f"The pool {name} is not in the definition, and is left alone. List it with state: absent to remove it."
            )
        for name in sorted(standing.intersection(definition.spared_pools)):
            ctx.plan.defer(
                f"The pool {name} is marked absent, and a roll leaves it alone. The playbook cluster removes it."
            )
