# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Which indexes of a pool are filled, and which machines leave it."""

from __future__ import annotations

import itertools
from collections.abc import Collection
from dataclasses import replace

from ..._model.health import Cause
from ..._model.marks import Note, Slot
from ..._model.resources import CurrentMachine
from ..._spec.pool import LONGEST_NAME, PoolSpec
from ..._spec.problems import nearest
from ..._spec.references import Ref
from ..common.context import Context
from ..common.infrastructure import read_infrastructure
from ..machine.volumes import is_kept, is_root
from .request import RollRequest


def members_of(ctx: Context, pool: str) -> list[CurrentMachine]:
    ctx.owned.need("server_group", "server", "port", "floating_ip", "volume")
    return ctx.owned.machines(slot for slot in ctx.owned.slots.get(pool, ()) if slot.index is not None)


def is_surge(machine: CurrentMachine) -> bool:
    return bool(machine.note(Note.SURGE))


def as_it_applies(ctx: Context, spec: PoolSpec, removed: Collection[str] = ()) -> PoolSpec:
    """With the size that lives in the cloud, and with what its stage has chosen for a new server."""
    stage = ctx.run.stage
    if stage and stage.image and spec.template:
        spec = replace(spec, template=replace(spec.template, image=Ref(spec.template.at("image"), stage.image)))
    if stage and stage.zone:
        spec = replace(spec, availability_zones=(stage.zone,))
    if stage and stage.size is not None:
        return replace(spec, size=stage.size)
    if not spec.autoscale:
        return spec
    size = sum(is_filled(each) and each.slot.name not in removed for each in members_of(ctx, spec.name))
    if spec.size is not None and not read_infrastructure(ctx).note(Note.INITIALISED):
        size = spec.size
    return replace(spec, size=min(max(size, spec.min_size or 0), spec.max_size or 0))


def is_filled(machine: CurrentMachine) -> bool:
    return bool(machine.server or machine.being_replaced) and not is_surge(machine)


def choose_slots(
    ctx: Context, spec: PoolSpec, members: list[CurrentMachine], request: RollRequest
) -> list[CurrentMachine]:
    """Growing fills the lowest free indexes. Shrinking takes those that are named, and then goes by `leaves_first`."""
    removed = request.removed
    standing = [each for each in _not_surplus(ctx, members) if (each.server or each.ports) and not is_surge(each)]
    regular = [each for each in standing if each.slot.name not in removed]
    if spec.size is None:
        return [each for each in regular if each.server or each.being_replaced]
    in_order = leaves_first(ctx, regular, request)[::-1]
    staying = in_order[: spec.size]
    if doubt := _doubt_about(ctx, request, staying, in_order[spec.size :]):
        request.hold_back(ctx, f"The pool {spec.name} cannot shrink, since {doubt}")
        staying = in_order
    if removed and not ctx.run.stage:
        _check_removal(ctx, spec, spec.size, standing, staying, removed)
    taken = {each.slot.name for each in staying}.union(removed)
    return sorted(staying + free_slots(ctx, spec, taken, members, max(spec.size - len(staying), 0)), key=_order)


def leaves_first(ctx: Context, machines: list[CurrentMachine], request: RollRequest) -> list[CurrentMachine]:
    """Those with no server, then those that are off, then the other sick ones, and among equals the highest."""

    def rank(machine: CurrentMachine) -> tuple[bool, bool, bool, int]:
        health, stands = request.health(ctx, machine), bool(machine.server or machine.being_replaced)
        return stands, machine.launched and not health.is_off, not health.is_sick, -(machine.slot.index or 0)

    return sorted(machines, key=rank)


def _doubt_about(
    ctx: Context, request: RollRequest, staying: list[CurrentMachine], leaving: list[CurrentMachine]
) -> str | None:
    """Blind, the choice could keep a sick machine and delete the last one that works."""

    def unread(machines: list[CurrentMachine]) -> list[str]:
        return [each.name for each in machines if request.health(ctx, each).cause is Cause.UNREAD]

    if ctx.seen.unknown and unread(staying) and (going := unread(leaving)):
        return (
            f"Kubernetes cannot be read, and {going[0]} may be healthier than a machine that stays. Mend that first, "
            "or choose the machines with capo_cluster_remove_machines."
        )
    return None


def _order(machine: CurrentMachine) -> tuple[str, int, str]:
    return machine.slot.order


def _check_removal(
    ctx: Context,
    spec: PoolSpec,
    size: int,
    standing: list[CurrentMachine],
    staying: list[CurrentMachine],
    removed: Collection[str],
) -> None:
    """A name that is gone already is no fault, so that a rerun passes. But it must not cost another machine."""
    live = [each.slot.name for each in standing if each.server]
    named, kept = [name for name in live if name in removed], {each.slot.name for each in staying}
    if named and len(staying) < size:
        ctx.plan.refuse(
            "remove_machines",
            f"{', '.join(named)} would go, and the pool {spec.name} would get a new machine instead. Lower its size "
            f"to {len(staying)}, or use replace_machines",
        )
    unknown = sorted(set(removed) - {each.slot.name for each in standing})
    if unknown and (others := [name for name in live if name not in kept]):
        ctx.plan.refuse(
            "remove_machines",
            f"the pool {spec.name} has no machine {', '.join(unknown)}, so {', '.join(others)} would go instead; "
            f"{nearest(unknown[0], live)}",
        )


def standing_surge(ctx: Context, members: list[CurrentMachine], regular: set[Slot]) -> list[CurrentMachine]:
    """One whose index a larger pool has taken is a regular member from then on."""
    return [each for each in _not_surplus(ctx, members) if each.server and is_surge(each) and each.slot not in regular]


def surge_slots(
    ctx: Context, spec: PoolSpec, members: list[CurrentMachine], regular: set[Slot], count: int
) -> list[CurrentMachine]:
    standing = standing_surge(ctx, members, regular)[:count]
    # Above the regular ones: a gap may hold the kept volumes of a machine that was removed.
    start = max((slot.index or 0 for slot in regular), default=-1) + 1
    taken = {each.slot.name for each in members if each.server}
    return standing + free_slots(ctx, spec, taken, members, count - len(standing), start)


def has_anything_to_remove(ctx: Context, machine: CurrentMachine) -> bool:
    volumes = ctx.owned.volumes(machine.slot) if ctx.owned.with_volumes else []
    loose = any(not is_kept(each) or is_root(each) or ctx.run.purge_volumes for each in volumes)
    return bool(machine.server or machine.ports or machine.floating_ips or loose or ctx.owned.trial_ports(machine.slot))


def _surplus(ctx: Context) -> frozenset[str]:
    """A stage says who leaves, so that every call of a run follows the plan's choice and makes none of its own."""
    return ctx.run.stage.surplus if ctx.run.stage else frozenset()


def _not_surplus(ctx: Context, members: list[CurrentMachine]) -> list[CurrentMachine]:
    return [each for each in members if each.slot.name not in _surplus(ctx)]


def free_slots(
    ctx: Context, spec: PoolSpec, taken: set[str], members: list[CurrentMachine], count: int, start: int = 0
) -> list[CurrentMachine]:
    known = {each.slot: each for each in members}
    candidates = (Slot.in_pool(ctx.cluster, spec.name, index) for index in itertools.count(start))
    free = (slot for slot in candidates if slot.name not in taken and slot.name not in _surplus(ctx))
    chosen = [known.get(slot) or CurrentMachine(slot, [], [], []) for slot in itertools.islice(free, count)]
    if chosen and len(name := chosen[-1].slot.name) > LONGEST_NAME:
        ctx.plan.refuse(spec.at("name"), f"the machine name {name!r} would be longer than {LONGEST_NAME} characters")
    return chosen
