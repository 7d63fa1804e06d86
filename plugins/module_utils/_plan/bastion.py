# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The bastion: a machine with its own group and floating IP, and the rules that let it reach the nodes."""

from __future__ import annotations

from dataclasses import replace

from .._model.marks import Note, Slot
from .._spec.pool import BASTION, BastionSpec
from .._spec.rules import NODE_ROLES, RuleSpec
from .cluster.api import bastion_addresses, host_cidr
from .cluster.api_balancer import readmit
from .cluster.security import EGRESS, FOR_BASTION, TCP, api_rules, plan_group, plan_rules
from .common import marked
from .common.context import Context
from .common.infrastructure import Infrastructure
from .common.ledger import OWN_TAGS
from .machine.machine import NO_ADDRESS
from .machine.state import DesiredMachine, MachineDiff
from .single import find, plan_single, plan_single_removal
from .teardown import ports_in_group

_SSH = RuleSpec(TCP, 22, 22, description="SSH")


def plan_bastion_group(ctx: Context, infra: Infrastructure, spec: BastionSpec) -> None:
    """Comes before the cluster's rules where both are planned, since those may name it."""
    has_old_groups = spec.machine.security_groups or any(port.security_groups for port in spec.machine.ports or ())
    if (
        infra.note(Note.ADOPTED)
        and infra.note(Note.UNMANAGED)
        and has_old_groups
        and spec.allowed_cidrs is None
        and BASTION not in infra.groups
    ):
        return  # ours would open it to everyone
    infra.groups[BASTION] = plan_group(ctx, BASTION, infra.groups.get(BASTION), {}, {OWN_TAGS: infra.tags})


def plan_bastion(
    ctx: Context, infra: Infrastructure, spec: BastionSpec, *, outdated: bool, named: bool = False
) -> tuple[MachineDiff, bool]:
    """Returns how it stands, and whether it is replaced."""
    slot = Slot.in_pool(ctx.cluster, BASTION)
    current = find(ctx, slot)
    machine = spec.machine
    if machine.floating_ip is None:  # one of ours, unless an earlier run chose otherwise
        chosen = current.note(Note.OWN_ADDRESS)
        machine = replace(machine, floating_ip=chosen != NO_ADDRESS and (chosen or True))
    zones = tuple(filter(None, [machine.availability_zone]))
    desired = DesiredMachine(slot, machine, BASTION, zones, spec.generation, notes={Note.SSH_USER: spec.ssh_user})
    before = bastion_addresses(ctx)
    diffs, replaced, address = plan_single(ctx, infra, desired, outdated=outdated, named=named)
    after = [host_cidr(address)] if address else before if machine.floating_ip is not False else []

    # Omitted, the sources stay as they are; only a bastion that never had any is open to all.
    if spec.allowed_cidrs is not None:
        _note_restriction(ctx, infra)
    group = infra.groups.get(BASTION)
    if group and (spec.allowed_cidrs is not None or not group.mark.note(Note.API_RESTRICTED)):
        sources = ("0.0.0.0/0",) if spec.allowed_cidrs is None else spec.allowed_cidrs
        own = [*EGRESS, *(replace(_SSH, remote_ip_prefix=cidr) for cidr in sources)]
        plan_rules(ctx, infra, [BASTION], {FOR_BASTION: [replace(rule, roles=(BASTION,)) for rule in own]})
    _admit(ctx, infra, before, after, [replace(_SSH, remote_roles=(BASTION,), description="SSH from the bastion")])
    return diffs, replaced


def _note_restriction(ctx: Context, infra: Infrastructure) -> None:
    """The rules cannot tell: there may be none, by choice or because someone deleted them."""
    group = infra.groups[BASTION]
    earlier = [step.key for step in ctx.plan.steps if (step.kind, step.name) == (group.kind, group.name)]
    notes: dict[str, str] = {Note.API_RESTRICTED: "1"}
    infra.groups[BASTION] = marked.update(ctx, group, notes=notes, after=earlier, reason="allowed_cidrs")


def _admit(
    ctx: Context, infra: Infrastructure, before: list[str], after: list[str], rules: list[RuleSpec]
) -> list[int]:
    start = len(ctx.plan.steps)
    if infra.note(Note.API_RESTRICTED):
        rules = rules + api_rules(infra.api_ports, after)
    plan_rules(ctx, infra, NODE_ROLES, {FOR_BASTION: [] if infra.note(Note.UNMANAGED) else rules})
    if infra.api_subnet and infra.api_subnet["ip_version"] == 4:
        readmit(ctx, infra, before, after)
    return ctx.plan.since(start)


def plan_bastion_removal(ctx: Context, infra: Infrastructure) -> None:
    current = find(ctx, Slot.in_pool(ctx.cluster, BASTION))
    # Before its address is released, when it could become a stranger's.
    barred = _admit(ctx, infra, bastion_addresses(ctx), [], [])
    steps = plan_single_removal(ctx, infra, current, tuple(barred))
    if group := infra.groups.pop(BASTION, None):
        if users := ports_in_group(ctx, group, {port.id for port in current.ports}):
            ctx.plan.leftovers.append(f"the security group {group.name} ({group.id}), used by {users}")
        else:
            marked.delete(ctx, group, "absent", [*barred, *steps])
