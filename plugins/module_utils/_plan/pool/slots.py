# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Which indexes of a pool are filled, and which machines leave it."""

from __future__ import annotations

import itertools

from ..._model.marks import Note, Slot
from ..._model.resources import CurrentMachine
from ..._spec.pool import LONGEST_NAME, PoolSpec
from ..common.context import Context
from ..machine.volumes import is_kept, is_root


def members_of(ctx: Context, pool: str) -> list[CurrentMachine]:
    ctx.owned.need("server_group", "server", "port", "floating_ip", "volume")
    return ctx.owned.machines(slot for slot in ctx.owned.slots.get(pool, ()) if slot.index is not None)


def is_surge(machine: CurrentMachine) -> bool:
    return bool(machine.note(Note.SURGE))


def choose_slots(ctx: Context, spec: PoolSpec, members: list[CurrentMachine], *, gated: bool) -> list[CurrentMachine]:
    """Growing fills the lowest free indexes. Shrinking takes those with no server, the unproven, then the highest."""
    regular = [each for each in _not_surplus(ctx, members) if (each.server or each.ports) and not is_surge(each)]
    if spec.size is None:
        return [each for each in regular if each.server or each.being_replaced]

    def goes_first(machine: CurrentMachine) -> tuple[bool, bool]:
        return not (machine.server or machine.being_replaced), gated and bool(machine.noted_gates)

    staying = sorted(regular, key=goes_first)[: spec.size]
    new = _free_slots(ctx, spec, {each.slot for each in staying}, members, spec.size - len(staying))
    return sorted(staying + new, key=lambda each: each.slot.order)


def standing_surge(ctx: Context, members: list[CurrentMachine], regular: set[Slot]) -> list[CurrentMachine]:
    """One whose index a larger pool has taken is a regular member from then on."""
    return [each for each in _not_surplus(ctx, members) if each.server and is_surge(each) and each.slot not in regular]


def surge_slots(
    ctx: Context, spec: PoolSpec, members: list[CurrentMachine], regular: set[Slot], count: int
) -> list[CurrentMachine]:
    standing = standing_surge(ctx, members, regular)[:count]
    taken = regular | {each.slot for each in members if each.server}
    return standing + _free_slots(ctx, spec, taken, members, count - len(standing))


def has_anything_to_remove(ctx: Context, machine: CurrentMachine) -> bool:
    volumes = ctx.owned.volumes(machine.slot) if ctx.owned.with_volumes else []
    loose = any(not is_kept(each) or is_root(each) or ctx.run.purge_volumes for each in volumes)
    return bool(machine.server or machine.ports or machine.floating_ips or loose or ctx.owned.trial_ports(machine.slot))


def _surplus(ctx: Context) -> frozenset[str]:
    """A stage says who leaves, so that every call of a run follows the plan's choice and makes none of its own."""
    return ctx.run.stage.surplus if ctx.run.stage else frozenset()


def _not_surplus(ctx: Context, members: list[CurrentMachine]) -> list[CurrentMachine]:
    return [each for each in members if each.slot.name not in _surplus(ctx)]


def _free_slots(
    ctx: Context, spec: PoolSpec, taken: set[Slot], members: list[CurrentMachine], count: int
) -> list[CurrentMachine]:
    known = {each.slot: each for each in members}
    candidates = (Slot.in_pool(ctx.cluster, spec.name, index) for index in itertools.count())
    free = (slot for slot in candidates if slot not in taken and slot.name not in _surplus(ctx))
    chosen = [known.get(slot) or CurrentMachine(slot, [], [], []) for slot in itertools.islice(free, count)]
    if chosen and len(name := chosen[-1].slot.name) > LONGEST_NAME:
        ctx.plan.refuse(spec.at("name"), f"the machine name {name!r} would be longer than {LONGEST_NAME} characters")
    return chosen
