# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Orders a plan into stages: first all that adds or repairs, then one batch after another that removes or replaces.

A stage is plain data. Each of its steps names a task file of the role, and holds all that this file needs.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from .._model.gates import HOOK, READY
from .._model.resources import CONTROL_PLANE, CurrentMachine
from .._model.snapshot import Record
from .._spec.pool import BASTION
from .._spec.stage import StageScope
from .common.context import Context
from .definition import Definition, DefinitionPlan, awaiting_proof
from .machine.machine import why_replaced
from .machine.state import MachineDiff
from .pool.pool import PoolPlan

_NAMED_IN_A_TITLE = 8
_KUBECONFIG_SECONDS = 30


@dataclass(eq=False)
class _PoolCall:
    pool: PoolPlan
    machines: list[str]
    members: list[str] = field(default_factory=list)  # those that it replaces
    surge: int = 0


def plan_stages(ctx: Context, definition: Definition, planned: DefinitionPlan, run_id: str) -> list[Record]:
    return _Stages(ctx, definition, planned, run_id).in_order()


class _Stages:
    def __init__(self, ctx: Context, definition: Definition, planned: DefinitionPlan, run_id: str) -> None:
        self.ctx, self.definition, self.planned, self.run_id = ctx, definition, planned, run_id
        self.gates = definition.gates
        self.installs = definition.install.kubernetes is not None
        self.has_kubeconfig = READY in definition.gates.defined and not self.installs
        self.drains = self.has_kubeconfig or definition.before_delete
        # These steps get their machines from the role, which must then read the ids of new servers.
        self.reads = self.drains or HOOK in self.gates.checked
        self.bastion_name = f"{ctx.cluster}-{BASTION}"
        # The consent: the booted servers whose deletion the plan shows. A surge's servers may be still to come.
        self.shown: dict[str, str | None] = {}
        for extra in (each for pool in planned.pools for each in _booted_surge(pool)):
            self.shown[extra.name] = extra.current.server.id if extra.current.server else None
        self.shown |= {step.machine.name: step.destroys.id for step in ctx.plan.steps if step.destroys and step.machine}

    def in_order(self) -> list[Record]:
        stages = list(self._all())
        nodes = [each.slot.name for each in self.ctx.owned.machines() if each.server and each.slot.pool != BASTION]
        if stages and nodes and self.has_kubeconfig and READY in self.gates.checked:
            title = "Check that the kubeconfig is this cluster's"
            stages[0]["steps"].insert(
                0, _nodes(title, nodes, state="ready", tolerate=len(nodes) - 1, timeout=_KUBECONFIG_SECONDS)
            )
        return stages

    def _all(self) -> Iterator[Record]:
        planned = self.planned
        # Replacing a bastion that is down is a repair, and a hook may need it.
        bastion_first = planned.replace_bastion and planned.bastion and not planned.bastion.current.healthy
        if bastion_first:
            yield self._bastion_stage("Replace", replace=True, force=True)
        yield from self._add_and_repair()
        if planned.replace_bastion and not bastion_first:
            yield self._bastion_stage("Replace", replace=True, force=True)
        present = [pool for pool in planned.pools if pool.group]
        for pool in present:
            if pool.role == CONTROL_PLANE:
                yield from self._shrink(pool)
        for pool, machine in planned.control_plane_roll:
            yield self._replace(pool, [machine])
        for pool in present:
            if pool.role != CONTROL_PLANE:
                yield from self._shrink(pool)
                yield from self._roll_workers(pool)
        absent = [pool for pool in planned.pools if not pool.group]
        for pool in sorted(absent, key=lambda each: each.role == CONTROL_PLANE):  # a drain needs the API
            yield from self._shrink(pool)
        if planned.bastion_has_work and not planned.bastion:
            yield self._bastion_stage("Remove")
        if planned.prunes:
            yield self._stage("Delete the orphans", [self._call("cluster", prune=True)])

    def _stage(
        self, name: str, steps: list[Record], leaving: Iterable[str] = (), arriving: Iterable[str] = ()
    ) -> Record:
        # The run's id also keeps Ansible from taking two clusters' stages for one, and then changing their order.
        return {
            "name": name,
            "run_id": self.run_id,
            "leaving": list(leaving),
            "arriving": list(arriving),
            "steps": steps,
        }

    # The stages.

    def _add_and_repair(self) -> Iterator[Record]:
        planned, calls, arriving = self.planned, [], {}
        for pool in planned.pools:
            if not (pool.group and pool.has_work):
                continue
            targets = set(pool.roll.targets)
            staying = [each for each in pool.lasting if each not in targets]
            changing = [each.name for each in staying if self.ctx.plan.steps_of(each.current.slot)]
            arriving[pool.name] = self._arriving(pool, staying)
            # What belongs to no machine, such as the Nova group, is done by any call on the pool.
            called_later = targets or pool.leaving or arriving[pool.name] or (pool.extras and not pool.roll.surge_stays)
            if changing or not called_later:
                calls.append(_PoolCall(pool, changing, surge=pool.roll.surge))
        with_bastion = planned.bastion_has_work and planned.bastion is not None and not planned.replace_bastion
        steps = self._overlapped(calls, cluster=planned.cluster_has_work, bastion=with_bastion)
        if self.installs:
            joins = set(planned.joins)
            for pool in planned.pools:
                unjoined = (each for each in pool.lasting if each.name in joins)
                arriving[pool.name] = list(dict.fromkeys([*arriving.get(pool.name, ()), *unjoined]))
        steps += self._join_and_prove(
            [(pool, arriving[pool.name]) for pool in planned.pools if arriving.get(pool.name)], first=True
        )
        if steps:
            names = [each.name for machines in arriving.values() for each in machines]
            yield self._stage(f"Add and repair{': ' if names else ''}{_some(names)}", steps, arriving=names)

    def _shrink(self, pool: PoolPlan) -> Iterator[Record]:
        if pool.role == CONTROL_PLANE:  # etcd changes its members one at a time; what does not run goes first
            order = sorted(pool.leaving, key=lambda each: (each.healthy and each.proven, -(each.slot.index or 0)))
            batches = [[each] for each in order]
        else:
            batches = [pool.leaving] if pool.leaving else []
        for batch in batches:
            names = [each.slot.name for each in batch]
            yield self._remove(_PoolCall(pool, names, surge=pool.roll.surge), _booted(batch))
        if pool.has_work and not (batches or pool.group):
            yield self._stage(f"Remove the pool {pool.name}", [self._pools([_PoolCall(pool, [])])])

    def _roll_workers(self, pool: PoolPlan) -> Iterator[Record]:
        """The surge comes at its pool's turn, since a new kubelet must not be ahead of the control plane."""
        targets = set(pool.roll.targets)
        arriving = self._arriving(pool, [each for each in _booted_surge(pool) if each not in targets])
        if targets and arriving:
            names = [each.name for each in arriving]
            steps = [self._pools([_PoolCall(pool, names, surge=pool.roll.surge)])]
            steps += self._join_and_prove([(pool, arriving)])
            yield self._stage(f"Add the surge: {_some(names)}", steps, arriving=names)
        for batch in pool.roll.batches:
            yield self._replace(pool, batch)
        if pool.extras and not pool.roll.surge_stays:
            call = _PoolCall(pool, [each.name for each in pool.extras])
            yield self._remove(call, [each.name for each in _booted_surge(pool)])

    def _replace(self, pool: PoolPlan, batch: list[MachineDiff]) -> Record:
        names, booted = [each.name for each in batch], _booted(each.current for each in batch)
        steps = []
        if self.has_kubeconfig and (quorum := self.planned.quorums.get(batch[0].current.slot)):
            title = "Check that the rest of the control plane holds a quorum"
            steps.append(_nodes(title, quorum.peers, state="ready", tolerate=quorum.spare))
        steps += self._take_down(_PoolCall(pool, names, names, pool.roll.surge), booted)
        steps += self._join_and_prove([(pool, batch)], replaced=True)
        described = ", ".join(f"{each.name} ({why_replaced(each)})" for each in batch)
        return self._stage(f"Replace {described}", steps, booted, names)

    def _remove(self, call: _PoolCall, booted: list[str]) -> Record:
        return self._stage(f"Remove {', '.join(call.machines)}", self._take_down(call, booted), booted)

    def _bastion_stage(self, verb: str, **arguments: Any) -> Record:
        steps = [self._call("bastion", [self.bastion_name], **arguments)]
        if verb == "Replace" and self.reads:
            steps.append(_READ)  # hooks reach the nodes through it
        return self._stage(f"{verb} {self.bastion_name}", steps, self.shown.keys() & {self.bastion_name})

    # The steps of a stage.

    def _arriving(self, pool: PoolPlan, machines: list[MachineDiff]) -> list[MachineDiff]:
        waiting = set(awaiting_proof(pool, self.gates))
        return [each for each in machines if each.needs_server or not each.current.launched or each in waiting]

    def _overlapped(self, pools: list[_PoolCall], *, cluster: bool, bastion: bool) -> list[Record]:
        """Every part is started before any is waited for. The bastion leads, or it would queue behind the boots."""
        start, finish = [], []
        if cluster and (bastion or pools):
            start.append(self._call("cluster", wait=False))
        if bastion and pools:
            start.append(self._call("bastion", [self.bastion_name], wait=False))
        if bastion:
            finish.append(self._call("bastion", [self.bastion_name]))
        if cluster:
            finish.append(self._call("cluster"))
        slow = [call for call in pools if self._waits(call)]
        if len(slow) < 2:
            return [*start, self._pools(pools), *finish] if pools else start + finish
        entries = [self._entry(call) for call in pools if call not in slow]
        entries += [self._entry(call, wait=False) for call in slow]
        entries += [self._entry(call, wait_until="requested") for call in slow]
        # The other parts are finished while the machines boot.
        return [*start, {"do": "pools", "title": "Start the pools", "calls": entries}, *finish, self._pools(slow)]

    def _take_down(self, call: _PoolCall, booted: list[str]) -> list[Record]:
        before, after = [], []
        if booted and self.drains:
            before.append(self._call("lease"))  # the wait before this may have been long
        if booted and self.has_kubeconfig:
            before.append(_nodes(f"Drain {_some(booted)}", booted, state="drained"))
            after.append(_nodes("Remove the old Node objects", booted, state="absent"))
        if booted and self.installs:
            before.append(self._kubernetes(f"Drain {_some(booted)}", booted, "drain"))
        if booted and self.installs and not call.members:  # a successor's join does that too
            after.append(self._kubernetes("Remove the old Node objects", booted, "forget"))
        if booted and self.definition.before_delete:
            before.append({"do": "hook", "hook": "before_delete", "machines": booted})
        return [*before, self._pools([call]), *after]

    def _join_and_prove(
        self, pools: list[tuple[PoolPlan, list[MachineDiff]]], *, replaced: bool = False, first: bool = False
    ) -> list[Record]:
        def pending(machine: MachineDiff) -> frozenset[str]:
            return self.gates.defined if replaced or machine.needs_server else machine.pending_gates

        machines = [each for pool, members in pools for each in members]
        if not (machines or (first and self.planned.kubernetes_has_work)):
            return []
        names = [each.name for each in machines]
        hooked = [each.name for each in machines if HOOK in self.gates.checked & pending(each)]
        steps = []
        if self.installs:
            actions = ["join", *["addons"] * (first and self.definition.applies_addons), *["ready"] * (not hooked)]
            steps.append(self._kubernetes(f"Set up Kubernetes{' on ' * bool(names)}{_some(names)}", names, *actions))
        if self.reads:
            steps.append(_READ)
        if hooked:
            steps.append({"do": "hook", "hook": "after_create", "machines": hooked})
        if hooked and self.installs:
            steps.append(self._kubernetes("Wait until the new nodes are Ready", names, "ready"))
        elif self.has_kubeconfig and READY in self.gates.checked:
            steps.append(_nodes("Wait until the new nodes are Ready", names, state="ready", remove_stale=True))
        entries = []
        for pool, members in pools:
            if passing := [each.name for each in members if pending(each) & self.gates.passable]:
                call = _PoolCall(pool, passing, surge=pool.roll.surge)
                entries.append(self._pool_entry(call, StageScope(passed=self.gates.passable)))
        if entries:
            steps.append({"do": "pools", "title": "Note that the gate has passed", "calls": entries})
        return steps

    # The module calls of a step.

    def _consent(self, machines: Iterable[str]) -> StageScope:
        return StageScope(may_delete={name: self.shown[name] for name in machines if name in self.shown})

    def _call(self, module: str, may_delete: Iterable[str] = (), **arguments: Any) -> Record:
        stage = self._consent(may_delete).as_option()
        return {"do": module, "arguments": {"run_id": self.run_id, "stage": stage, **arguments}}

    def _kubernetes(self, title: str, machines: list[str], *actions: str) -> Record:
        pools = [pool.name for pool in self.planned.pools]
        return self._call("kubernetes", machines=machines, actions=list(actions), only_pools=pools) | {"title": title}

    def _pools(self, calls: list[_PoolCall]) -> Record:
        entries = [self._entry(call) for call in calls]
        names = ", ".join(call.pool.name for call in calls[:_NAMED_IN_A_TITLE])
        return {"do": "pools", "title": f"Change the pool{'s' * (len(calls) > 1)} {names}", "calls": entries}

    def _entry(self, call: _PoolCall, **pace: Any) -> Record:
        return self._pool_entry(call, self._consent(call.machines), **pace)

    def _waits(self, call: _PoolCall) -> bool:
        slots = (each.current.slot for each in call.pool.lasting)
        return any(not step.writes for slot in slots for step in self.ctx.plan.steps_of(slot))

    def _pool_entry(self, call: _PoolCall, scope: StageScope, **pace: Any) -> Record:
        surplus = frozenset(each.slot.name for each in call.pool.leaving)
        scope = replace(scope, machines=frozenset(call.machines), surplus=surplus, gates=self.gates.defined)
        arguments = {"run_id": self.run_id, "stage": scope.as_option(), "members": call.members, "surge": call.surge}
        return {"pool": call.pool.name, "arguments": arguments | pace}


_READ: Record = {"do": "read"}


def _nodes(title: str, machines: list[str], **arguments: Any) -> Record:
    return {"do": "nodes", "title": title, "machines": machines, "arguments": arguments}


def _booted(machines: Iterable[CurrentMachine]) -> list[str]:
    """Those whose node may hold work. One that Nova is deleting already is past draining."""
    return [each.slot.name for each in machines if each.launched and not each.deleting]


def _booted_surge(pool: PoolPlan) -> list[MachineDiff]:
    """The surge machines that this run removes, and that will have booted by then."""
    if pool.roll.surge_stays:
        return []
    return [each for each in pool.extras if pool.roll.batches or _booted([each.current])]


def _some(names: list[str]) -> str:
    more = len(names) - _NAMED_IN_A_TITLE
    return ", ".join(names[:_NAMED_IN_A_TITLE]) + (f" and {more} more" if more > 0 else "")
