# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Trunks. Only OVN can make or delete one while its port is bound, and a member cannot tell OVN from the others.

So a changed `trunk` needs a new server. But a trunk that was deleted under a running server shows that the cloud
allows it, and is put back; the port's mark records that it had one.
"""

from __future__ import annotations

from ..._model.marks import Note
from ..._model.resources import Resource
from ..._spec.machine import MachineSpec
from ..common import marked
from ..common.context import Context
from ..common.ledger import Sources
from .layout import DesiredPort


def trunk_of(ctx: Context, port: Resource) -> Resource | None:
    if not port.record.get("trunk_details"):
        return None
    return next((each for each in ctx.owned.of("trunk", port.mark.slot) if each.record["port_id"] == port.id), None)


def wants_trunk(spec: MachineSpec, port: DesiredPort) -> bool | None:
    return spec.trunk if port.spec.trunk is None else port.spec.trunk


def trunk_is_stuck(ctx: Context, desired: bool | None, port: Resource) -> bool:
    """Whether the port's trunk can follow the definition only once its server is gone."""
    if desired is None or not port.record.get("device_id"):
        return False
    if desired:
        return not port.record.get("trunk_details") and not port.mark.note(Note.TRUNKED)
    return bool(trunk_of(ctx, port))


def plan_trunk(
    ctx: Context, spec: MachineSpec, port: DesiredPort, resource: Resource, tags: Sources, *, boots: bool
) -> None:
    desired, trunk = wants_trunk(spec, port), trunk_of(ctx, resource)
    stuck = not boots and trunk_is_stuck(ctx, desired, resource)
    where = spec.at("trunk") if port.spec.trunk is None else f"{port.spec.where}.trunk"
    if trunk and desired is False and not stuck:
        marked.delete(ctx, trunk, "no longer asked for")
    elif trunk:
        marked.update(ctx, trunk, tags=tags)
    elif (
        desired and not resource.record.get("trunk_details") and ctx.lookup.has_extension(where, "trunk") and not stuck
    ):
        mark = ctx.mark(f"trunk:{port.suffix}", resource.mark.slot)
        marked.create(ctx, "trunk", resource.name, mark, {"port_id": resource.id}, tags=tags)
