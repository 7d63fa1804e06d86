# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The look at Kubernetes that os_capo_plan takes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from .._apply.engine import Engine
from .._kubeadm.archive import Archive, why_not_replaceable
from .._kubeadm.inputs import against_restoring, check_controller, read_addons, read_backup
from .._kubeadm.survey import survey
from .._model.marks import Note
from .._model.survey import SeenBackup, Survey
from .._plan.common.context import Context
from .._plan.common.infrastructure import read_infrastructure
from .._plan.definition import Definition, DefinitionPlan
from .._plan.kubernetes.checks import opens_the_way
from .._spec.problems import Problems
from .nodes import cluster_of, open_machines, with_cloud_config


def prepare_survey(
    name: str, definition: Definition, problems: Problems, *, with_addons: bool, thorough: bool
) -> Callable[..., Survey]:
    """Notes what the controller lacks, and returns the work to do once the cloud is read."""
    check_controller(name, definition.install, problems)
    addons = read_addons(definition.install, problems) if with_addons else []
    archive = read_backup(definition.install, problems) if definition.restore else None

    def of_the_cluster(engine: Engine, ctx: Context, planned: DefinitionPlan, *, fetch: bool) -> Survey:
        cluster = engine.reading(
            lambda: cluster_of(ctx, definition.install, definition.node_settings, definition.dns_name)
        )
        # A private address may well be some other computer's, where the controller stands.
        if not cluster or (opens_the_way(ctx, planned) and not cluster.has_public_way_in):
            infra = read_infrastructure(ctx)
            if not infra.note(Note.INITIALISED):
                return Survey()
            lost = (
                None if any(each.launched for each in ctx.owned.control_plane()) else "no control-plane server is left"
            )
            return Survey(unknown="The way to its machines or its API is yet to be made.", lost=lost)
        with open_machines(engine, cluster) as machines:
            wanted = with_cloud_config(engine, cluster, addons) if with_addons else []
            return survey(machines, wanted, thorough=thorough, restoring=definition.restore, fetch=fetch)

    def take(engine: Engine, ctx: Context, planned: DefinitionPlan, *, fetch: bool) -> Survey:
        if archive and (why := against_restoring(archive, name, planned.infrastructure)):
            ctx.plan.refuse("backup_path", why)
        seen = of_the_cluster(engine, ctx, planned, fetch=fetch)
        return replace(seen, backup=_see_backup(ctx, definition, planned, archive, lost=bool(seen.lost)))

    return take


def _see_backup(
    ctx: Context, definition: Definition, planned: DefinitionPlan, archive: Archive | None, *, lost: bool
) -> SeenBackup:
    path, infra = definition.install.archive_path, planned.infrastructure
    if lost and not archive:  # a lone control plane's replacement may have been stopped
        archive = read_backup(definition.install, Problems())
    obstacle = why_not_replaceable(path, ctx.cluster, infra.identity) if path and planned.turns else None
    if not archive or against_restoring(archive, ctx.cluster, infra):
        return SeenBackup(obstacle=obstacle)
    return SeenBackup(archive.backup.version, archive.backup.handover, obstacle)
