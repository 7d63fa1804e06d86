# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Which nodes of a pool that scales by itself are idle, and which go."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..._model.care import Care, Notes, PoolRecord, Remedy
from ..._model.resources import CurrentMachine
from ..._model.scheduling import CPU, MEMORY, Bin, PodNeeds, largest_first, place
from ..common.context import Context
from ..stages.steps import some
from .healing import is_the_autoscalers
from .offers import ScaledPool, standing_bins
from .work import Work, tried_image


def leftover_work(ctx: Context, pools: Sequence[ScaledPool]) -> Iterator[Work]:
    """What a growth or a removal left when it failed or was killed. A server that runs gets one more try."""
    for pool in pools:
        members = (each for each in pool.members if each.server or each.ports)
        left = [each for each in members if is_the_autoscalers(pool.spec, each)]
        if hopeful := [each for each in left if each.running and Care.of(each).in_hand is not Remedy.RESUME]:
            mended = Notes(pools={pool.name: str(replace(pool.record, failures=0, rests_until=0))})
            work = _work(ctx, pool, Remedy.RESUME, hopeful, "left by a pass that stopped")
            after = work.after if all(each.proven for each in hopeful) else replace(work.after, pools=mended.pools)
            yield replace(work, image=tried_image(ctx, pool.spec), after=after)
        elif left:
            yield _work(ctx, pool, Remedy.REMOVE, left, "no working node")


def _work(ctx: Context, pool: ScaledPool, remedy: Remedy, machines: list[CurrentMachine], reason: str) -> Work:
    cares = {each.slot.name: Care.of(each).trying(remedy, ctx.seen.time) for each in machines}
    before = Notes(ports={name: each.notes for name, each in cares.items()})
    after = Notes(ports={name: each.ended().notes for name, each in cares.items()})
    return Work(pool.spec, remedy, machines, reason, before=before, after=after)


class Idleness:
    """A node is idle if it is little used, nothing keeps it, and its pods would fit on the others."""

    def __init__(self, ctx: Context, pools: Sequence[ScaledPool]) -> None:
        self._ctx, self._pools, self._bins = ctx, pools, standing_bins(ctx)
        self._likeliest = list(self._bins.values())  # the last that had room come first, or full ones are tried anew
        self.marks: dict[str, str] = {}  # by machine, since when its node is to count as idle
        self._due: dict[str, list[tuple[CurrentMachine, str]]] = {pool.name: [] for pool in pools}
        for pool in pools:
            for machine in pool.members:
                if (node := ctx.health(machine).node) and node.name in ctx.seen.demand.nodes:
                    self._judge(pool, machine, node.name)

    def _judge(self, pool: ScaledPool, machine: CurrentMachine, node: str) -> None:
        now, since = self._ctx.seen.time, self._ctx.seen.demand.nodes[node].idle_since
        is_idle = pool.size > (pool.spec.min_size or 0) and node in self._bins and self._is_idle(pool, machine, node)
        if is_idle != bool(since):
            self.marks[machine.slot.name] = now.isoformat(timespec="seconds") if is_idle else ""
        elif (
            since
            and now.timestamp() - max(since.timestamp(), pool.record.grown) >= pool.rules.idle_after.total_seconds()
        ):
            self._due[pool.name].append((machine, node))

    def _movers(self, node: str) -> list[PodNeeds]:
        return [each for each in self._bins[node].pods if not each.stays]

    def _is_idle(self, pool: ScaledPool, machine: CurrentMachine, node: str) -> bool:
        own, pods = self._bins[node], self._movers(node)
        if max(own.share_of(each, pods) for each in (CPU, MEMORY)) >= pool.rules.idle_below:
            return False
        if own.shape.opted_out:
            return False
        keepers = (f"the pod {each} {each.pins}" for each in pods if each.pins)
        if claims := self._ctx.seen.local_volumes.get(node):
            why: str | None = f"it holds the data of {some(claims)}"
        else:
            why = next(keepers, "someone has locked it" if machine.servers[0].record.get("locked") else None)
        if why:
            self._ctx.plan.defer(f"{machine.name} is little used, and stays, since {why}.")
        return not why and self._fits_elsewhere(node)

    def _fits_elsewhere(self, node: str) -> bool:
        own, pods, placed = self._bins[node], largest_first(self._movers(node)), []
        for pod in pods:
            if not (found := place(pod, (each for each in self._likeliest if each is not own))):
                break
            placed.append((pod, found))
            self._likeliest.remove(found)
            self._likeliest.insert(0, found)
        for pod, found in placed:
            found.remove(pod)
        return len(placed) == len(pods)

    def removal(self) -> Work | None:
        """Of one pool: all its empty nodes that are due, or else one with pods."""
        for pool in self._pools:
            due, room = self._due[pool.name][::-1], pool.size - (pool.spec.min_size or 0)
            empty = [each for each in due if not self._movers(each[1])]
            if going := empty[:room] or due[:1]:
                work = _work(self._ctx, pool, Remedy.REMOVE, [machine for machine, _node in going], "idle")
                record = self._record(pool, [self._bins[node] for _machine, node in going])
                # If the drain fails, the node has to be idle for as long again.
                before = replace(work.before, idle_since=dict.fromkeys(work.names, ""), pools={pool.name: str(record)})
                return replace(work, before=before)
        return None

    def _record(self, pool: ScaledPool, going: list[Bin]) -> PoolRecord:
        """A pod that has waited since before these nodes came, and that seems to fit them, would only get more."""
        waiting = [(pod, pod.waiting_since) for pod in self._ctx.seen.demand.pods if pod.waiting_since]
        missed = any(
            each.shape.created and since < each.shape.created and not each.against(pod)
            for each in going
            for pod, since in waiting
        )
        if not missed:
            return replace(pool.record, misses=0)
        return replace(pool.record, misses=pool.record.misses + 1).resting(pool.record.misses + 1, self._ctx.seen.time)
