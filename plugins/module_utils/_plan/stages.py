# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Orders a plan into stages: first all that adds or repairs, then one batch after another that removes or replaces.

A stage is plain data. Each of its steps is a module call or a hook, and holds all that the role needs for it.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from .._model.gates import HOOK, READY
from .._model.resources import CONTROL_PLANE, CurrentMachine
from .._model.snapshot import Record
from .._spec.pool import BASTION
from .._spec.stage import StageScope
from .calls import Calls, PoolCall, some
from .common.context import Context
from .definition import CLUSTER, ORPHANS, Definition, DefinitionPlan, awaiting_proof, pool_subject
from .machine.machine import why_replaced
from .machine.state import MachineDiff
from .pool.pool import PoolPlan

_KUBECONFIG_SECONDS = 30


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
        self.work = planned.nodes
        # A surge's servers may be still to come.
        self.shown: dict[str, str | None] = {}
        for extra in (each for pool in planned.pools for each in _booted_surge(pool)):
            self.shown[extra.name] = extra.current.server.id if extra.current.server else None
        self.shown |= {step.machine.name: step.destroys.id for step in ctx.plan.steps if step.destroys and step.machine}
        self.calls = Calls(ctx, self.gates, planned, run_id, self.shown)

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
        if self.work.renews or self.work.configures:
            yield self._renew_and_configure()
        yield from self._add_and_repair()
        if planned.replace_bastion and not bastion_first:
            yield self._bastion_stage("Replace", replace=True, force=True)
        present = [pool for pool in planned.pools if pool.group]
        for pool in present:
            if pool.role == CONTROL_PLANE:
                yield from self._shrink(pool)
        for turn in planned.turns:
            yield (
                self._update(turn.pool, [turn.machine.name])
                if turn.in_place
                else self._replace(turn.pool, [turn.machine])
            )
        if self.work.upgrades:
            yield self._in_one_step("Upgrade CoreDNS and kube-proxy", [], "configure")
        for pool in present:
            if pool.role != CONTROL_PLANE:
                yield from self._shrink(pool)
                yield from self._roll_workers(pool)
                yield from (self._update(pool, batch) for batch in self.work.batches.get(pool.name, ()))
        absent = [pool for pool in planned.pools if not pool.group]
        for pool in sorted(absent, key=lambda each: each.role == CONTROL_PLANE):  # a drain needs the API
            yield from self._shrink(pool)
        if planned.bastion_has_work and not planned.bastion:
            yield self._bastion_stage("Remove")
        if planned.prunes:
            yield self._stage("Delete the orphans", [self.calls.call("cluster", prune=True)])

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

    def _in_one_step(self, name: str, machines: list[str], *actions: str) -> Record:
        return self._stage(name, [self.calls.kubernetes(name, machines, *actions)])

    def _renew_and_configure(self) -> Record:
        """First of all, since no machine can join while the certificates are wrong."""
        parts = {"renew": f"renew the certificates of {some(self.work.renews)}"} if self.work.renews else {}
        parts |= {"configure": "upload the cluster's settings"} if self.work.configures else {}
        name = ", and ".join(parts.values())
        return self._in_one_step(name[0].upper() + name[1:], self.work.renews, *parts)

    def _update(self, pool: PoolPlan, names: list[str]) -> Record:
        described = ", ".join(f"{name} ({self.work.updates[name]})" for name in names)
        name = f"Update {described}"
        out, back = (self.calls.traffic(pool, names, serving=serving) for serving in (False, True))
        return self._stage(name, [*out, self.calls.kubernetes(name, names, "update"), *back])

    def _add_and_repair(self) -> Iterator[Record]:
        planned, calls, arriving = self.planned, [], {}
        for pool in planned.pools:
            if not (pool.group and pool.has_work):
                continue
            targets = set(pool.roll.targets)
            staying = [each for each in pool.lasting if each not in targets]
            rejoining = set(pool.rejoining)
            changing = [
                each.name for each in staying if self.ctx.plan.steps_of(each.current.slot) or each.name in rejoining
            ]
            arriving[pool.name] = self._arriving(pool, staying)
            # What belongs to no machine, such as the Nova group, is done by any call on the pool.
            called_later = targets or pool.leaving or arriving[pool.name] or (pool.extras and not pool.roll.surge_stays)
            if changing or not called_later:
                calls.append(PoolCall(pool, changing, surge=pool.roll.surge))
        with_bastion = planned.bastion_has_work and planned.bastion is not None and not planned.replace_bastion
        steps = self._make_room_in_etcd()
        steps += self.calls.overlapped(calls, cluster=planned.cluster_has_work, bastion=with_bastion)
        if self.work.evicts:
            steps.append(self.calls.kubernetes(f"Take {some(self.work.evicts)} out of etcd", self.work.evicts, "leave"))
        if self.installs:
            joins = self.work.joins | self.work.resumes
            for pool in planned.pools:
                unjoined = (each for each in pool.lasting if each.name in joins)
                arriving[pool.name] = list(dict.fromkeys([*arriving.get(pool.name, ()), *unjoined]))
        steps += self._join_and_prove(
            [(pool, arriving[pool.name]) for pool in planned.pools if arriving.get(pool.name)],
            first=True,
            restores=self.work.restores,
        )
        if steps:
            names = [each.name for machines in arriving.values() for each in machines]
            verb = "Restore" if self.work.restores else "Add and repair"
            yield self._stage(f"{verb}{': ' if names else ''}{some(names)}", steps, arriving=names)

    def _make_room_in_etcd(self) -> list[Record]:
        """A lost server's successor may join from its user data, which fails while the old member is listed."""
        plane = self.ctx.owned.control_plane() if self.has_kubeconfig else []
        lost = [each.slot.name for each in plane if not each.launched or each.deleting]
        peers = [
            {"name": each.slot.name, "id": each.server.id}
            for each in plane
            if each.server and each.slot.name not in lost
        ]
        if not (lost and peers):
            return []
        step = _nodes(
            f"Take {some(lost)} out of etcd", lost, state="etcd_removed", peers=peers, timeout=_KUBECONFIG_SECONDS
        )
        return [step | {"optional": True, "without_servers": [{"name": name, "id": None} for name in lost]}]

    def _shrink(self, pool: PoolPlan) -> Iterator[Record]:
        if pool.role == CONTROL_PLANE:  # etcd changes its members one at a time
            batches = [[each] for each in pool.leaving_in_order]
        else:
            batches = [pool.leaving] if pool.leaving else []
        for batch in batches:
            names = [each.slot.name for each in batch]
            yield self._remove(PoolCall(pool, names, surge=pool.roll.surge), _booted(batch))
        if pool.has_work and not (batches or pool.group):
            yield self._stage(f"Remove the pool {pool.name}", [self.calls.pools([PoolCall(pool, [])])])

    def _roll_workers(self, pool: PoolPlan) -> Iterator[Record]:
        """The surge comes at its pool's turn, since a new kubelet must not be ahead of the control plane."""
        targets = set(pool.roll.targets)
        arriving = self._arriving(pool, [each for each in _booted_surge(pool) if each not in targets])
        if targets and arriving:
            names = [each.name for each in arriving]
            steps = [self.calls.pools([PoolCall(pool, names, surge=pool.roll.surge)], f"Boot {some(names)}")]
            steps += self._join_and_prove([(pool, arriving)])
            yield self._stage(f"Add the surge: {some(names)}", steps, arriving=names)
        for batch in pool.roll.batches:
            yield self._replace(pool, batch)
        if pool.extras and not pool.roll.surge_stays:
            call = PoolCall(pool, [each.name for each in pool.extras])
            yield self._remove(call, [each.name for each in _booted_surge(pool)])

    def _replace(self, pool: PoolPlan, batch: list[MachineDiff]) -> Record:
        names, booted = [each.name for each in batch], _booted(each.current for each in batch)
        steps = []
        if self.has_kubeconfig and (quorum := self.planned.quorums.get(batch[0].current.slot)):
            title = "Check that the rest of the control plane holds a quorum"
            steps.append(_nodes(title, quorum.peers, state="ready", tolerate=quorum.spare))
        steps += self._take_down(PoolCall(pool, names, names, pool.roll.surge), booted)
        restores = pool.role == CONTROL_PLANE and self.work.hands_over
        steps += self._join_and_prove([(pool, batch)], replaced=True, restores=restores)
        described = ", ".join(f"{each.current.name} ({why_replaced(each)})" for each in batch)
        return self._stage(f"Replace {described}{', with the API down' * restores}", steps, booted, names)

    def _remove(self, call: PoolCall, booted: list[str]) -> Record:
        known_as = {each.slot.name: each.name for each in call.pool.leaving}
        names = ", ".join(known_as.get(name, name) for name in call.machines)
        return self._stage(f"Remove {names}", self._take_down(call, booted), booted)

    def _bastion_stage(self, verb: str, **arguments: Any) -> Record:
        steps = [self.calls.call("bastion", [self.bastion_name], **arguments)]
        if verb == "Replace" and self.reads:
            steps.append(_READ)  # hooks reach the nodes through it
        return self._stage(f"{verb} {self.bastion_name}", steps, self.shown.keys() & {self.bastion_name})

    # The steps of a stage.

    def _arriving(self, pool: PoolPlan, machines: list[MachineDiff]) -> list[MachineDiff]:
        waiting = set(awaiting_proof(pool, self.gates))
        return [each for each in machines if each.needs_server or not each.current.launched or each in waiting]

    def _take_down(self, call: PoolCall, booted: list[str]) -> list[Record]:
        apply = self.calls.pools([call], f"{'Replace' if call.members else 'Delete'} {some(call.machines)}")
        if not booted:
            return [apply]
        gate, drain, leave, forget = self._own_way_out(call, booted) if self.installs else self._way_out(call, booted)
        traffic = self.calls.traffic(call.pool, booted, serving=False)
        # The wait before this may have been long. The calls of the other two check the lease themselves.
        lease = [self.calls.call("lease")] * (self.drains and not (traffic or self.installs))
        hook = [{"do": "hook", "hook": "before_delete", "machines": booted}] * self.definition.before_delete
        return [*gate, *lease, *traffic, *drain, *hook, *leave, apply, *forget]

    def _way_out(self, call: PoolCall, booted: list[str]) -> list[list[Record]]:
        """The gate, the drain, leaving etcd and forgetting the nodes, through the user's kubeconfig."""
        if not self.has_kubeconfig:
            return [[], [], [], []]
        plane, force = call.pool.role == CONTROL_PLANE, self.ctx.run.force
        return [
            [_nodes(f"Check that etcd can spare {some(booted)}", booted, state="etcd_removable", force=force)] * plane,
            [_nodes(f"Drain {some(booted)}", booted, state="drained")],
            [_nodes(f"Take {some(booted)} out of etcd", booted, state="etcd_removed", force=force)] * plane,
            [_nodes("Remove the old Node objects", booted, state="absent")],
        ]

    def _own_way_out(self, call: PoolCall, booted: list[str]) -> list[list[Record]]:
        """The same four, where we installed Kubernetes. There, one call does the gate and the drain."""
        first, last = ["drain"], []
        if call.pool.role == CONTROL_PLANE and call.members and self.work.hands_over:
            last = ["leave", "backup"]
        elif call.pool.role == CONTROL_PLANE:
            first, last = ["check", *["upgrade"] * bool(call.members and self.work.upgrades), "drain"], ["leave"]
        return [
            [],
            [self.calls.kubernetes(f"Drain {some(booted)}", booted, *first)],
            [self.calls.kubernetes(f"Take {some(booted)} out of etcd", booted, *last)] * bool(last),
            # A successor's join does that too.
            [self.calls.kubernetes("Remove the old Node objects", booted, "forget")] * (not call.members),
        ]

    def _join_and_prove(
        self,
        pools: list[tuple[PoolPlan, list[MachineDiff]]],
        *,
        replaced: bool = False,
        first: bool = False,
        restores: bool = False,
    ) -> list[Record]:
        def pending(machine: MachineDiff) -> frozenset[str]:
            return self.gates.defined if replaced or machine.needs_server else machine.pending_gates

        machines = [each for pool, members in pools for each in members]
        if not (machines or (first and self.work.has_work)):
            return []
        names = [each.name for each in machines]
        hooked = [each.name for each in machines if HOOK in self.gates.checked & pending(each)]
        steps = []
        if self.installs:
            actions = [*["restore"] * restores, "join", *["addons"] * (first and self.definition.applies_addons)]
            # After a restore, every kubelet has to start afresh.
            slots = (each.slot for each in self.ctx.owned.machines() if each.healthy and restores)
            everyone = [slot.name for slot in slots if slot.pool != BASTION]
            title = f"{'Restore' if restores else 'Set up'} Kubernetes{' on ' * bool(names)}{some(names)}"
            steps.append(
                self.calls.kubernetes(title, list(dict.fromkeys(names + everyone)), *actions, *["ready"] * (not hooked))
            )
        if self.reads:
            steps.append(_READ)
        if hooked:
            steps.append({"do": "hook", "hook": "after_create", "machines": hooked})
        if hooked and self.installs:
            steps.append(self.calls.kubernetes("Wait until the new nodes are Ready", names, "ready"))
        elif self.has_kubeconfig and READY in self.gates.checked:
            steps.append(_nodes("Wait until the new nodes are Ready", names, state="ready", remove_stale=True))
        entries = []
        for pool, members in pools:
            if passing := [each.name for each in members if pending(each) & self.gates.passable]:
                call = PoolCall(pool, passing, surge=pool.roll.surge)
                entries.append(self.calls.entry_within(call, StageScope(passed=self.gates.passable)))
        if entries:
            steps.append({"do": "pools", "title": "Note that the gate has passed in the pool", "calls": entries})
        return steps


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


def stage_subjects(cluster: str, stage: Record) -> set[str]:
    """The machines and parts that a stage works on, as steps name their own."""
    found: set[str] = set()
    for step in stage["steps"]:
        arguments = step.get("arguments", {})
        if step["do"] == "cluster":
            found.add(ORPHANS if arguments.get("prune") else CLUSTER)
        elif step["do"] == "bastion":
            found.add(f"{cluster}-{BASTION}")
        elif step["do"] == "kubernetes":
            found |= {*arguments["machines"], *[cluster] * ("configure" in arguments["actions"])}
        for call in step.get("calls", ()):
            found |= {pool_subject(call["pool"]), *call["arguments"]["stage"].get("machines", ())}
    return found
