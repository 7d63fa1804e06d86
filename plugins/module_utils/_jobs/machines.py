# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The work of os_capo_instance, os_bastion and os_server_group."""

from __future__ import annotations

from dataclasses import replace

from .._apply.engine import Job, Report
from .._model.marks import Note, Slot
from .._model.snapshot import Record
from .._plan.bastion import plan_bastion, plan_bastion_group, plan_bastion_removal
from .._plan.common.context import Context
from .._plan.common.infrastructure import read_infrastructure
from .._plan.common.owned import servers_named
from .._plan.machine.server import refuse_taken_name
from .._plan.machine.state import DesiredMachine
from .._plan.pool.pool import PoolPlan, plan_pool, plan_pool_removal
from .._plan.pool.request import RollRequest
from .._plan.pool.slots import members_of
from .._plan.single import find, plan_single, plan_single_removal
from .._report.clusters import describe_pool
from .._report.machines import describe_machine, describe_with_drift, kept_volumes
from .._report.ssh import ssh_config
from .._spec.fields import Fields
from .._spec.machine import MachineSpec
from .._spec.modules import OS_BASTION, OS_CAPO_INSTANCE, OS_SERVER_GROUP, InCluster, InstanceCall, PoolCall
from .._spec.pool import BASTION, PoolName, PoolSpec, read_bastion, read_pool
from .._spec.run import Run
from .call import Module, converging


def uses_volumes(spec: MachineSpec | None) -> bool:
    return bool(spec and (spec.root_volume or spec.data_volumes is not None))


def stop_unless_named(fields: Fields, *keys: str) -> None:
    """With no identity there is nothing to look up in the cloud."""
    if any(fields.problems.touch(key) for key in keys):
        fields.problems.raise_any()


def _instance_job(fields: Fields, run: Run) -> Job[Report]:
    given = InstanceCall.read(fields)
    slot = Slot(given.cluster, given.name)
    spec = MachineSpec.read(fields) if run.present else MachineSpec()
    stop_unless_named(fields, "name", "cluster")

    def plan(ctx: Context) -> Report:
        infra, current = read_infrastructure(ctx), find(ctx, slot)
        if not run.present:
            if not (current.server or current.ports or ctx.owned.volumes(slot)):
                refuse_taken_name(ctx, slot.name, None)
            plan_single_removal(ctx, infra, current)
            return lambda: {"machine": None, "kept_volumes": kept_volumes(ctx, [current])}
        zones = tuple(filter(None, [spec.availability_zone]))
        role = given.role or current.note(Note.ROLE) or ("worker" if slot.cluster else None)
        desired = DesiredMachine(slot, spec, role, zones)
        machine = plan_single(ctx, infra, desired, outdated=run.replace)[0]
        return lambda: {
            "machine": describe_with_drift(ctx, read_infrastructure(ctx), machine),
            "kept_volumes": kept_volumes(ctx, [current]),
        }

    owner = Slot(slot.cluster) if slot.cluster else slot
    with_volumes = uses_volumes(spec) or run.replace or not run.present
    return Job(owner, servers_named(slot.name, exactly=True), with_volumes, run, fields.problems, plan)


def _bastion_job(fields: Fields, run: Run) -> Job[Report]:
    cluster = InCluster.read(fields).cluster
    spec = read_bastion(fields, cluster) if run.present else None
    if run.force and not run.replace:
        fields.refuse("force", "replaces a bastion that is up to date, so it needs replace: true")
    stop_unless_named(fields, "cluster")

    def plan(ctx: Context) -> Report:
        infra = read_infrastructure(ctx)
        if not spec:
            plan_bastion_removal(ctx, infra)
            return lambda: {"bastion": None}
        plan_bastion_group(ctx, infra, spec)
        machine = plan_bastion(ctx, infra, spec, outdated=run.replace, named=run.force)[0]
        return lambda: {"bastion": _with_ssh_config(ctx, describe_with_drift(ctx, read_infrastructure(ctx), machine))}

    with_volumes = not spec or uses_volumes(spec.machine) or run.replace or bool(run.stage)
    return Job(
        Slot(cluster), servers_named(f"{cluster}-{BASTION}", exactly=True), with_volumes, run, fields.problems, plan
    )


def _with_ssh_config(ctx: Context, bastion: Record) -> Record:
    """The nodes' ports tell their addresses and their servers' ids, so Nova need not be asked."""
    infra, nodes = read_infrastructure(ctx), []
    for slot in sorted({port.mark.slot for port in ctx.owned.all("port")}, key=lambda slot: slot.order):
        ports = sorted(ctx.owned.of("port", slot), key=lambda port: int(port.mark.note(Note.POSITION) or 0))
        if slot.name and slot.pool != BASTION and (port := infra.management_port(ports)):
            address = port.record["ip"].get("4") or port.record["ip"].get("6")
            nodes.append(
                {
                    "name": slot.name,
                    "id": port.record["device_id"],
                    "private_ip": address,
                    "floating_ip": None,
                    "role": None,
                }
            )
    return bastion | {"ssh_config": ssh_config([bastion, *nodes])}


def _pool_job(fields: Fields, run: Run) -> Job[Report]:
    given = PoolCall.read(fields)
    cluster = given.cluster
    spec = read_pool(fields, cluster) if run.present else None
    name = (spec or PoolName.read(fields)).name
    outdated = run.replace and given.members != ()
    request = RollRequest(frozenset(given.members or ()), outdated, surge=given.surge, removed=given.remove_machines)
    run = replace(run, replace=run.replace or bool(request.members) or request.surge is not None)
    stop_unless_named(fields, "cluster", *([] if name else ["name"]))

    def plan(ctx: Context) -> Report:
        infra = read_infrastructure(ctx)
        asked = request
        if infra.note(Note.ADOPTED) and not run.stage:
            members, removed = map(ctx.owned.slot_names, (request.members, request.removed))
            asked = replace(request, members=members, removed=removed)
        pool = plan_pool(ctx, infra, spec, asked) if spec else plan_pool_removal(ctx, infra, name)
        return lambda: {
            "server_group": _describe(ctx, name, pool, spec) if spec else None,
            "kept_volumes": kept_volumes(ctx, members_of(ctx, name)),
        }

    with_volumes = not spec or uses_volumes(spec.template) or run.replace
    return Job(Slot(cluster), servers_named(f"{cluster}-{name}-"), with_volumes, run, fields.problems, plan)


def _describe(ctx: Context, name: str, pool: PoolPlan, spec: PoolSpec) -> Record:
    infra = read_infrastructure(ctx)
    members = [describe_with_drift(ctx, infra, machine) for machine in pool.machines + pool.extras]
    members += [describe_machine(ctx, infra, current) for current in pool.leaving if current.server]
    members.sort(key=lambda member: member["index"])
    drift = ["policy"] if pool.group and any(group["members"] for group in pool.group.outdated) else []
    return describe_pool(ctx, name, members, spec) | {"cluster": ctx.cluster, "members": members, "drift": drift}


INSTANCE = Module(OS_CAPO_INSTANCE, converging(_instance_job))
BASTION_MODULE = Module(OS_BASTION, converging(_bastion_job))
POOL = Module(OS_SERVER_GROUP, converging(_pool_job))
