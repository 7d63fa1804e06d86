# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Nova's availability zones."""

from __future__ import annotations

from ..._spec.machine import MachineSpec
from ..._spec.problems import nearest
from ..common.context import Context


def check_zone(ctx: Context, spec: MachineSpec, zone: str | None) -> None:
    if zone and (name := zone.partition(":")[0]):
        zones = [each["name"] for each in ctx.snapshot.all("compute_zone") if each["zoneState"]["available"]]
        if name not in zones:
            where = (
                spec.at("availability_zone")
                if spec.availability_zone
                else spec.where.removesuffix("template") + "availability_zones"
            )
            ctx.plan.refuse(where, f"Nova has no zone {name!r}; {nearest(name, zones)}")
