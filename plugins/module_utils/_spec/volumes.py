# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""A machine's `root_volume` and `data_volumes`."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Self

from .fields import Fields, to_label, to_tag
from .options import FLAG, TEXT, Spec, Type, integer, mapping, option, scalar

ROOT = "root"
MOST_DATA_VOLUMES = 25  # vdb to vdz


@dataclass(frozen=True)
class VolumeSpec(Spec):
    where: str
    name: str = ROOT
    size: int = option(
        replace(integer(0, 2**31 - 1), limits=""),
        "GiB. A volume can grow in place. Only a replacement can have a smaller root volume, and a data volume never "
        "shrinks. V(0) means no volume.",
        default=0,
        required=True,
    )
    type: str | None = option(
        TEXT, "The volume type's name or id. By default Cinder chooses. A data volume keeps its type."
    )
    availability_zone: str | None = option(
        TEXT,
        "The Cinder zone. By default the machine's zone if Cinder has one of that name, or else Cinder's choice. "
        "V(machine) insists on the machine's zone.",
    )
    delete_on_termination: bool | None = option(
        FLAG,
        "Whether the volume goes with its server; V(true) for a new one. A kept one, or one with snapshots, is "
        "renamed and never booted again.",
    )

    tag: str | None = None

    def is_usable(self) -> bool:
        return bool(self.name and self.size)


@dataclass(frozen=True)
class DataVolumeSpec(VolumeSpec):
    name: str = option(
        scalar(to_label), "The volume is named C(<machine>-<name>). V(root) is refused.", default="", required=True
    )
    delete_on_termination: bool | None = option(
        FLAG,
        "Whether the volume is deleted when the machine is removed. It always outlives a replacement.",
        default=False,
    )

    tag: str | None = option(
        scalar(to_tag),
        "Nova's device tag, by which a guest finds the disk in its metadata. It is set as it is attached.",
    )

    def checked(self, fields: Fields) -> Self:
        if self.name != ROOT:
            return self
        fields.refuse("name", "'root' is the root volume's name; choose another")
        return replace(self, name="")


def _read_root_volume(fields: Fields, key: str) -> VolumeSpec | None:
    section = fields.section(key, VolumeSpec.options())
    volume = VolumeSpec.read(section) if section.raw else None
    return volume if volume and volume.is_usable() else None


ROOT_VOLUME: Type = replace(mapping(VolumeSpec), read=_read_root_volume)
