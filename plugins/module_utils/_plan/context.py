# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""All that a planner works with."""

from __future__ import annotations

from dataclasses import dataclass, field

from .._model.marks import Mark, Slot
from .._model.world import Query, Record, World
from .._spec.problems import Problems
from .._spec.run import Run
from .estate import Estate
from .lookup import Lookup
from .plan import Plan


@dataclass(frozen=True)
class Route:
    """The way from a subnet to an external network, and the steps that open it."""

    external_id: str | None
    after: tuple[int, ...] = ()


@dataclass
class Context:
    world: World
    run: Run
    plan: Plan
    estate: Estate
    lookup: Lookup
    # What earlier steps of this plan will have made, for later ones to build on.
    routes: dict[str, Route] = field(default_factory=dict)
    subnets: dict[str, Record] = field(default_factory=dict)
    keys: dict[str, str] = field(default_factory=dict)
    claimed: dict[str, str] = field(default_factory=dict)
    unconfirmed: frozenset[str] = frozenset()  # replaced machines whose health a later task has yet to check

    @classmethod
    def start(
        cls, world: World, run: Run, faulty_input: Problems, owner: Slot, servers: Query, *, with_volumes: bool
    ) -> Context:
        plan = Plan(faulty_input)
        estate = Estate(world, plan, owner, servers, with_volumes=with_volumes)
        return cls(world, run, plan, estate, Lookup(world, plan.refuse))

    @property
    def cluster(self) -> str:
        return self.estate.owner.cluster

    def mark(self, part: str, slot: Slot | None = None) -> Mark:
        return Mark(slot or self.estate.owner, part, self.run.id)

    def claim(self, thing: str, claimant: str, where: str) -> None:
        """Refuse an address that two parts of the definition ask for."""
        if self.claimed.setdefault(thing, claimant) != claimant:
            self.plan.refuse(where, f"{thing.split()[0]} is also asked for by {self.claimed[thing]}")
