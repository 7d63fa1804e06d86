# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""How a run hardens a cluster, and what it leaves for a later run or for the user's word."""

from __future__ import annotations

from ..._model.hardening import AUDIT, ENCRYPTED, ENCRYPTION, NONE, OF_A_NEW_CLUSTER, POLICIES, POLICY_FILES, Hardening
from ..._model.marks import Note
from ..._model.observation import NodeState
from ..._model.rotation import AUTHORITIES
from ..._spec.kubernetes import KubernetesSpec
from ..common.context import Context
from ..common.infrastructure import read_infrastructure
from ..definition import Definition, DefinitionPlan
from ..stages.steps import some
from .certificates import RENEWED_AT

_UNSIGNED = "its kubelet's, from the cluster's authority"
_RISKY = ("pod_security", "block_metadata", "reserve")


class HardeningPlan:
    def __init__(self, ctx: Context, definition: Definition, spec: KubernetesSpec) -> None:
        self._ctx, self._definition, self._spec, seen = ctx, definition, spec, ctx.seen
        self._adopted = bool(read_infrastructure(ctx).note(Note.ENDPOINT))
        self._standing = seen.hardening if seen.version else spec.over(OF_A_NEW_CLUSTER)
        rotates = definition.is_a_whole_roll and AUTHORITIES in definition.install.rotate
        self._wanted = spec.hardening_for(self._standing, adopted=self._adopted, rotates_authorities=rotates)
        self.is_whole = bool(seen.version) and definition.is_a_whole_roll and definition.leads(ctx)
        # Every control-plane node needs the files. If one is out, the repair comes first.
        facts = [seen.machines.get(each.server.id) for each in ctx.owned.control_plane() if each.server]
        self.may_harden = self.is_whole and all(each and not each.unread for each in facts)
        self.effective: Hardening = self._wanted if self.may_harden else self._standing
        self.notes = spec.hardening_notes(self.effective)

    @property
    def changes(self) -> list[str]:
        """What the run notes on the control plane."""
        return self.effective.differences(self._standing)

    @property
    def _policies_differ(self) -> bool:
        held = self._ctx.seen.settings
        return held.get(POLICIES, NONE) != self.notes[POLICIES] or held.get(ENCRYPTED, NONE) not in ("yes", NONE)

    @property
    def applies_policies(self) -> bool:
        return self.is_whole and self._policies_differ

    def kubelets_to_sign(self, planned: DefinitionPlan) -> dict[str, str]:
        """With the reason. One that is not Ready gets its certificate from a later run."""
        definition, seen, due = self._definition, self._ctx.seen, {}
        if definition.under_way or definition.restore:
            return {}
        going = {each.current.slot for pool in planned.pools for each in pool.machines if each.needs_server}
        for machine in (each for each in self._ctx.owned.machines() if each.running and each.slot not in going):
            node = self._ctx.health(machine).node
            if node and node.joined and node.ready and (why := self._why_signed(node)):
                due[machine.slot.name] = why
        if due and not (definition.roll or any(why == _UNSIGNED for why in due.values())):
            ends = min(each.signed_until for each in seen.nodes.values() if each.signed_until)
            self._ctx.plan.defer(
                f"The certificates of the kubelets of {some(list(due))} need renewing, since one ends on "
                f"{ends:%Y-%m-%d}. The playbook rolling_update does that."
            )
            return {}
        return due

    def _why_signed(self, node: NodeState) -> str | None:
        if not node.signed_until:
            return _UNSIGNED if self.effective.cis or self._spec.metrics else None
        if node.signed_until - self._ctx.seen.time < RENEWED_AT:
            return f"its kubelet's ends on {node.signed_until:%Y-%m-%d}"
        return (
            "its kubelet's, as asked for"
            if self._definition.roll and self._definition.install.renew_certificates
            else None
        )

    def check(self) -> None:
        ctx, seen = self._ctx, self._ctx.seen
        if not seen.version or self._definition.restore or self._definition.under_way:
            return
        if why := self._spec.against_losing_the_key(seen.settings, self.effective):
            ctx.plan.refuse("kubernetes.kubeadm_config", why)
        when = "once its control plane is whole" if self.is_whole else "when it runs on all pools and machines"
        if left := self._wanted.differences(self.effective):
            ctx.plan.defer(f"The playbook rolling_update hardens the cluster {when}: {', '.join(left)}.")
        elif self._policies_differ and not self.is_whole:
            ctx.plan.defer(
                f"A change of the API servers' policies is unfinished. The playbook rolling_update ends it {when}."
            )
        if not self._adopted and (keys := self._undecided(_RISKY)):
            ctx.plan.defer(
                f"These could hurt a running workload, and so are off until you set them in kubernetes, to false if "
                f"need be: {', '.join(keys)}. See docs/security.md."
            )

    @property
    def lacks(self) -> list[str]:
        """An adopted cluster keeps what it has, so this is no finding."""
        if not (self._adopted and self._ctx.seen.version):
            return []
        return ["signed kubelets, flags and modes", *self._undecided((ENCRYPTION, AUDIT, *_RISKY))]

    def _undecided(self, among: tuple[str, ...]) -> list[str]:
        the_users = set(POLICY_FILES).difference(self._spec.policy_files(OF_A_NEW_CLUSTER))
        keys = [key for key in among if getattr(self._wanted, key) is None and key not in the_users]
        return [*keys, *self._ctx.seen.undecided_builtins]
