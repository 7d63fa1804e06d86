# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The stages that harden a standing cluster, and that rotate its keys."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from ..._model.phases import Phase
from ..._model.rotation import RotationStep
from ..._model.steps import Change
from ..common.context import Context
from ..definition import Definition, DefinitionPlan
from ..kubernetes.hosts import in_batches
from ..kubernetes.nodes import KubernetesPlan
from .calls import CloudCalls
from .steps import KubernetesStep, Stage, some


class Security:
    def __init__(
        self,
        ctx: Context,
        definition: Definition,
        planned: DefinitionPlan,
        plan: KubernetesPlan,
        step: Callable[..., KubernetesStep],
    ) -> None:
        self.ctx, self.definition, self.planned, self._plan, self._step = ctx, definition, planned, plan, step

    def first_steps(self) -> Iterator[KubernetesStep]:
        """The kubelets are signed before any API server checks them."""
        hardening = self._plan.hardening
        if hardening.changes:
            change = Change("update", "kubernetes", self.ctx.cluster, f"hardening: {', '.join(hardening.changes)}")
            yield self._step("Note how the cluster is hardened", [Phase.HARDEN], changes=[change])
        due = hardening.kubelets_to_sign(self.planned)
        for names in in_batches(list(due), len(due)):
            changes = [Change("update", "certificates", name, due[name]) for name in names]
            yield self._step(f"Sign the kubelets of {some(names)}", [Phase.SIGN_KUBELETS], names, changes)

    def last_stages(self) -> list[Stage]:
        """They need every node, and so come after the repairs."""
        return [*self._policies(), *self._rotation()]

    def _policies(self) -> Iterator[Stage]:
        if self._plan.hardening.applies_policies:
            reason = (
                "its policies; API servers restart one at a time, and Secrets are written anew if their key changes"
            )
            change = Change("update", "kubernetes", self.ctx.cluster, reason)
            step = self._step("Put the policies in force", [Phase.APPLY_POLICIES], changes=[change])
            yield Stage(step.title, [step])

    def _rotation(self) -> Iterator[Stage]:
        if not (plan := self._plan.rotation):
            return
        what, pools = ", ".join(plan.rotation.what), {pool.name: pool for pool in self.planned.pools}
        if not (plan.rotation.id and plan.rotation.is_past(RotationStep.SIGN)):
            change = Change("create", "keys", self.ctx.cluster, f"{what}; old and new hold side by side")
            yield Stage(
                "Trust the new keys", [self._step("Trust the new keys", [Phase.BEGIN_ROTATION], changes=[change])]
            )
        calls = CloudCalls(self.ctx, self.definition, self.planned)
        for pool, names in plan.batches:
            changes = [Change("update", "node", name, "drained, so that its pods get the new keys") for name in names]
            step = self._step(f"Start the pods of {some(names)} anew", [Phase.RESTART_PODS], names, changes)
            out, back = calls.out_of_balancers(pools[pool], names), calls.back_in_balancers(pools[pool], names)
            yield Stage(step.title, [*out, step, *back])
        change = Change("delete", "keys", self.ctx.cluster, f"the old {what}; all that rests on them stops working")
        yield Stage("Drop the old keys", [self._step("Drop the old keys", [Phase.END_ROTATION], changes=[change])])
