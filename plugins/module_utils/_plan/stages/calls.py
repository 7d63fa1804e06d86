# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The steps that call the cloud's modules, each with what the plan allows it to do."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from ..._spec.pool import BASTION
from ..._spec.stage import StageScope
from ..common.context import Context
from ..definition import Definition, DefinitionPlan
from ..machine.state import MachineDiff
from ..pool.pool import PoolPlan
from .steps import BastionStep, ClusterStep, PoolCall, PoolsStep, StageStep, some


class CloudCalls:
    def __init__(self, ctx: Context, definition: Definition, planned: DefinitionPlan) -> None:
        self._ctx, self._planned = ctx, planned
        self._gates, self._safeguards = definition.gates, definition.safeguards
        self.bastion_name = f"{ctx.cluster}-{BASTION}"
        self._surplus = {pool.name: frozenset(each.slot.name for each in pool.leaving) for pool in planned.pools}
        # The consent: the booted servers whose deletion the plan shows, as an id by name. A surge's may be yet to come.
        self.doomed: dict[str, str | None] = {}
        for pool in planned.pools:
            for extra in booted_surge(pool):
                self.doomed[extra.name] = extra.current.server.id if extra.current.server else None
        for step in ctx.plan.steps:
            if step.destroys and step.machine:
                self.doomed[step.machine.name] = step.destroys.id

    def _consent(self, machines: Iterable[str]) -> StageScope:
        return StageScope(may_delete={name: self.doomed[name] for name in machines if name in self.doomed})

    def bastion(self, *, wait: bool = True, replace: bool = False) -> BastionStep:
        return BastionStep(self.bastion_name, self._consent([self.bastion_name]), wait, replace)

    def pool(self, pool: PoolPlan, machines: Sequence[str], *, replaced: bool = False) -> PoolCall:
        """It makes, repairs, replaces or deletes these machines, as the plan has it."""
        return replace(self._within(pool, machines, self._consent(machines)), replaced=machines if replaced else ())

    def proof(self, pool: PoolPlan, machines: Sequence[str]) -> PoolCall:
        return self._within(pool, machines, StageScope(passed=self._gates.passable))

    def _within(self, pool: PoolPlan, machines: Sequence[str], scope: StageScope) -> PoolCall:
        scope = replace(
            scope, machines=frozenset(machines), surplus=self._surplus[pool.name], gates=self._gates.defined
        )
        scope = replace(scope, safeguards=self._safeguards, size=pool.size)
        return PoolCall(pool.name, scope, pool.roll.surge)

    def out_of_balancers(self, pool: PoolPlan, machines: Sequence[str]) -> list[StageStep]:
        """Of those in front of their pool."""
        if not self._planned.infrastructure.balancers_of(pool.name):
            return []
        call = self._within(pool, (), StageScope(withdrawn=frozenset(machines)))
        return [PoolsStep(f"Take {some(machines)} out of the load balancers", [call])]

    def back_in_balancers(self, pool: PoolPlan, machines: Sequence[str]) -> list[StageStep]:
        if not self._planned.infrastructure.balancers_of(pool.name):
            return []
        call = self._within(pool, machines, StageScope())
        return [PoolsStep(f"Put {some(machines)} back in the load balancers", [call])]

    def overlapped(self, pools: dict[str, PoolCall], *, cluster: bool, bastion: bool) -> list[StageStep]:
        """Every part is started before any is waited for. The bastion leads, or it would queue behind the boots."""
        start: list[StageStep] = []
        finish: list[StageStep] = []
        if cluster and (bastion or pools):
            start.append(ClusterStep(wait=False))
        if bastion and pools:
            start.append(self.bastion(wait=False))
        if bastion:
            finish.append(self.bastion())
        if cluster:
            finish.append(ClusterStep())
        if not pools:
            return start + finish
        slow = [pools[pool.name] for pool in self._planned.pools if pool.name in pools and self._waits(pool)]
        if len(slow) < 2:
            return [*start, PoolsStep("Change the pool", list(pools.values())), *finish]
        calls = [call for call in pools.values() if call not in slow]
        calls += [replace(call, options={"wait": False}) for call in slow]
        calls += [replace(call, options={"wait_until": "requested"}) for call in slow]
        # The other parts are finished while the machines boot.
        return [*start, PoolsStep("Start the pool", calls), *finish, PoolsStep("Finish the pool", slow)]

    def _waits(self, pool: PoolPlan) -> bool:
        slots = (each.current.slot for each in pool.lasting)
        return any(not step.writes for slot in slots for step in self._ctx.plan.steps_of(slot))


def booted_surge(pool: PoolPlan) -> list[MachineDiff]:
    """The surge machines that this run removes, and that will have booted by then."""
    if pool.roll.surge_stays:
        return []
    if pool.roll.replacements:
        return pool.extras
    return [each for each in pool.extras if each.current.may_hold_work]
