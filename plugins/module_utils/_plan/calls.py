# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The module calls that make up the steps of a stage."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from .._model.gates import Gates
from .._model.snapshot import Record
from .._spec.pool import BASTION
from .._spec.stage import StageScope
from .common.context import Context
from .definition import DefinitionPlan
from .pool.pool import PoolPlan

_NAMED_IN_A_TITLE = 8


@dataclass(eq=False)
class PoolCall:
    pool: PoolPlan
    machines: list[str]
    members: list[str] = field(default_factory=list)  # those that it replaces
    surge: int = 0


class Calls:
    def __init__(
        self, ctx: Context, gates: Gates, planned: DefinitionPlan, run_id: str, shown: Mapping[str, str | None]
    ) -> None:
        """`shown` is the consent: the booted servers whose deletion the plan shows, as an id by name."""
        self.ctx, self.gates, self.planned, self.run_id, self.shown = ctx, gates, planned, run_id, shown
        self.bastion_name = f"{ctx.cluster}-{BASTION}"

    def _consent(self, machines: Iterable[str]) -> StageScope:
        return StageScope(may_delete={name: self.shown[name] for name in machines if name in self.shown})

    def call(self, module: str, may_delete: Iterable[str] = (), **arguments: Any) -> Record:
        stage = self._consent(may_delete).as_option()
        return {"do": module, "arguments": {"run_id": self.run_id, "stage": stage, **arguments}}

    def kubernetes(self, title: str, machines: list[str], *actions: str) -> Record:
        pools = [pool.name for pool in self.planned.pools]
        return self.call("kubernetes", machines=machines, actions=list(actions), only_pools=pools) | {"title": title}

    def pools(self, calls: list[PoolCall], title: str = "Change the pool") -> Record:
        return {"do": "pools", "title": title, "calls": [self._entry(call) for call in calls]}

    def traffic(self, pool: PoolPlan, machines: list[str], *, serving: bool) -> list[Record]:
        """Takes machines out of the balancers in front of their pool, or puts them back."""
        if not self.planned.infrastructure.balancers_of(pool.name):
            return []
        call = PoolCall(pool, machines * serving, surge=pool.roll.surge)
        entry = self.entry_within(call, StageScope(withdrawn=frozenset(() if serving else machines)))
        names = some(machines)
        title = f"Put {names} back in the load balancers" if serving else f"Take {names} out of the load balancers"
        return [{"do": "pools", "title": title, "calls": [entry]}]

    def _entry(self, call: PoolCall, **pace: Any) -> Record:
        return self.entry_within(call, self._consent(call.machines), **pace)

    def _waits(self, call: PoolCall) -> bool:
        slots = (each.current.slot for each in call.pool.lasting)
        return any(not step.writes for slot in slots for step in self.ctx.plan.steps_of(slot))

    def entry_within(self, call: PoolCall, scope: StageScope, **pace: Any) -> Record:
        surplus = frozenset(each.slot.name for each in call.pool.leaving)
        scope = replace(scope, machines=frozenset(call.machines), surplus=surplus, gates=self.gates.defined)
        arguments = {"run_id": self.run_id, "stage": scope.as_option(), "members": call.members, "surge": call.surge}
        return {"pool": call.pool.name, "arguments": arguments | pace}

    def overlapped(self, pools: list[PoolCall], *, cluster: bool, bastion: bool) -> list[Record]:
        """Every part is started before any is waited for. The bastion leads, or it would queue behind the boots."""
        start, finish = [], []
        if cluster and (bastion or pools):
            start.append(self.call("cluster", wait=False))
        if bastion and pools:
            start.append(self.call("bastion", [self.bastion_name], wait=False))
        if bastion:
            finish.append(self.call("bastion", [self.bastion_name]))
        if cluster:
            finish.append(self.call("cluster"))
        slow = [call for call in pools if self._waits(call)]
        if len(slow) < 2:
            return [*start, self.pools(pools), *finish] if pools else start + finish
        entries = [self._entry(call) for call in pools if call not in slow]
        entries += [self._entry(call, wait=False) for call in slow]
        entries += [self._entry(call, wait_until="requested") for call in slow]
        # The other parts are finished while the machines boot.
        return [
            *start,
            {"do": "pools", "title": "Start the pool", "calls": entries},
            *finish,
            self.pools(slow, "Finish the pool"),
        ]


def some(names: list[str]) -> str:
    more = len(names) - _NAMED_IN_A_TITLE
    return ", ".join(names[:_NAMED_IN_A_TITLE]) + (f" and {more} more" if more > 0 else "")
