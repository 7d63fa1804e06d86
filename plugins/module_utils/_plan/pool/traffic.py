# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""When a pool's machines become members of the load balancers in front of it."""

from __future__ import annotations

from collections.abc import Collection

from ..cluster.members import plan_pool_members, serves, takes_traffic
from ..common.context import Context
from ..common.infrastructure import Infrastructure
from ..machine.state import MachineDiff
from .request import RollRequest


def admit_batch(
    ctx: Context,
    infra: Infrastructure,
    pool: str,
    batch: list[MachineDiff],
    targets: Collection[MachineDiff],
    request: RollRequest,
    booted: list[int],
) -> tuple[tuple[int, ...], list[str]]:
    """`booted` are the batch's own steps. Returns the new steps, and the standing machines that they are for."""
    if not infra.balancers_of(pool):
        return (), []
    serving = {}
    for machine in batch:
        address = machine.address or infra.address_among(machine.current.ports)
        if address and _will_serve(infra, machine, request, replaced=machine in targets):
            serving[machine.name] = address
    length = ctx.plan.length
    steps = plan_pool_members(ctx, infra, pool, serving, [each.name for each in batch], booted)
    standing = (each.name for each in batch if each.current.launched and each not in targets)
    return steps, list(standing) if ctx.plan.length > length else []


def _will_serve(infra: Infrastructure, machine: MachineDiff, request: RollRequest, *, replaced: bool) -> bool:
    """A role's plan looks ahead to the gates that its run checks. A module call sees only those that have passed."""
    desired, current = machine.desired, machine.current
    passed = desired.passed | (request.gates.passable if request.gates else frozenset())
    if not (replaced or machine.needs_server or not current.launched):
        return serves(infra, current, passed if current.running else frozenset())
    gates = desired.gates or frozenset() if replaced or machine.needs_server else current.noted_gates
    return takes_traffic(infra, gates - passed, stands_in=replaced or desired.surge or current.being_replaced)
