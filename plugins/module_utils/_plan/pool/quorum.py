# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Whether etcd keeps its quorum while control-plane machines are replaced, one after another."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from ..._model.etcd import quorum
from ..._model.marks import Slot
from ..._model.resources import CurrentMachine
from ..common.context import Context


@dataclass(frozen=True)
class Quorum:
    """What must hold before a running machine goes: all of its peers but `spare` are healthy."""

    peers: list[str]
    spare: int


def check_shrink(ctx: Context, leaving: Collection[Slot]) -> None:
    """Those that stay must hold a quorum among themselves. That the last ones go is for `force` to allow."""
    plane = [each for each in ctx.owned.control_plane() if each.launched]
    going = [each.slot.name for each in plane if each.slot in leaving and each.running]
    staying = [each for each in plane if each.slot not in leaving]
    down = [f"{each.slot.name} is {each.status}" for each in staying if not each.running]
    if going and down and len(staying) - len(down) < quorum(len(staying)) and not ctx.run.ignore_quorum:
        ctx.plan.refuse(
            "",
            f"Removing {', '.join(going)} would cost etcd its quorum, since {' and '.join(down)}. Mend that first, "
            "or set ignore_quorum.",
        )


def check_quorum(
    ctx: Context,
    targets: list[CurrentMachine],
    rebuilt: Collection[CurrentMachine] = (),
    *,
    unproven: Collection[Slot] = (),
    leaving: Collection[Slot] = (),
) -> dict[Slot, Quorum]:
    """Targets go in this order, after the `rebuilt` have come and the `leaving` have gone.

    An unproven machine counts in etcd's size and never as healthy. It may well be running, so it needs a quorum to go.
    """
    if ctx.run.ignore_quorum or not any(target.running for target in targets):
        return {}
    members = {each.slot: each for each in (*ctx.owned.control_plane(), *targets, *rebuilt) if each.slot not in leaving}
    unhealthy = dict.fromkeys(unproven, "unproven")
    unhealthy |= {slot: member.status for slot, member in members.items() if not member.running}
    for machine in rebuilt:
        if machine.slot not in unproven:
            unhealthy.pop(machine.slot, None)
    needed = len(members) // 2 + 1
    quorums = {}
    for target in targets:
        unhealthy.pop(target.slot, None)  # its replacement is proven before the next one goes
        if not target.running:
            continue
        peers = sorted(slot.name for slot in members if slot != target.slot and slot not in unhealthy)
        if len(peers) < needed:
            down = "".join(f"; {slot.name} is {unhealthy[slot]}" for slot in members if slot in unhealthy)
            ctx.plan.refuse(
                "",
                f"Replacing {target.slot.name} would leave {len(peers)} of {len(members)} control-plane machines "
                f"running, and etcd needs {needed}{down}. Mend the others first, or set ignore_quorum.",
            )
            break
        quorums[target.slot] = Quorum(peers, len(peers) - needed)
    return quorums
