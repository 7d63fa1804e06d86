# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The function of each phase. _model/phases.py has their order and descriptions, and _plan/stages/installed.py says
which of them a run takes.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress

from ..._model.phases import Phase
from ..._spec.problems import Failure
from . import (
    addons,
    backup,
    components,
    configure,
    defragment,
    drain,
    etcd_release,
    forget,
    gate,
    harden,
    host,
    join,
    keys,
    leave,
    login,
    notes,
    patch,
    policies,
    power,
    protect,
    release,
    renew,
    restore,
    rotate,
    upgrade,
    verify,
)
from .call import PhaseCall

_FUNCTIONS: dict[Phase, Callable[[PhaseCall], None]] = {
    Phase.NOTE: notes.write_notes,
    Phase.DEFRAGMENT: defragment.defragment,
    Phase.STORE_BACKUP: backup.store_backup,
    Phase.HARDEN: harden.harden,
    Phase.SIGN_KUBELETS: harden.sign_kubelets,
    Phase.WRITE_FILES: host.write_files,
    Phase.SET_UP_RUNTIME: host.set_up_runtime,
    Phase.RENEW: renew.renew,
    Phase.CONFIGURE: configure.configure,
    Phase.CHECK_QUORUM: leave.check_quorum,
    Phase.RAISE_ETCD: etcd_release.raise_etcd,
    Phase.SET_VERSION: configure.set_version,
    Phase.DRAIN: drain.drain_for_good,
    Phase.LEAVE: leave.leave,
    Phase.BACK_UP: backup.back_up,
    Phase.REBOOT: power.reboot,
    Phase.FENCE: power.fence,
    Phase.RELEASE: release.release,
    Phase.UPGRADE_IN_PLACE: upgrade.upgrade_in_place,
    Phase.PATCH: patch.patch,
    Phase.FORGET: forget.forget,
    Phase.RESTORE: restore.restore,
    Phase.JOIN: join.join,
    Phase.AUTHORIZE_KEYS: keys.authorize_keys,
    Phase.APPLY_BUILTINS: addons.apply_builtins,
    Phase.APPLY_ADDONS: addons.apply_addons,
    Phase.PROTECT: protect.protect,
    Phase.GATE: gate.gate,
    Phase.APPLY_POLICIES: policies.apply_policies,
    Phase.BEGIN_ROTATION: rotate.begin_rotation,
    Phase.RESTART_PODS: rotate.restart_pods,
    Phase.END_ROTATION: rotate.end_rotation,
    Phase.AWAIT_COMPONENTS: components.await_components,
    Phase.AWAIT_ADDONS: addons.await_addons,
    Phase.VERIFY: verify.verify,
    Phase.FETCH_KUBECONFIG: lambda call: call.control.fetch_kubeconfig(),
    Phase.WRITE_LOGIN: login.write_login,
}
# Without Kubernetes there is nothing to check, to drain, to leave or to forget.
_TAKING_OUT = {Phase.CHECK_QUORUM, Phase.DRAIN, Phase.LEAVE, Phase.FORGET}


def run_phases(call: PhaseCall) -> None:
    for phase in Phase:
        if phase in call.phases and (call.cluster.initialised or phase not in _TAKING_OUT):
            try:
                _FUNCTIONS[phase](call)
            except Failure:
                if call.staged and phase in (Phase.DRAIN, Phase.UPGRADE_IN_PLACE, Phase.RESTART_PODS):
                    with suppress(Failure):  # the first failure is the one to report
                        drain.offer_those_in_service(call)
                raise
