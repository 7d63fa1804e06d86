# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Applies the add-ons, and waits until their workloads are ready."""

from __future__ import annotations

from functools import partial

from ..._model.observation import Fault
from ..._model.phases import Phase
from ..addons.helm import Release
from ..addons.workloads import faults_of
from ..inputs import Addon
from ..session import NodeFailure, doing
from ..waiting import await_no_fault
from .call import PhaseCall


def apply_addons(call: PhaseCall) -> None:
    # A new node may need an add-on to pass its gate, but one that fails must not stop a repair.
    is_tried_again = call.staged and Phase.JOIN in call.phases and call.cluster.has_worked
    try:
        for addon in call.addons:
            _apply(call, addon)
    except NodeFailure as failure:
        if not is_tried_again:
            raise
        call.session.warn(f"{failure} The run goes on, and tries again at its end.")


def _apply(call: PhaseCall, addon: Addon) -> None:
    control = call.control
    with doing(control.machine, f"applying the add-on {addon.name}"):
        if control.patiently(partial(addon.is_current, control)):
            return
        call.session.log(f"applying the add-on {addon.name}")
        if isinstance(addon, Release):
            control.fetch_kubeconfig()
            addon.apply(control, call.session.connections)
        else:
            addon.apply(control)
    call.session.record("update", "addon", addon.name, "applied")


def await_addons(call: PhaseCall) -> None:
    def find_faults(explain: bool) -> list[Fault]:
        return faults_of(call.control, call.addons, explain=explain)

    if any(addon.wait for addon in call.addons):
        with doing(call.control.machine, "reading the add-ons' workloads"):
            await_no_fault(call.session, "The add-ons are not ready", find_faults)
