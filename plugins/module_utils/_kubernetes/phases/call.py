# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What every phase is given."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from ..._model.care import Notes
from ..._model.phases import Phase
from ..._model.snapshot import Record
from ..._spec.access import LoginSpec
from ..addons.addon import Addon
from ..archive import Archive
from ..cluster import Cluster, Machine
from ..control import Control
from ..session import Session
from ..store.store import Store


@dataclass
class PhaseCall:
    """One call of os_capo_kubernetes."""

    session: Session
    phases: Collection[Phase]
    names: Collection[str]  # of the machines to work on, some of which may have no server any more
    addons: Sequence[Addon] = ()
    archive: Archive | None = None
    store: Store | None = None
    notes: Notes = field(default_factory=Notes)
    staged: bool = False  # a role's plan asked for it, so a drain is followed by the server's deletion
    discard_local_volumes: bool = False
    login: LoginSpec = field(default_factory=LoginSpec)
    result: Record = field(default_factory=dict)  # what the module returns
    probed: dict[str, str] = field(default_factory=dict)  # the machines that passed, with their kube-proxy pod's uid
    known_control: Control | None = None

    @property
    def cluster(self) -> Cluster:
        return self.session.cluster

    @cached_property
    def machines(self) -> list[Machine]:
        return [each for each in self.cluster.machines if each.name in self.names]

    @property
    def control_plane(self) -> list[Machine]:
        """Those of `machines`."""
        return [each for each in self.machines if each.is_control_plane]

    @property
    def bastion(self) -> list[Machine]:
        """It, if it is named."""
        bastion = self.cluster.bastion
        return [bastion] if bastion and bastion.name in self.names else []

    def find_control(self) -> Control | None:
        """Not one of the machines at hand, if it can be helped: they may be about to stop."""
        if not self.known_control and self.cluster.initialised:
            self.known_control = self.session.find_control(avoiding=self.names)
        return self.known_control

    @property
    def control(self) -> Control:
        if not self.known_control:
            self.known_control = self.session.await_control(avoiding=self.names)
        return self.known_control
