# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Whether another playbook was stopped half-way. What it left looks like sickness, and is not for `maintain`."""

from __future__ import annotations

from collections.abc import Iterator

from ..._model.care import Care
from ..._model.hardening import ENCRYPTED, NONE
from ..._model.marks import Note
from ..._model.observation import MachineFacts
from ..._model.rotation import ROTATION, Rotation
from ..common.context import Context
from ..common.infrastructure import read_infrastructure
from ..pool.slots import is_surge


def why_unfinished(ctx: Context) -> str | None:
    if read_infrastructure(ctx).note(Note.DESTROYING):
        return "A destroy is unfinished. Run destroy again, or the playbook cluster to keep the cluster."
    if rotation := Rotation.parse(ctx.seen.settings.get(ROTATION)):
        return f"The rotation of {', '.join(rotation.what)} is unfinished. Run rolling_update on all pools."
    if sign := next(_signs(ctx), None):
        return f"An update or a restore is unfinished: {sign}. Run its playbook again."
    return None


def _signs(ctx: Context) -> Iterator[str]:
    seen = ctx.seen
    versions = {seen.version, *seen.api_versions, *(each.version for each in seen.nodes.values() if each.joined)}
    if len(versions) > 1:
        yield f"the cluster runs Kubernetes {' and '.join(sorted(map(str, versions)))}"
    if seen.settings.get(ENCRYPTED, NONE) not in ("yes", NONE):
        yield "the encryption of Secrets is changing"
    for machine in (each for each in ctx.owned.machines() if each.slot.index is not None):
        node = ctx.health(machine).node
        facts = seen.machines.get(machine.server.id if machine.server else "", MachineFacts())
        if is_surge(machine):
            yield f"{machine.name} is a roll's surge"
        elif node and "" in node.settings.values():
            yield f"{machine.name} is half updated"
        elif Care.of(machine).in_hand:
            continue
        elif machine.being_replaced and (machine.replacement_made or not machine.may_hold_work):
            yield f"{machine.name} is being replaced"
        elif facts.stopped or (node and (node.paused or node.unchecked)):
            yield f"{machine.name} is not back in service"
