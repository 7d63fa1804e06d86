# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Applies the built-in add-ons and the user's, and waits until their workloads are ready."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from ..._model.builtins import CLOUD_CONFIG
from ..._model.cloud_access import Credential
from ..._model.observation import Fault
from ..._model.phases import Phase
from ..addons.addon import Addon
from ..addons.builtin.catalogue import Catalogue
from ..addons.builtin.cloud_config import credential_in_use
from ..addons.records import Records
from ..addons.workloads import faults_of
from ..client.errors import KubeError
from ..session import NodeFailure, doing, raise_any
from ..waiting import await_no_fault
from .call import PhaseCall


def apply_builtins(call: PhaseCall) -> None:
    _leniently(call, partial(_apply_builtins, call, renewing=False))


def apply_addons(call: PhaseCall) -> None:
    """In order, and none is pruned before all are applied: an object may have moved to a later one."""

    def apply_all() -> None:
        records = _records(call)
        for addon in [each for each in call.addons if _apply(call, each, records)]:
            _prune(call, addon, records)

    if call.addons and Phase.RESTORE not in call.phases:
        _leniently(call, apply_all)


def _leniently(call: PhaseCall, work: Callable[[], None]) -> None:
    """A new node may need an add-on to pass its gate, but one that fails must stop no repair and no upgrade."""
    try:
        work()
    except NodeFailure as failure:
        if not (call.staged and call.cluster.has_worked) or Phase.AWAIT_ADDONS in call.phases:
            raise
        call.session.warn(f"{failure} The run goes on, and tries again at its end.")


def _records(call: PhaseCall) -> Records:
    with doing(call.control.machine, "reading the add-ons' records"):
        return Records(call.control)


def _builtins(call: PhaseCall, records: Records, *, making: bool = False, renewing: bool = False) -> list[Addon]:
    catalogue, new = Catalogue(call.session, call.control, records, call.addons), None
    with doing(call.control.machine, "choosing the built-in add-ons"):
        if renewing or (making and call.control.patiently(lambda: catalogue.needs_credential)):
            new = _make_credential(call)
        return call.control.patiently(partial(catalogue.addons, new))


def _make_credential(call: PhaseCall) -> Credential:
    call.session.log("making a credential for the cloud controller")
    credential = call.session.callbacks.cloud.make_credential()
    call.session.record("create", "application_credential", credential.id, "for the cloud controller")
    return credential


def _apply_builtins(call: PhaseCall, *, renewing: bool) -> None:
    """Each by itself, so that nothing keeps an entry that has left `access` from losing its rights."""
    records, failures = _records(call), []
    for addon in _builtins(call, records, making=True, renewing=renewing):
        try:
            if _apply(call, addon, records):
                _prune(call, addon, records)
        except NodeFailure as failure:
            failures.append(str(failure))
    raise_any(failures)


def _apply(call: PhaseCall, addon: Addon, records: Records) -> bool:
    """Returns whether it was outdated."""
    control = call.control
    with doing(control.machine, f"applying the add-on {addon.name}"):
        with suppress(KubeError):  # applying it says why
            if addon.is_current(control, records):
                return False
        call.session.log(f"applying the add-on {addon.name}")
        addon.apply(call.session, control, records)
    call.session.record("update", "addon", addon.name, "applied")
    return True


def _prune(call: PhaseCall, addon: Addon, records: Records) -> None:
    with doing(call.control.machine, f"pruning the add-on {addon.name}"):
        addon.prune(call.session, call.control, records)


def await_addons(call: PhaseCall) -> None:
    records = _records(call)
    _await(call, [*_builtins(call, records), *call.addons])
    if CLOUD_CONFIG in records.by_name:
        _delete_spare_credentials(call)


def _await(call: PhaseCall, addons: Sequence[Addon]) -> None:
    def find_faults(explain: bool) -> list[Fault]:
        return faults_of(call.control, addons, explain=explain)

    with doing(call.control.machine, "reading the add-ons' workloads"):
        await_no_fault(call.session, "The add-ons are not ready", find_faults)


def _delete_spare_credentials(call: PhaseCall) -> list[str]:
    """Only once every program runs with the present one. Returns their ids."""
    cloud = call.session.callbacks.cloud
    with doing(call.control.machine, "reading the cloud controller's credential"):
        in_use = credential_in_use(call.control)
    spare = [each for each in cloud.own_credentials() if not in_use or each != in_use.id]
    for each in spare:
        cloud.delete_credential(each)
        call.session.record("delete", "application_credential", each, "nothing uses it")
    return spare


def replace_credential(call: PhaseCall, old: str) -> None:
    """`old` is the id of the one that the rotation found."""
    with doing(call.control.machine, "reading the cloud controller's credential"):
        in_use = credential_in_use(call.control)
    _apply_builtins(call, renewing=bool(in_use and in_use.id == old))
    _await(call, _builtins(call, _records(call)))
    if old not in _delete_spare_credentials(call) and in_use and in_use.id == old:
        call.session.warn(
            f"The old credential {old} is not one that this user made for the cluster. Have its owner delete it."
        )
