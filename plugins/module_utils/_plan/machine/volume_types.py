# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""A new volume's type and zone, and what follows from them."""

from __future__ import annotations

from ..._model.kinds import COMPUTE, VOLUME
from ..._model.snapshot import Record
from ..._spec.problems import nearest
from ..._spec.volumes import VolumeSpec
from ..common.context import Context


def attach_version(ctx: Context) -> str | None:
    """Nova takes a multiattach volume only from 2.60 on, and older Cinders hide which types give one."""
    return "2.60" if ctx.snapshot.supports(COMPUTE, (2, 60)) else None


def volume_quota(size: int, volume_type: str | None) -> dict[str, int]:
    suffixes = ["", f"_{volume_type}"] if volume_type else [""]
    return {f"{VOLUME}:{name}{each}": n for each in suffixes for name, n in (("volumes", 1), ("gigabytes", size))}


def zone_for(ctx: Context, spec: VolumeSpec, machine_zone: str | None) -> str | None:
    asked = spec.availability_zone
    machine_zone = machine_zone and machine_zone.partition(":")[0]
    if not asked and not machine_zone:
        return None
    zones = [each["name"] for each in ctx.snapshot.all("volume_zone") if each["zoneState"]["available"]]
    zone = machine_zone if asked in (None, "machine") else asked
    if asked and not zone:
        ctx.plan.refuse(f"{spec.where}.availability_zone", "is 'machine', but the machine has no availability zone")
    elif asked and zone not in zones:
        ctx.plan.refuse(f"{spec.where}.availability_zone", f"Cinder has no zone {zone!r}; {nearest(zone or '', zones)}")
    return zone if zone in zones else None


def default_type(ctx: Context, image: Record | None) -> Record | None:
    """The one that Cinder chooses: the image's, or else the project's or the cloud's."""
    wanted = (image or {}).get("cinder_img_volume_type")
    named = (
        each for each in (ctx.snapshot.all("volume_type") if wanted else ()) if wanted in (each["id"], each["name"])
    )
    return next(named, None) or ctx.snapshot.get("volume_type", "default")
