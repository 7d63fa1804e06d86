# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The look at Kubernetes that os_capo_plan takes before it plans the pools."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from .._apply.engine import Engine
from .._kubernetes.addons.addon import Addon
from .._kubernetes.archive import why_not_replaceable
from .._kubernetes.inputs import (
    against_restoring,
    check_controller,
    out_of_reach,
    read_addons,
    read_backup,
    read_stored_backup,
)
from .._kubernetes.observe import Scope, observe
from .._model.backups import last_good
from .._model.marks import Note
from .._model.observation import BackupFacts, Observation
from .._plan.common.context import Context
from .._plan.common.infrastructure import Infrastructure, read_infrastructure
from .._plan.definition import Definition, DefinitionPlan
from .._plan.kubernetes.checks import opens_the_way
from .._spec.problems import Problems
from .nodes import cluster_of, open_session, store_of


class Observer:
    """For a Kubernetes that we manage."""

    def __init__(self, name: str, definition: Definition, problems: Problems) -> None:
        """Notes what the controller lacks, before the cloud is asked anything."""
        self._name, self._definition = name, definition
        check_controller(definition.install, problems)
        self._archive = None
        self._restores_from_the_store = definition.restore and definition.install.restores_from_the_store
        if definition.restore and not self._restores_from_the_store:
            self._archive = read_backup(definition.install, problems)
        self._addons: list[Addon] | None = None
        self.notes: list[str] = []  # for the plan to pass on
        self.refusal: str | None = None  # of the backup
        if definition.under_way or definition.restore or definition.patch:
            return  # in mid-run, a controller in the cluster may have changed at once what was just applied
        if definition.applies_addons or definition.roll:  # no faulty add-on may hold up a roll
            self._addons = read_addons(definition.install, problems, lenient=definition.roll)
        if definition.roll and not definition.applies_addons:
            unread = out_of_reach(self._addons or ())
            self.notes = [f"An add-on could not be compared with the cluster: {each}" for each in unread]

    def observe(
        self, engine: Engine, ctx: Context, planned: DefinitionPlan, scope: Scope, *, lists_backups: bool
    ) -> Observation:
        """`planned` holds the network and the bastion."""
        install, infra = self._definition.install, planned.infrastructure
        store = store_of(engine, self._name, install)
        if self._restores_from_the_store:
            self._archive = read_stored_backup(store, install, infra)
        if self._archive:
            self.refusal = against_restoring(self._archive, self._name, infra)
        with ThreadPoolExecutor(1) as beside:
            listing = beside.submit(store.backups) if store and lists_backups and infra.note(Note.INITIALISED) else None
            seen = self._of_the_cluster(engine, ctx, planned, scope)
        backup = self._of_the_backup(infra, lost=bool(seen.lost) and not self._definition.maintain)
        if listing:
            try:
                backup = replace(backup, is_listed=True, last=last_good(listing.result(), infra.identity, seen.time))
            except ValueError as error:
                backup = replace(backup, is_listed=True, unlisted=str(error))
        return replace(seen, backup=backup, unread_addons=out_of_reach(self._addons or ()))

    def _of_the_cluster(self, engine: Engine, ctx: Context, planned: DefinitionPlan, scope: Scope) -> Observation:
        definition = self._definition
        cluster = engine.reading(
            lambda: cluster_of(ctx, definition.install, definition.node_settings, definition.dns_name)
        )
        # A private address may well be some other computer's, where the controller stands.
        if not cluster or (opens_the_way(ctx, planned) and not cluster.has_public_way_in):
            if not read_infrastructure(ctx).note(Note.INITIALISED):
                return Observation()
            seen = Observation(unknown="The way to its machines or its API is yet to be made.")
            if any(each.launched for each in engine.reading(ctx.owned.control_plane)):
                return seen
            return replace(seen, lost="no control-plane server is left")
        if self._addons is not None:
            scope = replace(scope, addons=self._addons)
        with open_session(engine, cluster) as session:
            return observe(session, scope)

    def _of_the_backup(self, infra: Infrastructure, *, lost: bool) -> BackupFacts:
        install, archive, obstacle = self._definition.install, self._archive, None
        if lost and not archive:  # a lone control plane's replacement may have been stopped
            archive = read_backup(install, Problems())
        if install.archive_path and self._definition.roll and len(infra.backends) == 1:
            obstacle = why_not_replaceable(install.archive_path, self._name, infra.identity)
        if not archive or against_restoring(archive, self._name, infra):
            return BackupFacts(obstacle=obstacle)
        name = archive.path.rpartition("/")[2] if self._restores_from_the_store else ""
        return BackupFacts(archive.backup.version, archive.backup.handover, obstacle, archive.path, name)
