# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What a stage of os_capo_plan allows one module call to do."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from .._model.care import Notes
from .._model.resources import Resource
from .fields import Fields, to_integer, to_text, without_blanks
from .pool import LARGEST_POOL


@dataclass(frozen=True)
class StageScope:
    machines: frozenset[str] = frozenset()  # of a pool, the only ones that the call works on
    surplus: frozenset[str] = frozenset()  # the plan takes these out of the pool, in this stage or another
    # The booted servers that may go, as an id by name. A surge's server may have no id yet.
    may_delete: Mapping[str, str | None] = field(default_factory=dict)
    gates: frozenset[str] = frozenset()  # a new server has to pass these
    safeguards: frozenset[str] = frozenset()  # a new server is built with these
    passed: frozenset[str] = frozenset()  # `machines` have just passed these
    withdrawn: frozenset[str] = frozenset()  # these leave the balancers in front of their pool, before their drain
    size: int | None = None  # the pool's, where that lives in the cloud
    image: str | None = None  # the id of the one that a new server gets, in place of the template's
    zone: str | None = None  # where a new server goes
    notes: Notes = field(default_factory=Notes)

    def allows_deleting(self, server: Resource, run_id: str) -> bool:
        name = server.mark.slot.name
        return name in self.may_delete and (server.id == self.may_delete[name] or server.mark.run == run_id)

    def as_option(self) -> dict[str, Any]:
        lists = {key: sorted(getattr(self, key)) for key in _LISTS if getattr(self, key)}
        values = without_blanks({"size": self.size, "image": self.image, "zone": self.zone})
        notes = {"notes": asdict(self.notes)} if self.notes != Notes() else {}
        return lists | values | notes | {"may_delete": dict(self.may_delete)}


_LISTS = ("machines", "surplus", "gates", "safeguards", "passed", "withdrawn")


def read_stage(parent: Fields, name: str) -> StageScope:
    fields = parent.section(name, (*_LISTS, "may_delete", "size", "image", "zone", "notes"))
    lists = {key: frozenset(fields.values(key, to_text)) for key in _LISTS}
    notes = fields.section("notes", Notes.__dataclass_fields__)
    return StageScope(
        may_delete=_mapping(fields, "may_delete"),
        size=fields.value("size", lambda value: to_integer(value, 0, LARGEST_POOL)),
        image=fields.value("image", to_text),
        zone=fields.value("zone", to_text),
        notes=Notes(**{key: _mapping(notes, key) for key in Notes.__dataclass_fields__}),
        **lists,
    )


def _mapping(fields: Fields, key: str) -> Mapping[str, Any]:
    """With its blanks, which mean something here."""
    if isinstance(value := fields.raw.get(key, {}), Mapping):
        return value
    fields.refuse(key, f"must be a mapping, not a {type(value).__name__}")
    return {}
