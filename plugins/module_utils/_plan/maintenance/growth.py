# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Which pool grows for the pods that no node can take, and by how much."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial

from ..._model.care import Notes
from ..._model.scheduling import CPU, MEMORY, Bin, NodeShape, PodNeeds, largest_first, place
from ..common.context import Context
from ..definition import Definition
from ..pool.slots import free_slots
from ..stages.steps import some
from .offers import ScaledPool, shapes_of, standing_bins
from .work import Work, problems_with, tried_image

_NAMED = 5


@dataclass(frozen=True)
class _Option:
    pool: ScaledPool
    zone: str | None
    bins: Sequence[Bin]
    pods: Sequence[PodNeeds]  # that would run there

    @property
    def waste(self) -> float:
        """The share of the new nodes' CPU, and that of their memory, which nothing would ask for."""
        unused = (1 - each.share_of(resource, each.pods) for each in self.bins for resource in (CPU, MEMORY))
        return sum(unused) / len(self.bins)


def plan_growth(ctx: Context, definition: Definition, pools: Sequence[ScaledPool], alarms: list[str]) -> Work | None:
    """One pool in a pass. A pod that seems to fit a standing node is held by something else, and gets no new one."""
    bins, now = list(standing_bins(ctx).values()), ctx.seen.time
    waiting = largest_first(each for each in ctx.seen.demand.pods if each.waiting_since)
    waiting = [each for each in waiting if not place(each, bins)]
    shapes = {pool.name: shapes_of(ctx, definition, pool) for pool in pools}
    options = [
        max(found, key=lambda each: len(each.pods))
        for pool in pools
        if (found := list(_options(ctx, pool, shapes[pool.name], waiting)))
    ]
    _name_the_hopeless(ctx, pools, shapes, waiting)
    wanted: list[tuple[ScaledPool, int, str | None, str]] = [
        (each, (each.spec.min_size or 0) - each.size, None, "below min_size") for each in pools
    ]
    for option in sorted(options, key=lambda each: (round(each.waste, 6), -len(each.pods))):
        wanted.append((option.pool, len(option.bins), option.zone, f"for {some(list(map(str, option.pods)))}"))
    setbacks = []
    for pool, count, zone, reason in (each for each in wanted if each[1] > 0):
        if pool.record.rests_until > now.timestamp():
            setbacks.append(_why_it_rests(pool, reason))
        elif pool.size >= (pool.spec.max_size or 0):
            ctx.plan.defer(f"The pool {pool.name} would grow {reason}, but is at its max_size.")
        else:
            count = min(count, (pool.spec.max_size or 0) - pool.size)
            work, problems = _most_that_fits(ctx, definition, partial(_work, ctx, pool, zone, reason), count)
            if work:
                return work
            setbacks.append(f"The pool {pool.name} cannot grow {reason}. {' '.join(problems)}")
    alarms += setbacks
    return None


def _new_bin(ctx: Context, shape: NodeShape) -> Bin:
    daemons = {each.daemon: each for each in ctx.seen.demand.pods if each.daemon}
    return Bin(shape, (each for each in daemons.values() if not each.against(shape)))


def _options(
    ctx: Context, pool: ScaledPool, shapes: dict[str | None, NodeShape], waiting: Sequence[PodNeeds]
) -> Iterator[_Option]:
    for zone, shape in shapes.items() if waiting else ():
        empty, most = _new_bin(ctx, shape), max((pool.spec.max_size or 0) - pool.size, 1)
        bins: list[Bin] = []
        pods = []
        for pod in (each for each in waiting if not empty.against(each)):
            if place(pod, bins):
                pods.append(pod)
            elif len(bins) < most:
                bins.append(Bin(shape, [*empty.pods, pod]))
                pods.append(pod)
        if pods:
            yield _Option(pool, zone, bins, pods)


def _name_the_hopeless(
    ctx: Context,
    pools: Sequence[ScaledPool],
    shapes: dict[str, dict[str | None, NodeShape]],
    waiting: Sequence[PodNeeds],
) -> None:
    empty = [(pool.name, _new_bin(ctx, shape)) for pool in pools for shape in shapes[pool.name].values() if waiting]
    hopeless = [pod for pod in waiting if all(each.against(pod) for _name, each in empty)]
    for pod in hopeless[:_NAMED]:
        causes = "; ".join(
            f"a node of {name} {why}" for name, why in {name: each.against(pod) for name, each in empty}.items()
        )
        ctx.plan.defer(f"No pool could hold the pod {pod}: {causes or 'no flavor of theirs was found'}.")
    if len(hopeless) > _NAMED:
        ctx.plan.defer(f"No pool could hold {len(hopeless) - _NAMED} more pods.")


def _why_it_rests(pool: ScaledPool, reason: str) -> str:
    until = datetime.fromtimestamp(pool.record.rests_until, UTC)
    fault = "did not come to work" if pool.record.failures else "got none of the waiting pods"
    return (
        f"The pool {pool.name} would grow {reason}, but rests until {until:%Y-%m-%d %H:%M} UTC, since its last new "
        f"nodes {fault}. A change of its image, flavor, user data, labels or taints ends the rest."
    )


def _most_that_fits(
    ctx: Context, definition: Definition, work_for: Callable[[int], Work], count: int
) -> tuple[Work | None, list[str]]:
    """Within the quota. If not even one machine does, it returns why."""
    if problems_with(ctx, definition, work_for(count)):
        count = bisect_left(
            range(1, count), True, key=lambda each: bool(problems_with(ctx, definition, work_for(each)))
        )
    return (work_for(count), []) if count else (None, problems_with(ctx, definition, work_for(1)))


def _work(ctx: Context, pool: ScaledPool, zone: str | None, reason: str, count: int) -> Work:
    """The rest is noted first, and taken back on success."""
    now, taken = ctx.seen.time, {each.slot.name for each in pool.members if each.server or each.ports}
    machines = free_slots(ctx, pool.spec, taken, list(pool.members), count)
    grown = replace(pool.record, grown=now.timestamp(), failures=0, rests_until=0)
    failed = replace(grown, failures=pool.record.failures + 1).resting(pool.record.failures + 1, now)
    before, after = (Notes(pools={pool.name: str(each)}) for each in (failed, grown))
    return Work(pool.spec, None, machines, reason, tried_image(ctx, pool.spec), zone, before, after)
