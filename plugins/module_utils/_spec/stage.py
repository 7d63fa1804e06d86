# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What a stage of os_capo_plan allows one module call to do."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from .._model.resources import Resource
from .fields import Fields, to_text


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

    def allows_deleting(self, server: Resource, run_id: str) -> bool:
        name = server.mark.slot.name
        return name in self.may_delete and (server.id == self.may_delete[name] or server.mark.run == run_id)

    def as_option(self) -> dict[str, Any]:
        lists = {key: sorted(getattr(self, key)) for key in _LISTS if getattr(self, key)}
        return lists | {"may_delete": dict(self.may_delete)}


_LISTS = ("machines", "surplus", "gates", "safeguards", "passed", "withdrawn")


def read_stage(parent: Fields, name: str) -> StageScope:
    fields = parent.section(name, (*_LISTS, "may_delete"))
    lists = {key: frozenset(fields.values(key, to_text)) for key in _LISTS}
    may_delete = fields.raw.get("may_delete", {})
    if not isinstance(may_delete, Mapping):
        fields.refuse("may_delete", f"must be a mapping, not a {type(may_delete).__name__}")
        may_delete = {}
    return StageScope(may_delete=may_delete, **lists)
