# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What every change to a load balancer shares: Octavia takes one at a time."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from ..._model.kinds import KINDS
from ..._model.resources import Resource
from ..._model.steps import Await, Operation
from ..common.context import Context
from ..common.infrastructure import Balancer

OVN = "ovn"
FAIL_OVER = "Have an admin fail it over with `openstack loadbalancer failover`, or delete it and run again."


def part_of(kind: str, label: str, port: int | None = None) -> str:
    """A stored format: see docs/stored-format.md."""
    return ":".join(str(each) for each in (kind, label, port) if each)


def listeners_of(ctx: Context, balancer: Balancer) -> dict[int, Resource]:
    if balancer.listeners is None:
        balancer.listeners = _parts(ctx, "listener", balancer)
    return balancer.listeners


def pools_of(ctx: Context, balancer: Balancer) -> dict[int, Resource]:
    if balancer.pools is None:
        balancer.pools = _parts(ctx, "balancer_pool", balancer)
    return balancer.pools


def _parts(ctx: Context, kind: str, balancer: Balancer) -> dict[int, Resource]:
    ctx.owned.need("listener", "balancer_pool")
    own = [each for each in ctx.owned.all(kind) if each.label.rpartition(":")[0] == balancer.label]
    ctx.owned.refuse_twins(own)
    by_port = {int(each.label.rpartition(":")[2]): each for each in own}
    return {port: by_port[port] for port in sorted(by_port)}


def change(
    ctx: Context,
    balancer: Balancer,
    action: str,
    kind: str,
    name: str,
    operation: Operation,
    reason: str = "missing",
    *,
    uses: Mapping[str, int] | None = None,
    after: Iterable[int] = (),
) -> int:
    resource = balancer.resource
    if resource.record.get("provisioning_status") == "ERROR":
        ctx.plan.refuse(
            "load_balancers" if balancer.label else "api.load_balancer",
            f"{resource.name} is in ERROR, so Octavia would refuse to {action} the {kind.replace('_', ' ')} {name} "
            f"({reason}). {FAIL_OVER}",
        )
    with ctx.plan.about(None):
        if not balancer.ready and resource.record["provisioning_status"] != "ACTIVE":
            await_settled(ctx, balancer)
        key = ctx.plan.add(action, kind, name, operation, reason, after=(*balancer.ready, *after), uses=uses)
        await_settled(ctx, balancer, key)
    return key


def await_settled(ctx: Context, balancer: Balancer, *after: int) -> None:
    resource = balancer.resource
    goal = Await(resource.id, ("ACTIVE",), KINDS["load_balancer"].failed)
    balancer.ready = (ctx.plan.wait("load_balancer", resource.name, goal, after=after, advice=("ERROR", FAIL_OVER)),)
