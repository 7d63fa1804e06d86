# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What a run asks of one pool, and how its machines will stand when their turn comes."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

from ..._model.gates import Gates
from ..._model.health import Cause, Health, Server, health_of
from ..._model.resources import CurrentMachine
from ..common.context import Context
from ..machine.state import MachineDiff


@dataclass(frozen=True)
class NodeNeeds:
    """What a Kubernetes that we manage adds to the plan of a pool."""

    why_updated: Callable[[MachineDiff], str | None]  # None unless this run updates its node in place
    is_brought_in: Callable[[MachineDiff], bool]  # the first stage joins it, or puts it back in service


@dataclass(frozen=True)
class RollRequest:
    members: Collection[str] = ()  # to replace, outdated or not
    outdated: bool = False
    surge: int | None = None  # hold this many extra machines, whatever is left to replace
    # Given in the plan of a role's run. A module call cannot prove a machine, so it goes by Nova's word alone.
    gates: Gates | None = None
    removed: Collection[str] = ()  # when the pool shrinks, these go
    nodes: NodeNeeds | None = None

    def health(self, ctx: Context, machine: CurrentMachine) -> Health:
        if self.gates:
            return ctx.health(machine)
        return health_of(replace(Server.of(machine), proven=True), ctx.seen)

    def health_after_repairs(self, ctx: Context, machine: MachineDiff) -> Health:
        """Once the first stage has run. If that fails to prove a machine, the run stops there."""
        health, current = self.health(ctx, machine.current), machine.current
        is_new = machine.needs_server or not current.launched
        if not (is_new or current.running):
            return health
        if self.stays_unproven(machine):
            return Health(Cause.UNPROVEN, "cannot be proven by this run", health.node)
        is_gated = bool(self.gates and machine.pending_gates & self.gates.checked)
        is_accepted = health.cause is Cause.UNPROVEN and not current.proven
        if not (is_new or is_gated or is_accepted or self._is_brought_in(machine)):
            return health
        if health.node and health.node.cordoned and not is_new:
            return Health(Cause.CORDONED, "is cordoned", health.node)
        return Health()

    def _is_brought_in(self, machine: MachineDiff) -> bool:
        return bool(self.nodes and self.nodes.is_brought_in(machine))

    def is_unproven(self, machine: MachineDiff) -> bool:
        return bool(self.gates and machine.pending_gates)

    def stays_unproven(self, machine: MachineDiff) -> bool:
        """Whether it is still unproven once this run has made it, or has put it through the gates that it checks."""
        if not self.gates:
            return False
        if machine.needs_server:
            return bool(self.gates.defined - self.gates.passable)
        if machine.current.launched and not machine.current.running:
            return bool(machine.pending_gates)
        return bool(machine.pending_gates - self.gates.passable)

    def hold_back(self, ctx: Context, why: str) -> None:
        """For work that the machines' health forbids. It must not keep a run from bringing the API back."""
        if self.nodes and ctx.seen.unknown and not self.members:
            ctx.plan.defer(why)
        elif ctx.seen.unknown:
            ctx.plan.refuse("", f"{why} Kubernetes could not be read: {ctx.seen.unknown}")
        else:
            ctx.plan.refuse("", why)
