# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Plans a restore, and stops every other run on a cluster whose etcd has lost its quorum."""

from __future__ import annotations

from ..._model.marks import Note
from ..._model.observation import Observation
from ..common.context import Context
from ..definition import Definition
from .certificates import why_renewed

_LOST = (
    "etcd has lost its quorum, so nothing is changed and no new cluster is started: {}. Those machines may hold the "
    "only copy of its data, so start or mend them and run again. If that cannot be done, save what one holds with "
    "capo.infra.backup and capo_cluster_force, and run the playbook capo.infra.restore."
)


def restores_at_once(ctx: Context, definition: Definition) -> bool:
    """As asked, or since a run was stopped after it had deleted a lone control plane for its replacement."""
    if definition.restore:
        return True
    plane = ctx.owned.control_plane()
    if not (_is_lost(ctx.seen) and len(plane) == 1 and plane[0].being_replaced):
        return False
    return ctx.seen.backup.handover.startswith(plane[0].note(Note.REPLACES))


def check_recovery(ctx: Context, definition: Definition) -> None:
    seen, plane = ctx.seen, ctx.owned.control_plane()
    if definition.restore:
        _check_restore(ctx, seen)
    elif _is_lost(seen) and not restores_at_once(ctx, definition):
        # A rule or a port that someone deleted can keep the members apart as well, and this run would put it back.
        in_place = ctx.plan.writes and all(step.kind != "server" for step in ctx.plan.steps)
        if in_place and not definition.roll and plane and all(each.running for each in plane):
            ctx.plan.warn(f"etcd has no quorum ({seen.lost}), so only the cloud's side is repaired.")
        else:
            ctx.plan.refuse("", f"{_LOST.format(seen.lost)}\n{seen.unknown}")


def _is_lost(seen: Observation) -> bool:
    """Bad certificates keep the members apart too, and a renewal mends that."""
    return bool(seen.lost) and not why_renewed(seen, asked=False, by_date=False)


def _check_restore(ctx: Context, seen: Observation) -> None:
    if (seen.version or seen.etcd) and not ctx.run.force:
        ctx.plan.refuse(
            "",
            "The control plane is healthy, and a restore would undo all that has happened since the backup. Set "
            "capo_cluster_force to do that. To finish a restore that was stopped, run the playbook cluster.",
        )
    for machine in (
        each for each in ctx.owned.control_plane() if each.launched and not (each.running or each.deleting)
    ):
        ctx.plan.refuse(
            "",
            f"{machine.slot.name} is {machine.status}, and could come back with the old etcd. Start it, and the "
            "restore keeps its data. Delete its server only if it cannot start and the backup is known to be good.",
        )
