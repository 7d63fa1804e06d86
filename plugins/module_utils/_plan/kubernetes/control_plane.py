# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Tries the changes to a control plane that we installed on what etcd shows, before any is made."""

from __future__ import annotations

from collections.abc import Collection

from ..._model.etcd import Etcd, EtcdMember, abandoned, against_joining, against_leaving, against_restart
from ..._model.health import Cause
from ..._model.observation import MachineFacts
from ..._model.resources import CONTROL_PLANE
from ..._model.steps import Change
from ..common.context import Context
from ..common.infrastructure import read_infrastructure
from ..definition import Definition, DefinitionPlan
from ..pool.slots import leaves_first


class _Trial:
    """etcd as the run so far would leave it."""

    def __init__(self, ctx: Context, etcd: Etcd) -> None:
        self.ctx, self.etcd = ctx, etcd
        self.addresses = {slot.name: address for slot, address in read_infrastructure(ctx).backends.items()}
        self.unproven: set[str] = set()
        self._failed = False

    def members(self, name: str) -> list[EtcdMember]:
        return self.etcd.of(name, self.addresses.get(name))

    def is_up(self, name: str) -> bool:
        return any(each.healthy for each in self.members(name))

    def leave(self, name: str) -> None:
        self._refuse(f"{name} cannot be taken down", against_leaving(self.etcd, self.members(name), self.unproven))
        self.etcd = self.etcd.without(self.members(name))

    def join(self, name: str) -> None:
        self._refuse(f"A new {name} could not join", against_joining(self.etcd))
        self.etcd = self.etcd.joined_by(name, self.addresses.get(name))
        self.unproven.discard(name.lower())

    def restart(self, name: str) -> None:
        self._refuse(f"{name} cannot be updated", against_restart(self.etcd, self.members(name), self.unproven))
        self.etcd = self.etcd.joined_by(name, self.addresses.get(name))

    def _refuse(self, what: str, why: str | None) -> None:
        if why and not self._failed:
            self.ctx.plan.refuse("", f"{what}, since {why}. Mend that first.")
            self._failed = True


def dead_machines(ctx: Context, definition: Definition) -> list[str]:
    """Those that a roll replaces unasked: etcd does without them, and their servers are off or do not answer."""
    seen = ctx.seen
    if not (definition.outdated and seen.etcd and seen.version):
        return []
    trial, pools, dead = _Trial(ctx, seen.etcd), {each.name for each in definition.pools}, []
    for machine in ctx.owned.control_plane():
        if not (machine.server and machine.launched and machine.slot.pool in pools) or trial.is_up(machine.slot.name):
            continue
        is_silent = seen.machines.get(machine.server.id, MachineFacts()).silent
        if machine.status == "SHUTOFF" or (is_silent and ctx.health(machine).cause in (Cause.NO_VOTE, Cause.NO_NODE)):
            dead.append(machine.slot.name)
    return dead


def try_on_etcd(
    ctx: Context, definition: Definition, planned: DefinitionPlan, etcd: Etcd, joining: Collection[str]
) -> tuple[list[Change], list[str]]:
    """Refuses what etcd could not bear. Returns the removals of members with no server, and the machines to evict."""
    trial, pools = _Trial(ctx, etcd), [pool for pool in planned.pools if pool.role == CONTROL_PLANE]
    plane = {each.slot.name: each for each in ctx.owned.control_plane()}
    standing = [(name, trial.addresses.get(name)) for name, each in plane.items() if each.launched]
    gone = abandoned(trial.etcd, ctx.cluster, standing)
    trial.etcd = trial.etcd.without(gone)

    leaving = [each.slot.name for pool in pools for each in leaves_first(ctx, pool.leaving, pool.request)]
    going = leaving + [turn.machine.name for turn in planned.turns if not turn.in_place]
    # etcd takes no new member while any is down, so all of those go first.
    evicted = [name for name in going if trial.members(name) and not trial.is_up(name) and not trial.etcd.alarms]
    trial.etcd = trial.etcd.without([each for name in (*evicted, *joining) for each in trial.members(name)])
    if not definition.under_way and (faults := against_joining(trial.etcd)):
        ctx.plan.warn(f"The control plane is not whole: {faults}.")

    proving = {
        each.name
        for pool in pools
        for each in pool.machines
        if not (each.name in going or pool.request.stays_unproven(each))
    }
    trial.unproven = {name.lower() for name, each in plane.items() if not each.proven and name not in proving}
    for name in joining:
        trial.join(name)
    for name in leaving:
        trial.leave(name)
    for turn in planned.turns:
        if turn.in_place:
            trial.restart(turn.machine.name)
        elif len(planned.infrastructure.backends) > 1:
            trial.leave(turn.machine.name)
            trial.join(turn.machine.name)
        elif others := trial.etcd.without(trial.members(turn.machine.name)).members:
            ctx.plan.refuse(
                "", f"etcd also has the member {others[0]}, which is no machine of ours. Remove that first."
            )
    return [Change("delete", "etcd_member", str(each), "its server is gone") for each in gone], evicted


def check_handover(ctx: Context, definition: Definition, name: str) -> None:
    if not (ctx.run.force and definition.install.backup_path):
        ctx.plan.refuse(
            "",
            f"{name} is the whole control plane, so the API will be down while it is replaced, and its data has to "
            "pass through a backup. Set capo_cluster_force and capo_cluster_backup_path to allow that.",
        )
    elif ctx.seen.backup.obstacle:
        ctx.plan.refuse("backup_path", ctx.seen.backup.obstacle)
    else:
        ctx.plan.warn(
            f"The API will be down while {name} is replaced. Its data passes through {definition.install.archive_path}."
        )
