# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Plans a restore, and stops every other run on a cluster whose etcd has lost its quorum."""

from __future__ import annotations

from ..._model.marks import Note
from ..._model.survey import Survey
from ..common.context import Context
from ..definition import Definition, DefinitionPlan
from .certificates import why_renewed

_LOST = (
    "etcd has lost its quorum, so nothing is changed and no new cluster is started: {}. If those machines can be "
    "started, do that and run again. Otherwise delete the dead servers, and run the playbook capo.infra.restore with "
    "capo_cluster_backup_path. With capo_cluster_force, capo.infra.backup can first save a member that survives."
)


def plan_recovery(ctx: Context, definition: Definition, planned: DefinitionPlan, seen: Survey) -> None:
    plane = ctx.owned.control_plane()
    if definition.restore:
        _check_restore(ctx, seen)
    elif not seen.lost or why_renewed(seen, asked=False, by_date=False):  # that keeps the members apart too
        return
    elif not (
        len(plane) == 1 and plane[0].being_replaced and seen.backup.handover.startswith(plane[0].note(Note.REPLACES))
    ):
        # A rule or a port that someone deleted can keep them apart as well, and this run would put it back.
        in_place = ctx.plan.writes and all(step.kind != "server" for step in ctx.plan.steps)
        if in_place and not definition.roll and plane and all(each.healthy for each in plane):
            ctx.plan.warn(f"etcd has no quorum ({seen.lost}), so only the cloud's side is repaired.")
        else:
            ctx.plan.refuse("", _LOST.format(seen.lost))
        return
    planned.nodes.restores = True
    ctx.plan.foresee("create", "kubernetes", ctx.cluster, f"restored from {definition.install.archive_path}")


def _check_restore(ctx: Context, seen: Survey) -> None:
    if (seen.version or seen.etcd) and not ctx.run.force:
        ctx.plan.refuse(
            "",
            "The control plane is healthy, and a restore would undo all that has happened since the backup. Set "
            "capo_cluster_force to do that. To finish a restore that was stopped, run the playbook cluster.",
        )
    for machine in (
        each for each in ctx.owned.control_plane() if each.launched and not (each.healthy or each.deleting)
    ):
        ctx.plan.refuse(
            "",
            f"{machine.slot.name} is {machine.status}, and could come back with the old etcd. Start or delete its "
            "server first.",
        )
