# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Plans a rotation: the one that is unfinished, or else the one that is asked for."""

from __future__ import annotations

from dataclasses import dataclass, field

from ..._model.hardening import ENCRYPTION
from ..._model.rotation import CLOUD_CREDENTIAL, ENCRYPTION_KEY, ROTATION, Rotation, RotationStep
from ..._spec.kubernetes import KubernetesSpec
from ..common.context import Context
from ..definition import Definition, DefinitionPlan
from .hardening import HardeningPlan
from .hosts import batch_size, in_batches


@dataclass(frozen=True)
class RotationPlan:
    rotation: Rotation
    batches: list[tuple[str, list[str]]] = field(default_factory=list)  # a pool, and those of it that are drained


def plan_rotation(
    ctx: Context, definition: Definition, planned: DefinitionPlan, spec: KubernetesSpec, hardening: HardeningPlan
) -> RotationPlan | None:
    asked, standing = definition.install.rotate, Rotation.parse(ctx.seen.settings.get(ROTATION))
    if definition.under_way or definition.restore or not (asked or standing):
        return None
    if not hardening.is_whole:
        if asked and definition.roll:
            ctx.plan.refuse("rotate", "needs a Kubernetes that can be read, and a run on all pools and machines")
        elif standing:
            ctx.plan.defer(
                f"The rotation of {', '.join(standing.what)} is unfinished. Run rolling_update on all pools."
            )
        else:
            ctx.plan.defer("Only the playbook rolling_update rotates keys, so this run has not.")
        return None
    if not standing:
        _check(ctx, asked, spec, hardening)
    elif later := [each for each in asked if each not in standing.what]:
        ctx.plan.defer(f"This run ends an unfinished rotation. Run it again to rotate {', '.join(later)}.")
    rotation = standing or Rotation(asked)
    if not rotation.restarts_pods or rotation.is_past(RotationStep.DRAIN):
        return RotationPlan(rotation)
    if why := _against_draining_all(ctx, planned):
        if standing:  # it must not hold up the repairs
            ctx.plan.defer(f"The rotation stays unfinished, since {why}.")
            return None
        ctx.plan.refuse("rotate", f"has to drain every node, but {why}")
    return RotationPlan(rotation, _batches(ctx, definition, planned, rotation))


def _check(ctx: Context, asked: tuple[str, ...], spec: KubernetesSpec, hardening: HardeningPlan) -> None:
    effective, controller = hardening.effective, spec.cloud_controller
    if ENCRYPTION_KEY in asked and not (effective.encrypt_secrets and ENCRYPTION in spec.policy_files(effective)):
        ctx.plan.refuse("rotate", f"has {ENCRYPTION_KEY}, but the collection does not encrypt this cluster's Secrets")
    if CLOUD_CREDENTIAL in asked and (not controller or controller.application_credential):
        ctx.plan.refuse(
            "rotate",
            f"has {CLOUD_CREDENTIAL}, but the collection made none. For one of your own, give the new one as "
            "application_credential, run cluster, and then delete the old one",
        )
    elif CLOUD_CREDENTIAL in asked and ctx.snapshot.is_restricted:
        ctx.plan.refuse(
            "rotate", f"has {CLOUD_CREDENTIAL}, and a restricted credential like this login can make no other"
        )
    if not hardening.may_harden:
        ctx.plan.refuse("rotate", "needs every control-plane machine to answer. First repair them, in a run without it")


def _against_draining_all(ctx: Context, planned: DefinitionPlan) -> str | None:
    """A node that misses a rotation would be cut off."""
    covered = {each.current.slot: each for pool in planned.pools for each in (*pool.machines, *pool.extras)}
    replaced = {each for pool in planned.pools for each in pool.roll.targets}
    leaving = {each.slot for pool in planned.pools for each in pool.leaving}
    for machine in (each for each in ctx.owned.machines() if each.slot not in leaving):
        health, diff = ctx.health(machine), covered.get(machine.slot)
        if health.node and not diff:
            return f"{machine.name} is in no pool of the definition"
        if (
            diff
            and health.node
            and not (diff in replaced or diff.needs_server or (machine.running and health.node.ready))
        ):
            return f"{machine.name} {health.reason}"
    return None


def _batches(
    ctx: Context, definition: Definition, planned: DefinitionPlan, rotation: Rotation
) -> list[tuple[str, list[str]]]:
    batches = []
    for pool in (each for each in planned.pools if each.group):
        replaced, names = set(pool.roll.targets), []
        for machine in pool.lasting:
            node = ctx.health(machine.current).node
            if machine in replaced or not (node and rotation.id and node.rotated == rotation.id):
                names.append(machine.name)
        batches += [(pool.name, each) for each in in_batches(names, batch_size(definition, pool))]
    return batches
