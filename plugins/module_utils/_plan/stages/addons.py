# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Which add-ons a run applies and waits for, and the lines that it shows for them."""

from __future__ import annotations

from ..._model.builtins import ACCESS, CLOUD_CONFIG, CLOUD_CONTROLLER, METRICS, NETWORK_POLICY, STORAGE
from ..._model.kinds import VOLUME
from ..._model.phases import Phase
from ..._model.steps import Change
from ..._spec.kubernetes import KubernetesSpec
from ..common.context import Context
from ..definition import Definition


class AddonWork:
    def __init__(
        self, ctx: Context, definition: Definition, spec: KubernetesSpec, *, is_new: bool, routed: bool
    ) -> None:
        self._ctx, self._definition, self._spec, seen = ctx, definition, spec, ctx.seen
        self.builtins, self.listed = list(seen.outdated_builtins), list(seen.outdated_addons or ())
        self._needs_credential = seen.needs_credential
        if is_new and not definition.under_way:
            self.builtins = self._of_a_new_cluster(routed=routed)
            self.listed = [each.name for each in spec.addons if each.state == "present"]
            self._needs_credential = bool(spec.cloud_controller and not spec.cloud_controller.application_credential)
        if not definition.applies_addons:
            self.builtins, self.listed, self._needs_credential = [], [], False

    def _of_a_new_cluster(self, *, routed: bool) -> list[str]:
        spec, controller = self._spec, self._spec.cloud_controller
        is_on = {
            CLOUD_CONFIG: controller,
            CLOUD_CONTROLLER: controller,
            STORAGE: controller and controller.storage is not False and VOLUME in self._ctx.snapshot.services,
            NETWORK_POLICY: routed and spec.network_policy is not False,
            METRICS: spec.metrics is not False,
            ACCESS: spec.access,
        }
        return [name for name, on in is_on.items() if on]

    def builtin_changes(self) -> list[Change]:
        credential = Change(
            "create", "application_credential", self._ctx.cluster, "a restricted one, for the cloud controller"
        )
        lines = [Change("update", "addon", name, "to be brought in line") for name in self.builtins]
        return [credential, *lines] if self._needs_credential else lines

    def changes(self) -> list[Change]:
        specs, lines = {each.name: each for each in self._spec.addons}, []
        for addon in (specs[name] for name in self.listed):
            action, reason = ("update", "to be applied") if addon.state == "present" else ("delete", "it is absent")
            reason += "; claims, namespaces and CRDs that leave it are deleted" if addon.purge else ""
            lines.append(Change(action, "addon", addon.name, reason, destroys_data=addon.purge and action == "delete"))
        return lines

    def last_phases(self, *, is_new: bool, changes_version: bool) -> list[Phase]:
        """The earlier stages only try them, unless the cluster is new."""
        seen, phases = self._ctx.seen, []
        if not self._definition.applies_addons or self._definition.restore:
            return []
        if not is_new and (self.builtins or seen.unknown or (changes_version and self._spec.cloud_controller)):
            phases.append(Phase.APPLY_BUILTINS)
        if not is_new and (self.listed or (self._spec.addons and seen.unknown)):
            phases.append(Phase.APPLY_ADDONS)
        return [*phases, Phase.AWAIT_ADDONS] if phases or self.builtins or self.listed or seen.addon_faults else []
