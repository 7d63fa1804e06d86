# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""A run from top to bottom: first all that adds or repairs, then one batch after another that removes or replaces."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..._model.gates import HOOK
from ..._model.resources import CONTROL_PLANE
from ..common.context import Context
from ..definition import Definition, DefinitionPlan, awaiting_proof
from ..machine.machine import why_replaced
from ..machine.state import MachineDiff
from ..pool.pool import PoolPlan
from ..pool.roll import Turn
from ..pool.slots import leaves_first
from .calls import CloudCalls, booted_surge
from .lifecycle import Lifecycle
from .steps import ClusterStep, HookStep, LeaseStep, PoolsStep, ReadStep, Stage, StageStep, some

Arriving = dict[str, list[MachineDiff]]  # by pool


def plan_stages(ctx: Context, definition: Definition, planned: DefinitionPlan, nodes: Lifecycle) -> list[Stage]:
    stages = list(_Order(ctx, definition, planned, nodes).stages())
    if stages:
        stages[0].steps[:0] = nodes.opening()
    return stages + nodes.closing(stages)


class _Order:
    def __init__(self, ctx: Context, definition: Definition, planned: DefinitionPlan, nodes: Lifecycle) -> None:
        self.ctx, self.definition, self.planned, self.nodes = ctx, definition, planned, nodes
        self.gates, self.calls = definition.gates, CloudCalls(ctx, definition, planned)
        self.pools = {pool.name: pool for pool in planned.pools}
        # Hooks and kube_node get their machines from the role, which must then read the ids of new servers.
        self.reads = nodes.uses_kube_node or definition.before_delete or HOOK in self.gates.checked

    def stages(self) -> Iterator[Stage]:
        planned, nodes = self.planned, self.nodes
        plane = [pool for pool in planned.pools if pool.group and pool.role == CONTROL_PLANE]
        workers = [pool for pool in planned.pools if pool.group and pool.role != CONTROL_PLANE]
        absent = [pool for pool in planned.pools if not pool.group]
        # Replacing a bastion that is down, or that may be what keeps us from the nodes, is a repair.
        bastion_is_down = planned.bastion is not None and (nodes.is_unreached or not planned.bastion.current.running)

        if planned.replace_bastion and bastion_is_down:
            yield self._replace_bastion()
        yield from nodes.preparation()
        yield from self._add_and_repair(builds=True, joins=not nodes.joins_late)
        if planned.replace_bastion and not bastion_is_down:
            yield self._replace_bastion()
        for pool in plane:
            yield from self._shrink(pool)
        yield from nodes.before_control_plane()
        for turn in planned.turns:
            yield self._roll([turn])
        if nodes.joins_late:
            yield from self._add_and_repair(builds=False, joins=True)
        yield from nodes.after_control_plane()
        for pool in workers:
            yield from self._shrink(pool)
            yield from self._add_surge(pool)
            yield from map(self._roll, pool.roll.batches)
            yield from self._remove_surge(pool)
        for pool in sorted(absent, key=lambda each: each.role == CONTROL_PLANE):  # a drain needs the API
            yield from self._shrink(pool)
        if planned.bastion_has_work and not planned.bastion:
            yield Stage(f"Remove {self.calls.bastion_name}", [self.calls.bastion()], self._bastion_if_booted())
        if planned.prunes:
            yield Stage("Delete the orphans", [ClusterStep(prune=True)])

    # The stages.

    def _add_and_repair(self, *, builds: bool, joins: bool) -> Iterator[Stage]:
        planned, nodes, calls = self.planned, self.nodes, {}
        arriving: Arriving = {}
        for pool in (each for each in planned.pools if each.group):
            targets, rejoining = set(pool.roll.targets), set(pool.rejoining)
            staying = [each for each in pool.lasting if each not in targets]
            booting = self._booting_or_unproven(pool, staying)
            due = {*nodes.arrivals(), *(each.name for each in booting)}
            arriving[pool.name] = [each for each in staying if each.name in due]
            changing = [
                each.name for each in staying if self.ctx.plan.steps_of(each.current.slot) or each.name in rejoining
            ]
            # What belongs to no machine, such as the Nova group, is done by any call on the pool.
            called_later = targets or pool.leaving or booting or (pool.extras and not pool.roll.surge_stays)
            if pool.has_work and (changing or not called_later):
                calls[pool.name] = self.calls.pool(pool, changing)

        steps: list[StageStep] = []
        if builds:
            bastion = planned.bastion_has_work and planned.bastion is not None and not planned.replace_bastion
            steps += nodes.before_building()
            steps += self.calls.overlapped(calls, cluster=planned.cluster_has_work, bastion=bastion)
            steps += nodes.after_building()
        names = []
        if joins:
            steps += self._bring_in(arriving, first=True)
            names = [each.name for machines in arriving.values() for each in machines]
        if steps:
            verb = "Restore" if nodes.restores else "Add and repair"
            yield Stage(f"{verb}: {some(names)}" if names else verb, steps, arriving=names)

    def _replace_bastion(self) -> Stage:
        steps: list[StageStep] = [self.calls.bastion(replace=True)]
        if self.reads:
            steps.append(ReadStep())  # hooks reach the nodes through it
        return Stage(f"Replace {self.calls.bastion_name}", steps, self._bastion_if_booted())

    def _bastion_if_booted(self) -> list[str]:
        return sorted(self.calls.doomed.keys() & {self.calls.bastion_name})

    def _shrink(self, pool: PoolPlan) -> Iterator[Stage]:
        if pool.role == CONTROL_PLANE:  # etcd changes its members one at a time
            batches = [[each] for each in leaves_first(self.ctx, pool.leaving, pool.request)]
        else:
            batches = [pool.leaving] if pool.leaving else []
        for batch in batches:
            names = [each.slot.name for each in batch]
            booted = [each.slot.name for each in batch if each.may_hold_work]
            delete = PoolsStep(f"Delete {some(names)}", [self.calls.pool(pool, names)])
            title = f"Remove {', '.join(each.name for each in batch)}"
            yield Stage(title, self._take_down(pool, booted, delete, replaced=False), booted)
        if pool.has_work and not (batches or pool.group):
            yield Stage(f"Remove the pool {pool.name}", [PoolsStep("Change the pool", [self.calls.pool(pool, [])])])

    def _add_surge(self, pool: PoolPlan) -> Iterator[Stage]:
        """It comes at its pool's turn, since a new kubelet must not be ahead of the control plane."""
        targets = set(pool.roll.targets)
        arriving = self._booting_or_unproven(pool, [each for each in booted_surge(pool) if each not in targets])
        if targets and arriving:
            names = [each.name for each in arriving]
            boot = PoolsStep(f"Boot {some(names)}", [self.calls.pool(pool, names)])
            yield Stage(f"Add the surge: {some(names)}", [boot, *self._bring_in({pool.name: arriving})], arriving=names)

    def _remove_surge(self, pool: PoolPlan) -> Iterator[Stage]:
        if pool.extras and not pool.roll.surge_stays:
            names, booted = [each.name for each in pool.extras], [each.name for each in booted_surge(pool)]
            delete = PoolsStep(f"Delete {some(names)}", [replace(self.calls.pool(pool, names), surge=0)])
            yield Stage(f"Remove {', '.join(names)}", self._take_down(pool, booted, delete, replaced=False), booted)

    def _roll(self, batch: Sequence[Turn]) -> Stage:
        machines = [turn.machine for turn in batch]
        pool, names = self.pools[machines[0].current.slot.pool], [each.name for each in machines]
        if batch[0].in_place:
            title = "Update " + ", ".join(f"{turn.machine.name} ({turn.why_updated})" for turn in batch)
            steps = self.calls.out_of_balancers(pool, names)
            steps += self.nodes.update(title, batch)
            return Stage(title, steps + self.calls.back_in_balancers(pool, names))

        booted = [each.name for each in machines if each.current.may_hold_work]
        swap = PoolsStep(f"Replace {some(names)}", [self.calls.pool(pool, names, replaced=True)])
        steps = self._take_down(pool, booted, swap, replaced=True)
        steps += self._bring_in({pool.name: machines}, replaced=True)
        title = "Replace " + ", ".join(f"{each.current.name} ({why_replaced(each)})" for each in machines)
        if pool.role == CONTROL_PLANE and self.nodes.hands_over:
            title += ", with the API down"
        return Stage(title, steps, booted, names)

    # The steps of a stage.

    def _booting_or_unproven(self, pool: PoolPlan, machines: list[MachineDiff]) -> list[MachineDiff]:
        waiting = set(awaiting_proof(pool, self.gates))
        return [each for each in machines if each.needs_server or not each.current.launched or each in waiting]

    def _take_down(self, pool: PoolPlan, booted: list[str], delete: StageStep, *, replaced: bool) -> list[StageStep]:
        if not booted:
            return [delete]
        way, traffic = self.nodes.take_out(pool, booted, replaced=replaced), self.calls.out_of_balancers(pool, booted)
        steps = way.check
        # The wait before this may have been long. A call on the balancers checks the lease itself.
        if (way.drain or self.definition.before_delete) and not (traffic or self.nodes.checks_the_lease):
            steps.append(LeaseStep())
        steps += traffic + way.drain
        if self.definition.before_delete:
            steps.append(HookStep("before_delete", booted))
        return [*steps, *way.leave, delete, *way.forget]

    def _bring_in(self, arriving: Arriving, *, first: bool = False, replaced: bool = False) -> list[StageStep]:
        def pending(machine: MachineDiff) -> frozenset[str]:
            return self.gates.defined if replaced or machine.needs_server else machine.pending_gates

        machines = [each for members in arriving.values() for each in members]
        hooked = [each.name for each in machines if HOOK in self.gates.checked & pending(each)]
        way = self.nodes.bring_in(machines, first=first, hooked=bool(hooked))
        steps = way.join
        if self.reads and (machines or steps):
            steps.append(ReadStep())
        if hooked:
            steps.append(HookStep("after_create", hooked))
        steps += way.gate
        proofs = []
        for pool, members in arriving.items():
            if passing := [each.name for each in members if pending(each) & self.gates.passable]:
                proofs.append(self.calls.proof(self.pools[pool], passing))
        if proofs:
            steps.append(PoolsStep("Note that the gate has passed in the pool", proofs))
        return steps
