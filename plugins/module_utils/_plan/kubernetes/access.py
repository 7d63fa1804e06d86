# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Who can log in: the keys that machines are given, and that no run locks itself out."""

from __future__ import annotations

import re
from collections.abc import Iterable

from ..._model.host_settings import CHANGING, note_of_keys
from ..._model.marks import Note
from ..._model.resources import CurrentMachine
from ..._spec.machine import MachineSpec
from ..._spec.pool import BASTION
from ..common.context import Context
from ..common.infrastructure import read_infrastructure
from ..definition import Definition, DefinitionPlan
from ..machine.keys import key_pair_name, keys_note
from ..machine.state import MachineDiff

_KEY_OPTIONS = {"ssh_public_key", "key_name"}
_BRINGS_KEYS = re.compile("(?i)authorized[_-]?keys|ssh[_-]import[_-]id|TrustedUserCAKeys|^#include|^Content-Type:")


def _boot_key(ctx: Context, spec: MachineSpec) -> tuple[str, str] | None:
    """Its key pair's name, and the key. None if the user data may bring another way in."""
    if _BRINGS_KEYS.search(str(spec.user_data or "")):
        return None
    if spec.ssh_public_key:
        return key_pair_name(ctx, spec.ssh_public_key), spec.ssh_public_key
    pairs = ctx.snapshot.all("keypair") if spec.key_name else ()
    return next(((each["name"], each["public_key"]) for each in pairs if each["name"] == spec.key_name), None)


def _key_names(machines: Iterable[CurrentMachine]) -> set[str | None]:
    return {each.server.record.get("key_name") for each in machines if each.server}


def keys_in_doubt(ctx: Context, definition: Definition) -> list[str]:
    """Those of new servers that this controller may lack, although it gets into the standing ones."""
    if definition.under_way or definition.patch or not read_infrastructure(ctx).note(Note.INITIALISED):
        return []
    machines = [each for each in ctx.owned.machines() if each.server]
    in_use = _key_names(machines)
    has_other_keys = any(map(keys_note, machines))
    specs = [*(pool.template for pool in definition.pools), definition.bastion and definition.bastion.machine]
    keys = filter(None, (_boot_key(ctx, each) for each in specs if each))
    return list(dict.fromkeys(key for name, key in keys if has_other_keys or name not in in_use))


def booting(planned: DefinitionPlan) -> list[MachineDiff]:
    """All that get a new server."""
    replaced = {each for pool in planned.pools for each in pool.roll.targets}
    if planned.bastion and planned.replace_bastion:
        replaced.add(planned.bastion)
    return [each for each in planned.diffs.values() if each.needs_server or each in replaced]


def check_the_way_in(ctx: Context, definition: Definition, planned: DefinitionPlan) -> None:
    seen, new = ctx.seen, booting(planned)
    for spec in (each.desired.spec for each in new if seen.useless_keys):
        if (key := _boot_key(ctx, spec)) and key[1] in seen.useless_keys:
            ctx.plan.refuse(
                spec.at("key_name" if spec.key_name else "ssh_public_key"),
                "a new server admits only this key at first, and the controller lacks its private key. Load that into "
                "the agent beside the one that the standing machines admit, or give a key that you hold",
            )
    # A bastion with a key of its own may be replaced when that is lost.
    rekeyed = _key_names(each.current for each in planned.diffs.values() if _KEY_OPTIONS.intersection(each.drift))
    is_refused = seen.unknown and any(each.refuses for each in seen.machines.values())
    if is_refused and new and rekeyed & _key_names(ctx.owned.control_plane()):
        ctx.plan.refuse(
            "ssh_public_key",
            "has changed, and the standing machines do not admit this controller. Load the old private key into the "
            "agent too, or first add the new key with ssh_authorized_keys, in a run that has the old one",
        )
    has_keys = any(keys_note(each) not in ("", CHANGING) for each in ctx.owned.machines())
    if new and has_keys and definition.install.ssh_authorized_keys is None and not definition.under_way:
        ctx.plan.refuse(
            "ssh_authorized_keys",
            "is omitted, but a new machine would lack the keys of the others. Give it again, or write "
            "`ssh_authorized_keys: []` to do without",
        )


def lacking_keys(ctx: Context, definition: Definition, planned: DefinitionPlan) -> list[str]:
    """The machines whose keys differ once all else is done, unless they got them as they joined."""
    if (keys := definition.install.ssh_authorized_keys) is None:
        return []
    new, note = set(booting(planned)), note_of_keys(keys)
    standing = [each.current for pool in planned.pools for each in pool.lasting if each not in new]
    names = [each.name for each in new if each is planned.bastion and note]
    if definition.covers_the_bastion and planned.bastion not in new:
        standing += [each for each in ctx.owned.machines() if each.slot.pool == BASTION]
    differing = [each for each in standing if each.server and keys_note(each) != note]
    for machine in (each for each in differing if not each.running):
        ctx.plan.defer(f"{machine.name} is {machine.status}, and keeps its old keys. Start it and run again.")
    return names + [each.slot.name for each in differing if each.running]
