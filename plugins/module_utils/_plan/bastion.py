# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The bastion: a machine with its own group and floating IP, and the rules that let it reach the nodes."""

from __future__ import annotations

from dataclasses import replace

from .._model.marks import Note, Slot
from .._spec.pool import BASTION, BastionSpec
from .._spec.rules import NODE_ROLES, RuleSpec
from . import marked
from .api import bastion_addresses, host_cidr
from .balancer import readmit
from .context import Context
from .ledger import OWN_TAGS
from .machine import NO_ADDRESS
from .security import EGRESS, FOR_BASTION, TCP, api_rules, plan_group, plan_rules
from .shared import BALANCED, Shared
from .single import find, plan_single, plan_single_removal
from .teardown import ports_in_group
from .wanted import Assessed, Wanted

_SSH = RuleSpec(TCP, 22, 22, description="SSH")


def plan_bastion_group(ctx: Context, shared: Shared) -> None:
    """Comes before the cluster's rules where both are planned, since those may name it."""
    shared.groups[BASTION] = plan_group(ctx, BASTION, shared.groups.get(BASTION), {}, {OWN_TAGS: shared.tags})


def plan_bastion(
    ctx: Context, shared: Shared, spec: BastionSpec, *, outdated: bool, named: bool = False
) -> tuple[Assessed, bool]:
    """Returns how it stands, and whether it is replaced."""
    slot = Slot.in_pool(ctx.cluster, BASTION)
    held = find(ctx, slot)
    machine = spec.machine
    if machine.floating_ip is None:  # one of ours, unless an earlier run chose otherwise
        chosen = held.note(Note.OWN_ADDRESS)
        machine = replace(machine, floating_ip=chosen != NO_ADDRESS and (chosen or True))
    zones = tuple(filter(None, [machine.availability_zone]))
    wanted = Wanted(slot, machine, BASTION, zones, spec.generation, notes={Note.SSH_USER: spec.ssh_user})
    before = bastion_addresses(ctx)
    assessed, replaced, address = plan_single(ctx, shared, wanted, outdated=outdated, named=named)
    after = [host_cidr(address)] if address else before if machine.floating_ip is not False else []

    # Omitted, the sources stay as they are; only a bastion that never had any is open to all.
    if spec.allowed_cidrs is not None:
        _note_restriction(ctx, shared)
    if spec.allowed_cidrs is not None or not shared.groups[BASTION].mark.note(Note.API_RESTRICTED):
        sources = ("0.0.0.0/0",) if spec.allowed_cidrs is None else spec.allowed_cidrs
        own = [*EGRESS, *(replace(_SSH, remote_ip_prefix=cidr) for cidr in sources)]
        plan_rules(ctx, shared, [BASTION], {FOR_BASTION: [replace(rule, roles=(BASTION,)) for rule in own]})
    _admit(ctx, shared, before, after, [replace(_SSH, remote_roles=(BASTION,), description="SSH from the bastion")])
    return assessed, replaced


def _note_restriction(ctx: Context, shared: Shared) -> None:
    """The rules cannot tell: there may be none, by choice or because someone deleted them."""
    group = shared.groups[BASTION]
    earlier = [step.key for step in ctx.plan.steps if (step.kind, step.name) == (group.kind, group.name)]
    notes: dict[str, str] = {Note.API_RESTRICTED: "1"}
    shared.groups[BASTION] = marked.update(ctx, group, notes=notes, after=earlier, reason="allowed_cidrs")


def _admit(ctx: Context, shared: Shared, before: list[str], after: list[str], rules: list[RuleSpec]) -> list[int]:
    start = len(ctx.plan.steps)
    if shared.note(Note.API_RESTRICTED) and shared.api_mode != BALANCED:
        rules = rules + api_rules(shared.api_ports, after)
    plan_rules(ctx, shared, NODE_ROLES, {FOR_BASTION: [] if shared.note(Note.UNMANAGED) else rules})
    if shared.api_subnet and shared.api_subnet["ip_version"] == 4:
        readmit(ctx, shared, before, after)
    return ctx.plan.since(start)


def plan_bastion_removal(ctx: Context, shared: Shared) -> None:
    held = find(ctx, Slot.in_pool(ctx.cluster, BASTION))
    # Before its address is released, when it could become a stranger's.
    barred = _admit(ctx, shared, bastion_addresses(ctx), [], [])
    steps = plan_single_removal(ctx, shared, held, tuple(barred))
    if group := shared.groups.pop(BASTION, None):
        if users := ports_in_group(ctx, group, {port.id for port in held.ports}):
            ctx.plan.leftovers.append(f"the security group {group.name} ({group.id}), used by {users}")
        else:
            marked.delete(ctx, group, "absent", [*barred, *steps])
