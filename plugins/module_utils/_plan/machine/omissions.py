# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""A running server keeps an option on which the definition falls silent. A new server would lack it."""

from __future__ import annotations

from ..._model.marks import Note
from ..._model.resources import CurrentMachine, Resource
from ..._spec.machine import MachineSpec
from ..._spec.pool import BASTION
from ..common.context import Context
from .drift import built_with
from .volumes import ATTACHED, attached_data_volumes

_EITHER = {"key_name": "ssh_public_key", "ssh_public_key": "key_name", "networks": "ports"}
_NONE = {"networks": "[]", "data_volumes": "[]"}
_KEPT_BY_A_MACHINE = ("networks", "data_volumes")  # its ports and volumes outlive its server


def check_omissions(
    ctx: Context, spec: MachineSpec, booting: list[CurrentMachine], peers: list[CurrentMachine]
) -> None:
    """`booting` get a new server, and `peers` show what such machines have been built with."""
    if not booting or ctx.run.stage:  # the run's plan has checked
        return
    keep_their_parts = all(each.server or each.being_replaced for each in booting)
    examples: dict[str, str] = {}
    for server in (each.server for each in peers if each.server and each.launched):
        for option in _options_of(ctx, server):
            examples.setdefault(option, server.name)
    for option, example in sorted(examples.items()):
        names = (option, _EITHER.get(option, option))
        is_given = any(getattr(spec, name) is not None or name in spec.without for name in names)
        if not (is_given or (keep_their_parts and option in _KEPT_BY_A_MACHINE)):
            ctx.plan.refuse(
                spec.at(option),
                f"is omitted, so a new server would lack what {example} was built with. Give it again, or write "
                f"`{option}: {_NONE.get(option, 'false')}` to do without",
            )


def _options_of(ctx: Context, server: Resource) -> set[str]:
    options = built_with(server)
    if server.record.get(ATTACHED) and attached_data_volumes(ctx, server):
        options.add("data_volumes")
    # What it was given cannot be read, but something made it a node.
    if server.adopted and server.mark.note(Note.ROLE) != BASTION and not ctx.joins_new_machines:
        options.add("user_data")
    return options
