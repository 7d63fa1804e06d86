# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Plans one machine: makes it, repairs it in place, or replaces its server."""

from __future__ import annotations

import re
from collections.abc import Iterable

from ..._model.marks import Note, flag
from ..._model.resources import CONTROL_PLANE, Resource
from ..._model.steps import is_later, steps_named_in
from ..._spec.pool import BASTION
from ..._spec.rules import NODE_ROLES
from ..common import marked
from ..common.context import Context
from ..common.floating_ips import FloatingIpRequest, Target, attach, plan_floating_ip
from ..common.infrastructure import EXTERNAL, ON_MACHINE, Infrastructure
from ..common.ledger import CLUSTER_TAGS, MACHINE_TAGS
from .attachments import repair_volumes
from .drift import ZONE, ports_for_boot
from .keys import plan_key
from .layout import DesiredPort
from .ports import PlannedPorts, plan_ports, remove_trial_ports, try_new_ports
from .removal import remove_server
from .server import await_boot, need_for_boot, plan_boot, refuse_taken_name, repair_server, resolve_for_boot
from .state import DesiredMachine, MachineDiff, Placement
from .volumes import is_root, note, plan_boot_volumes

NO_ADDRESS = "no"
_SETTLED = ("ACTIVE", "SHUTOFF")


def plan_machine(
    ctx: Context,
    infra: Infrastructure,
    machine: MachineDiff,
    place: Placement,
    *,
    replace: bool = False,
    after: Iterable[int] = (),
) -> tuple[list[int], str | None]:
    """Returns its steps, and its floating address."""
    start, current, desired = len(ctx.plan.steps), machine.current, machine.desired
    check_role(ctx, desired.spec.where.removesuffix("template") + "role", desired.role, current.note(Note.ROLE))
    with ctx.plan.about(desired.slot, after):
        remove_trial_ports(ctx, desired.slot)
        if replace or machine.needs_server:
            address = _build(ctx, infra, machine, place, replace=replace)
        else:
            address = _keep(ctx, infra, machine, place)
    return ctx.plan.since(start), address


def check_role(ctx: Context, where: str, wanted: str | None, held: str | None) -> None:
    if held and wanted != held:
        ctx.plan.refuse(
            where, f"the machines are {held} and cannot change their role; make new ones under another name"
        )


def _port_notes(machine: MachineDiff, zone: str | None) -> dict[str, str | None]:
    desired = machine.desired
    own_address = desired.spec.floating_ip
    if isinstance(own_address, bool):
        own_address = "" if own_address else NO_ADDRESS
    return {Note.ROLE: desired.role, Note.ZONE: zone, Note.SURGE: flag(desired.surge), Note.OWN_ADDRESS: own_address}


def _build(ctx: Context, infra: Infrastructure, machine: MachineDiff, place: Placement, *, replace: bool) -> str | None:
    current, desired, spec = machine.current, machine.desired, machine.desired.spec
    need_for_boot(ctx, spec, place.zone)
    found = resolve_for_boot(ctx, spec, place.zone)
    refuse_taken_name(ctx, desired.slot.name, current.server)
    layout = ports_for_boot(ctx, infra, spec, current)
    _check_for_surprises(ctx, infra, desired, layout)
    notes = _port_notes(machine, place.zone)
    # The old server stays until the cloud has accepted the new one's key, group and ports.
    accepted = list(steps_named_in([plan_key(ctx, spec), place.group_id]))
    if replace:
        accepted += try_new_ports(ctx, infra, machine, layout or [])
    with ctx.plan.about(desired.slot, [*ctx.plan.prerequisites, *accepted]):
        cleared, reason = _clear(ctx, machine, place, notes, replace=replace)
    with ctx.plan.about(desired.slot, cleared or ctx.plan.prerequisites):
        ports = plan_ports(ctx, infra, machine, layout or [], notes, boots=True)
        address = _plan_addresses(ctx, infra, machine, ports)
        disks = plan_boot_volumes(ctx, infra, machine, place.zone, found.get("image"), cleared)
        # A floating IP that cannot be had should fail the machine before a server is spent on it.
        first = [step.key for step in ctx.plan.steps_of(desired.slot) if step.kind == "floating_ip"]
        made = plan_boot(ctx, infra, desired, place, found, layout or [], ports, disks, [*first, *place.after], reason)
        if disks.kept_root:
            note(ctx, disks.kept_root, {Note.BOOTED: "1"}, "booted", [made])
        await_boot(ctx, desired, made, grouped=bool(place.group_id or spec.server_group))
    return address


def _check_for_surprises(
    ctx: Context, infra: Infrastructure, desired: DesiredMachine, layout: list[DesiredPort] | None
) -> None:
    slot = desired.slot
    names = f"{slot.cluster}-{slot.pool}-*" if slot.pool else slot.name
    if desired.role in NODE_ROLES and not re.fullmatch("[a-z0-9-]+", slot.name):
        ctx.plan.warn(
            f"Nova gives {names} other host names, since it keeps only small letters, digits and '-'. "
            "The cloud controller then cannot find a server by its Node's name, but only by the kubelet's provider id."
        )
    if desired.role == BASTION and not (desired.spec.key_name or desired.spec.ssh_public_key or desired.spec.user_data):
        ctx.plan.warn(f"{slot.name} gets no key, so nobody can log in to it. Give ssh_public_key or key_name.")
    is_apart = layout and infra.network and all(port.network["id"] != infra.network["id"] for port in layout)
    where = desired.spec.at("ports" if desired.spec.ports else "networks")
    if is_apart and desired.role in NODE_ROLES and infra.note(Note.POD_CIDR):
        ctx.plan.refuse(where, "Kubernetes needs a port on the cluster's own network: add one that names no network")
    elif is_apart and desired.role == CONTROL_PLANE and infra.api_mode not in ("", ON_MACHINE, EXTERNAL):
        ctx.plan.refuse(
            where, "the API's endpoint needs a port on the cluster's network: add one that names no network"
        )


def _clear(
    ctx: Context, machine: MachineDiff, place: Placement, notes: dict[str, str | None], *, replace: bool
) -> tuple[list[int], str]:
    """Get the old server out of the way. Returns the steps that do it, and why there is a new one."""
    current, server = machine.current, machine.current.server
    if not server:
        notes[Note.REPLACES] = current.note(Note.REPLACES)
        return [], "being replaced" if current.being_replaced else "missing"
    reason = "being deleted"
    flagged = []
    if machine.failed_earlier:
        reason = "never booted"
        fault = (server.record.get("fault") or {}).get("message", "no reason given")
        ctx.plan.warn(f"{server.name} failed to boot in an earlier run, and is made again. Nova said: {fault}")
    elif replace:
        reason = f"replaced: {why_replaced(machine)}"
        notes[Note.REPLACES] = server.id[:8]
        if ctx.run.purge_volumes and not all(map(is_root, ctx.owned.volumes(current.slot))):
            ctx.plan.warn(
                "purge_volumes deletes only the volumes of machines that are removed, and a replacement always keeps "
                "its data volumes. For a blank one, give it another name in data_volumes."
            )
        if current.ports:  # so that its parts are no orphans, and a killed roll resumes
            start = len(ctx.plan.steps)
            current.ports[0] = marked.update(
                ctx, current.ports[0], notes={Note.REPLACES: server.id[:8]}, reason="being replaced"
            )
            flagged = ctx.plan.since(start)
    with ctx.plan.about(current.slot, flagged or ctx.plan.prerequisites):
        stays_in_group = place.group_id if "server_group" not in machine.drift else None
        return remove_server(ctx, current, reason, group_id=stays_in_group or ""), reason


def why_replaced(machine: MachineDiff) -> str:
    if machine.drift:
        return ", ".join(machine.drift)
    return "asked for" if machine.current.running else machine.current.status


def _keep(ctx: Context, infra: Infrastructure, machine: MachineDiff, place: Placement) -> str | None:
    current, desired, server = machine.current, machine.desired, machine.current.server
    if not server:
        return None
    if current.status == "SOFT_DELETED":
        ctx.plan.refuse(
            "",
            f"Someone deleted the server {server.name} ({server.id}), and Nova still holds it (SOFT_DELETED): restore "
            "it, delete it with --force, or ask for its replacement.",
        )
        return None
    if not current.launched:
        await_boot(ctx, desired, server, grouped=bool(place.group_id or desired.spec.server_group))
        if current.status == "ERROR":
            return None
    notes = _port_notes(machine, None)
    awaits_its_gate = desired.gates is not None and machine.pending_gates - desired.passed
    if current.replacement_made and current.running and not awaits_its_gate:
        notes[Note.REPLACES] = ""
    ports = plan_ports(ctx, infra, machine, machine.ports or [], notes, boots=False)
    address = _plan_addresses(ctx, infra, machine, ports) if machine.layout_is_current else None
    if current.status in _SETTLED:
        repair_server(ctx, infra, machine, server, ports)
        repair_volumes(ctx, infra, machine, server, server.record.get(ZONE))
    return address


def _plan_addresses(ctx: Context, infra: Infrastructure, machine: MachineDiff, ports: PlannedPorts) -> str | None:
    desired, spec, current = machine.desired, machine.desired.spec, machine.current
    port = infra.management_port(ports.ports)
    if not port:
        return None
    target = _target(port, ports, tuple(each.id for each in current.ports))
    machine.address = infra.address_of(port)
    if desired.role == CONTROL_PLANE:
        infra.enlist(desired.slot, ports.ports)
        if infra.api_mode == ON_MACHINE and infra.floating_ip:
            if isinstance(spec.floating_ip, str):
                ctx.plan.refuse(
                    spec.at("floating_ip"), "cannot go with the API's floating IP, which this machine holds"
                )
            infra.floating_ip = attach(ctx, infra, "api.floating_ip", infra.floating_ip, target)
            return str(infra.floating_ip["floating_ip_address"])
    before = current.note(Note.OWN_ADDRESS).replace(NO_ADDRESS, "")
    address = spec.floating_ip
    if address is None:  # what it has stays, and follows it to a new port
        if current.floating_ips:
            address = True
        elif before and is_later(port.id):
            address = before
        elif spec.floating_network:
            address = True
        else:
            return None
    tags = {MACHINE_TAGS: spec.tags, CLUSTER_TAGS: infra.tags}
    mark = ctx.mark("address", desired.slot)
    request = FloatingIpRequest(
        spec.at("floating_ip"), machine.name, mark, address, spec.floating_network, tags, before
    )
    record = plan_floating_ip(ctx, infra, request, target)
    return str(record["floating_ip_address"]) if record else None


def _target(port: Resource, ports: PlannedPorts, earlier: tuple[str, ...]) -> Target:
    subnets = [subnet for subnet in ports.subnets[port.id] if subnet["ip_version"] == 4]
    several = sum(":" not in str(fixed.get("ip_address")) for fixed in port.record.get("fixed_ips", ())) > 1
    fixed_ip = port.record["ip"].get("4") if several and len(subnets) > 1 else None
    return Target(port.id, subnets[0] if subnets else None, fixed_ip, earlier_ports=earlier)


def warn_of_drift(ctx: Context, machines: list[MachineDiff], how: str) -> None:
    by_reason: dict[str, list[str]] = {}
    for machine in machines:
        if machine.needs_update:
            why = f"differ in {', '.join(machine.drift)}" if machine.drift else "are in ERROR"
            by_reason.setdefault(why, []).append(machine.name)
    for why, names in by_reason.items():
        ctx.plan.warn(f"These machines {why}, and only a new server can mend that: {', '.join(names)}. {how}")
