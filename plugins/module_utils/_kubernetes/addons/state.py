# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""How the add-ons stand, for the plan. It changes nothing."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from ..._model.builtins import CLOUD_CONFIG, PREFIX
from ..client.errors import KubeError
from ..control import Control
from ..session import Session
from .addon import Addon
from .builtin.catalogue import Catalogue
from .records import Records
from .workloads import faults_of

_AT_ONCE = 4


def addon_facts(session: Session, control: Control, listed: Sequence[Addon]) -> dict[str, Any]:
    """As fields of the Observation."""
    records, spec = Records(control), session.cluster.spec
    catalogue = Catalogue(session, control, records, listed)
    builtins = catalogue.addons()
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        checks = {each.name: pool.submit(_is_current, control, each, records) for each in (*builtins, *listed)}
        faults = pool.submit(faults_of, control, [*builtins, *listed], explain=True)
    outdated = [each.name for each in builtins if not checks[each.name].result()]
    if CLOUD_CONFIG in records.by_name and CLOUD_CONFIG not in outdated and "cloud_controller" in spec.given:
        in_use = catalogue.credential.id if spec.cloud_controller and catalogue.credential else None
        if set(session.callbacks.cloud.own_credentials()) - {in_use}:  # a run was stopped before it deleted them
            outdated.append(CLOUD_CONFIG)
    names = {each.name for each in spec.addons}
    standing = (name for name, each in records.by_name.items() if each.is_installed and not name.startswith(PREFIX))
    return {
        "outdated_addons": [each.name for each in listed if not checks[each.name].result()],
        "outdated_builtins": outdated,
        "addon_faults": faults.result(),
        "unlisted_addons": sorted(set(standing) - names) if "addons" in spec.given else (),
        "undecided_builtins": catalogue.undecided(),
        "ignored_policies": catalogue.ignored_policies(),
        "needs_credential": catalogue.needs_credential,
    }


def _is_current(control: Control, addon: Addon, records: Records) -> bool:
    try:
        return addon.is_current(control, records)
    except KubeError:  # applying it says why, and it is no reason to doubt the rest of the cluster
        return False
