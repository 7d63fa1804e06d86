# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Orders the changes to a control plane that we installed, and tries them on what etcd shows before any is made."""

from __future__ import annotations

from ..._model.etcd import Etcd, EtcdMember, abandoned, against_joining, against_leaving, against_restart
from ..._model.marks import Note
from ..._model.resources import CONTROL_PLANE
from ..._model.survey import SeenMachine, Survey
from ..common.context import Context
from ..common.infrastructure import read_infrastructure
from ..definition import Definition, DefinitionPlan, Turn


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


def dead_machines(ctx: Context, definition: Definition, seen: Survey) -> list[str]:
    """Those that a roll replaces unasked: etcd does without them, and their servers are off or do not answer."""
    if not (definition.outdated and seen.etcd and seen.version):
        return []
    trial, pools = _Trial(ctx, seen.etcd), {each.name for each in definition.pools}
    return [
        each.slot.name
        for each in ctx.owned.control_plane()
        if each.server and each.launched and each.slot.pool in pools and not trial.is_up(each.slot.name)
        if each.status == "SHUTOFF" or (each.healthy and seen.machines.get(each.server.id, SeenMachine()).silent)
    ]


def plan_control_plane(ctx: Context, definition: Definition, planned: DefinitionPlan, seen: Survey) -> None:
    work, pools = planned.nodes, [pool for pool in planned.pools if pool.role == CONTROL_PLANE]
    updated = [Turn(pool, each, in_place=True) for pool in pools for each in pool.machines if each.name in work.updates]
    is_lone = len(planned.infrastructure.backends) == 1 and bool(planned.infrastructure.note(Note.INITIALISED))
    trial = _Trial(ctx, seen.etcd) if seen.etcd and not work.restores else None

    def urgency(turn: Turn) -> tuple[bool, bool]:
        node = seen.nodes.get(turn.machine.current.server.id) if turn.machine.current.server else None
        return bool(trial and trial.is_up(turn.machine.name)), not (node and node.paused)

    planned.turns = updated + planned.turns if is_lone else sorted(planned.turns + updated, key=urgency)
    replaced = [turn.machine.name for turn in planned.turns if not turn.in_place]
    if trial:
        _try(ctx, planned, trial, is_lone=is_lone, warns=not definition.under_way)
    if is_lone and replaced:
        work.hands_over = True
        _check_handover(ctx, definition, seen, replaced[0])
    elif updated and len(planned.infrastructure.backends) <= 2:
        ctx.plan.warn("With fewer than three control-plane machines, the API is down while one of them is updated.")


def _try(ctx: Context, planned: DefinitionPlan, trial: _Trial, *, is_lone: bool, warns: bool) -> None:
    work, pools = planned.nodes, [pool for pool in planned.pools if pool.role == CONTROL_PLANE]
    plane = {each.slot.name: each for each in ctx.owned.control_plane()}
    standing = [(name, trial.addresses.get(name)) for name, each in plane.items() if each.launched]
    for member in (gone := abandoned(trial.etcd, ctx.cluster, standing)):
        ctx.plan.foresee("delete", "etcd_member", str(member), "its server is gone")
    trial.etcd = trial.etcd.without(gone)

    leaving = [each.slot.name for pool in pools for each in pool.leaving_in_order]
    going = leaving + [turn.machine.name for turn in planned.turns if not turn.in_place]
    # etcd takes no new member while any is down, so all of those go first.
    work.evicts = [name for name in going if trial.members(name) and not trial.is_up(name) and not trial.etcd.alarms]
    joining = [each.name for pool in pools for each in pool.machines if each.name in work.joins]
    trial.etcd = trial.etcd.without([each for name in (*work.evicts, *joining) for each in trial.members(name)])
    if warns and (faults := against_joining(trial.etcd)):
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
        elif not is_lone:
            trial.leave(turn.machine.name)
            trial.join(turn.machine.name)
        elif others := trial.etcd.without(trial.members(turn.machine.name)).members:
            ctx.plan.refuse(
                "", f"etcd also has the member {others[0]}, which is no machine of ours. Remove that first."
            )


def _check_handover(ctx: Context, definition: Definition, seen: Survey, name: str) -> None:
    if not (ctx.run.force and definition.install.backup_path):
        ctx.plan.refuse(
            "",
            f"{name} is the whole control plane, so the API will be down while it is replaced, and its data has to "
            "pass through a backup. Set capo_cluster_force and capo_cluster_backup_path to allow that.",
        )
    elif seen.backup.obstacle:
        ctx.plan.refuse("backup_path", seen.backup.obstacle)
    else:
        ctx.plan.warn(
            f"The API will be down while {name} is replaced. Its data passes through {definition.install.archive_path}."
        )
