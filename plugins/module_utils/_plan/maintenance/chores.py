# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The work of a pass beside that on its machines: etcd's space, the backup and the certificates."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ..._model.etcd import against_joining
from ..._model.phases import Phase
from ..._model.steps import Change
from ..common.context import Context
from ..definition import Definition
from ..kubernetes.certificates import RENEWED_AT, plan_renewal
from ..kubernetes.hosts import in_batches
from ..stages.steps import KubernetesStep, Stage, some


def stage_of(title: str, phase: Phase, changes: Sequence[Change], machines: Sequence[str] = (), **more: Any) -> Stage:
    return Stage(title, [KubernetesStep(title, [phase], machines, [], changes, **more)])


def defragmenting(ctx: Context) -> list[Stage]:
    seen, etcd = ctx.seen, ctx.seen.etcd
    is_wasteful = any(each.is_worth_defragmenting(seen.etcd_quota) for each in seen.etcd_sizes)
    if not (etcd and (etcd.is_full or (is_wasteful and not against_joining(etcd)))):
        return []
    reason = "it is full" if etcd.is_full else "it has passed half its quota, and much of it is free"
    return [stage_of("Defragment etcd", Phase.DEFRAGMENT, [Change("update", "etcd", ctx.cluster, reason)])]


def backing_up(ctx: Context, definition: Definition) -> list[Stage]:
    """It needs a quorum, but not the API."""
    spec, held = definition.install.backups, ctx.seen.backup
    if not (spec and ctx.seen.etcd) or held.unlisted or (held.last and ctx.seen.time - held.last.created < spec.every):
        return []
    reason = f"the last is from {held.last.created:%Y-%m-%d %H:%M} UTC" if held.last else "there is none"
    return [stage_of("Take a backup", Phase.STORE_BACKUP, [Change("create", "backup", str(spec.destination), reason)])]


def renewing(ctx: Context, definition: Definition) -> list[Stage]:
    """By date alone: new names and addresses are a roll's to bring."""
    if ctx.seen.moved or ctx.seen.uncertified_names:
        return []
    unasked = replace(definition.install, renew_certificates=False)
    renewals = plan_renewal(ctx, replace(definition, roll=True, outdated=True, install=unasked))
    names = [each.name for each in renewals]
    if not set(names).intersection(each.slot.name for each in ctx.owned.control_plane()):
        return []
    title, phases = f"Renew the certificates of {some(names)}", [Phase.RENEW, Phase.AWAIT_COMPONENTS]
    return [Stage(title, [KubernetesStep(title, phases, names, [each.name for each in definition.pools], renewals)])]


def signing(ctx: Context) -> list[Stage]:
    due = {}
    for machine in ctx.owned.machines():
        node = ctx.health(machine).node
        if (
            node
            and node.ready
            and machine.running
            and node.signed_until
            and node.signed_until - ctx.seen.time < RENEWED_AT
        ):
            due[machine.slot.name] = f"its kubelet's ends on {node.signed_until:%Y-%m-%d}"
    return [
        stage_of(
            f"Sign the kubelets of {some(names)}",
            Phase.SIGN_KUBELETS,
            [Change("update", "certificates", name, due[name]) for name in names],
            names,
        )
        for names in in_batches(list(due), len(due))
    ]
