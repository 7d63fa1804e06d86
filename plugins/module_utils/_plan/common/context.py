# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""All that a planner works with."""

from __future__ import annotations

from dataclasses import dataclass, field

from ..._model.health import Health, Server, health_of
from ..._model.marks import Mark, Slot
from ..._model.observation import Observation
from ..._model.resources import CurrentMachine
from ..._model.snapshot import Query, Record, Snapshot
from ..._spec.problems import Problems
from ..._spec.run import Run
from .lookup import Lookup
from .owned import OwnedResources
from .plan import Plan


@dataclass(frozen=True)
class Route:
    """The way from a subnet to an external network, and the steps that open it."""

    external_id: str | None
    after: tuple[int, ...] = ()


@dataclass
class Context:
    snapshot: Snapshot
    run: Run
    plan: Plan
    owned: OwnedResources
    lookup: Lookup
    seen: Observation = field(default_factory=Observation)
    joins_new_machines: bool = False  # the run itself or a hook does, so no user data has to
    # What earlier steps of this plan will have made, for later ones to build on.
    routes: dict[str, Route] = field(default_factory=dict)
    subnets: dict[str, Record] = field(default_factory=dict)
    keys: dict[str, str] = field(default_factory=dict)
    claimed: dict[str, str] = field(default_factory=dict)

    @classmethod
    def start(
        cls, snapshot: Snapshot, run: Run, faulty_input: Problems, owner: Slot, servers: Query, *, with_volumes: bool
    ) -> Context:
        plan = Plan(faulty_input)
        owned = OwnedResources(snapshot, plan, owner, servers, with_volumes=with_volumes)
        return cls(snapshot, run, plan, owned, Lookup(snapshot, plan.refuse))

    @property
    def cluster(self) -> str:
        return self.owned.owner.cluster

    def health(self, machine: CurrentMachine) -> Health:
        return health_of(Server.of(machine), self.seen)

    def may_touch(self, machine: str) -> bool:
        """Under a role, each call works only on the machines of its stage."""
        return not self.run.stage or machine in self.run.stage.machines

    def mark(self, part: str, slot: Slot | None = None) -> Mark:
        return Mark(slot or self.owned.owner, part, self.run.id)

    def claim(self, thing: str, claimant: str, where: str) -> None:
        """Refuse an address that two parts of the definition ask for."""
        if self.claimed.setdefault(thing, claimant) != claimant:
            self.plan.refuse(where, f"{thing.split()[0]} is also asked for by {self.claimed[thing]}")
