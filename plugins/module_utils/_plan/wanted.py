# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""A machine as it is wanted, and how it stands against that."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from .._model.marks import Slot
from .._spec.machine import MachineSpec
from .estate import Held
from .layout import WantedPort


@dataclass(frozen=True)
class Wanted:
    slot: Slot
    spec: MachineSpec
    role: str | None
    zones: tuple[str, ...] = ()  # in which it may stand; none for any
    generation: tuple[int, ...] = ()
    surge: bool = False
    notes: Mapping[str, str | None] = field(default_factory=dict)  # for the server's mark


@dataclass(frozen=True)
class Placement:
    """Where the next server of a machine goes."""

    zone: str | None = None
    group_id: str | None = None
    after: tuple[int, ...] = ()  # steps that its create request waits for


@dataclass(eq=False)
class Assessed:
    wanted: Wanted
    held: Held
    ports: list[WantedPort] | None  # None if they cannot be resolved
    layout_is_current: bool = True  # the server was built with these ports, so a missing one is put back
    drift: list[str] = field(default_factory=list)
    failed_earlier: bool = False  # an earlier run's server that never booted

    @property
    def needs_update(self) -> bool:
        return bool(self.drift) or (self.held.status == "ERROR" and self.held.launched)

    @property
    def needs_server(self) -> bool:
        """Whether it gets a new server unasked: nothing is lost by that."""
        held = self.held
        ours_to_finish = held.deleted and (held.status != "SOFT_DELETED" or held.being_replaced)
        return not held.server or self.failed_earlier or ours_to_finish
