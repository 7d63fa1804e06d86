# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""How the add-ons stand, for the plan. It changes nothing."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ..._model.builtins import CLOUD_CONFIG, PREFIX
from ..._model.observation import Observation
from ..client.errors import KubeError
from ..control import Control
from ..session import Session
from .addon import Addon
from .builtin.catalogue import Catalogue
from .records import Records
from .workloads import faults_of


def with_addons(seen: Observation, session: Session, control: Control, listed: Sequence[Addon]) -> Observation:
    records, spec = Records(control), session.cluster.spec
    catalogue = Catalogue(session, control, records, listed)
    builtins = catalogue.addons()
    outdated = _outdated(control, builtins, records)
    if CLOUD_CONFIG in records.by_name and CLOUD_CONFIG not in outdated and "cloud_controller" in spec.given:
        in_use = catalogue.credential.id if spec.cloud_controller and catalogue.credential else None
        if set(session.callbacks.cloud.own_credentials()) - {in_use}:  # a run was stopped before it deleted them
            outdated.append(CLOUD_CONFIG)
    names = {each.name for each in spec.addons}
    standing = (name for name, each in records.by_name.items() if each.is_installed and not name.startswith(PREFIX))
    return replace(
        seen,
        outdated_addons=_outdated(control, listed, records),
        outdated_builtins=outdated,
        addon_faults=faults_of(control, [*builtins, *listed], explain=True),
        unlisted_addons=sorted(set(standing) - names) if "addons" in spec.given else (),
        undecided_builtins=catalogue.undecided(),
        ignored_policies=catalogue.ignored_policies(),
        needs_credential=catalogue.needs_credential,
    )


def _outdated(control: Control, addons: Sequence[Addon], records: Records) -> list[str]:
    def is_current(addon: Addon) -> bool:
        try:
            return addon.is_current(control, records)
        except KubeError:  # applying it says why, and it is no reason to doubt the rest of the cluster
            return False

    return [each.name for each in addons if not is_current(each)]
