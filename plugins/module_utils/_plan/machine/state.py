# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""A machine as it is desired, and how the current one differs from that."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from ..._model.marks import Slot
from ..._model.resources import CurrentMachine
from ..._spec.machine import MachineSpec
from .layout import DesiredPort


@dataclass(frozen=True)
class DesiredMachine:
    slot: Slot
    spec: MachineSpec
    role: str | None
    zones: tuple[str, ...] = ()  # in which it may stand; none for any
    generation: tuple[int, ...] = ()
    surge: bool = False
    notes: Mapping[str, str | None] = field(default_factory=dict)  # for the server's mark
    gates: frozenset[str] | None = None  # a new server has to pass these; None outside a role's run
    passed: frozenset[str] = frozenset()  # the present server has just passed these


@dataclass(frozen=True)
class Placement:
    """Where the next server of a machine goes."""

    zone: str | None = None
    group_id: str | None = None
    after: tuple[int, ...] = ()  # steps that its create request waits for


@dataclass(eq=False)
class MachineDiff:
    desired: DesiredMachine
    current: CurrentMachine
    ports: list[DesiredPort] | None  # None if they cannot be resolved
    layout_is_current: bool = True  # the server was built with these ports, so a missing one is put back
    drift: list[str] = field(default_factory=list)
    failed_earlier: bool = False  # an earlier run's server that never booted
    address: str | None = None  # on the cluster's network, once its ports are planned

    @property
    def name(self) -> str:
        return self.desired.slot.name

    @property
    def pending_gates(self) -> frozenset[str]:
        """The gates that its present server has yet to pass."""
        if self.needs_server:
            return frozenset()
        if self.current.replacement_made and not self.current.noted_gates:
            return self.desired.gates or frozenset()  # 0.1.0 noted only that a replacement was unchecked
        return self.current.noted_gates

    @property
    def needs_update(self) -> bool:
        return bool(self.drift) or (self.current.status == "ERROR" and self.current.launched)

    @property
    def needs_server(self) -> bool:
        """Whether it gets a new server unasked: nothing is lost by that."""
        current = self.current
        ours_to_finish = current.deleted and (current.status != "SOFT_DELETED" or current.being_replaced)
        return not current.server or self.failed_earlier or ours_to_finish
