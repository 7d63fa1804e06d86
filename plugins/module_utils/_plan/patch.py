# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Plans a patch run. It makes, replaces and deletes nothing, whatever else the definition asks for."""

from __future__ import annotations

from dataclasses import replace

from .._model.health import Cause
from .._model.marks import Note
from .._model.phases import Phase
from .._model.resources import CONTROL_PLANE, CurrentMachine
from .._model.steps import Change
from .._spec.machine import MachineSpec
from .._spec.pool import BASTION, PoolSpec
from .common.context import Context
from .common.infrastructure import read_infrastructure
from .definition import Definition, DefinitionPlan
from .machine.state import DesiredMachine, MachineDiff
from .pool.request import NodeNeeds, RollRequest
from .pool.roll import Turn, choose_roll
from .pool.slots import members_of
from .run import RunPlan
from .stages.steps import KubernetesStep, Stage, some


def plan_patch(ctx: Context, definition: Definition) -> RunPlan:
    """The bastion goes first, then the control plane one at a time, then each pool's batches."""
    planned = DefinitionPlan(read_infrastructure(ctx))
    if not ctx.seen.version and not definition.under_way:
        cause = ctx.seen.unknown or f"There is no cluster {ctx.cluster} with Kubernetes in this project."
        ctx.plan.refuse("", f"A patch run needs a Kubernetes that can be read. {cause}")
    if definition.under_way or not ctx.seen.version:
        return RunPlan(planned, [])
    _check_machines(ctx, definition)
    bastions = (each for each in ctx.owned.machines() if each.slot.pool == BASTION and definition.covers_the_bastion)
    batches = [{each.slot.name: why} for each in bastions if (why := _why_patched(ctx, definition, each))]
    turns = {pool.name: _batches_of(ctx, definition, pool) for pool in definition.pools}
    plane = {each.slot.pool for each in ctx.owned.control_plane()}
    members = sorted((batch for pool in plane for batch in turns.pop(pool, ())), key=lambda batch: batch[0].rank)
    if members and len(ctx.owned.control_plane()) <= 2:
        ctx.plan.warn("With fewer than three control-plane machines, the API is down while one of them reboots.")
    for batch in (*members, *(each for of_a_pool in turns.values() for each in of_a_pool)):
        batches.append({turn.machine.name: str(turn.why_updated) for turn in batch})

    pools, steps = [pool.name for pool in definition.pools], []
    for batch_of in batches:
        changes = [Change("update", "server", name, why) for name, why in batch_of.items()]
        steps.append(KubernetesStep(f"Patch {some(list(batch_of))}", [Phase.PATCH], list(batch_of), pools, changes))
    if steps:
        steps.append(KubernetesStep("See that the cluster works", [Phase.AWAIT_COMPONENTS], [], pools))
    return RunPlan(planned, [Stage(step.title, [step]) for step in steps])


def _batches_of(ctx: Context, definition: Definition, pool: PoolSpec) -> list[list[Turn]]:
    members = [each for each in members_of(ctx, pool.name) if each.server]
    role = CONTROL_PLANE if any(each.note(Note.ROLE) == CONTROL_PLANE for each in members) else None
    machines = [MachineDiff(DesiredMachine(each.slot, MachineSpec(), role), each, None) for each in members]
    needs = NodeNeeds(lambda machine: _why_patched(ctx, definition, machine.current), lambda machine: False)
    proves_none = replace(definition.gates, checked=frozenset(), waived=frozenset())
    return choose_roll(ctx, pool, role, machines, [], RollRequest(gates=proves_none, nodes=needs)).batches


def _is_in_service(ctx: Context, machine: CurrentMachine) -> bool:
    health = ctx.health(machine)
    is_a_node = bool(health.node and health.node.joined and health.cause is not Cause.NO_NODE)
    return machine.running and machine.proven and (is_a_node or machine.slot.pool == BASTION)


def _why_patched(ctx: Context, definition: Definition, machine: CurrentMachine) -> str | None:
    patches = ctx.seen.patches.get(machine.server.id) if machine.server else None
    if not (patches and _is_in_service(ctx, machine)):
        return None
    reasons, node = [], ctx.health(machine).node
    if patches.packages is None:
        reasons.append("its updates could not be listed")
    elif patches.packages:
        reasons.append(f"packages: {some(patches.packages)}")
    if definition.install.reboot or patches.why_reboot:
        reasons.append(f"a reboot, since {patches.why_reboot or 'it is asked for'}")
    elif reasons:
        reasons.append("a reboot if it then needs one")
    if node and (node.paused or node.unchecked):
        reasons.append("to be put back in service")
    return "; ".join(reasons) or None


def _check_machines(ctx: Context, definition: Definition) -> None:
    covered = {pool.name for pool in definition.pools} | {BASTION}
    for machine in (each for each in ctx.owned.machines() if each.server):
        health = ctx.health(machine)
        if health.node and "" in health.node.settings.values():
            ctx.plan.refuse(
                "", f"An update of {machine.name} was stopped. Finish that with the playbook rolling_update."
            )
        elif machine.slot.pool in covered and not _is_in_service(ctx, machine):
            ctx.plan.defer(f"{machine.name} {health.reason}, and is not patched. Mend it, and run the playbook again.")
        elif machine.slot.pool not in covered and definition.only_pools is None:
            ctx.plan.defer(f"{machine.name} is in no pool of the definition, and is not patched.")
