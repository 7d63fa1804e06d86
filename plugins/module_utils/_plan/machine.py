# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Plans one machine: makes it, repairs it in place, or replaces its server."""

from __future__ import annotations

from collections.abc import Iterable

from .._model.marks import Note
from .._model.steps import is_later, steps_named_in
from . import marked
from .context import Context
from .drift import ZONE, omitted_now, ports_for_boot
from .estate import CONTROL_PLANE, Part
from .floating_ips import Target, Wish, attach, plan_floating_ip
from .keys import plan_key
from .ledger import CLUSTER_TAGS, MACHINE_TAGS
from .ports import PlannedPorts, plan_ports
from .removal import remove_server
from .server import await_boot, need_for_boot, plan_boot, refuse_taken_name, repair_server, resolve_for_boot
from .shared import ON_MACHINE, Shared
from .volumes import note, plan_boot_volumes, repair_volumes
from .wanted import Assessed, Placement

NO_ADDRESS = "no"
_SETTLED = ("ACTIVE", "SHUTOFF")


def plan_machine(
    ctx: Context,
    shared: Shared,
    machine: Assessed,
    place: Placement,
    *,
    replace: bool = False,
    after: Iterable[int] = (),
) -> tuple[list[int], str | None]:
    """Returns its steps, and its floating address."""
    start, held, wanted = len(ctx.plan.steps), machine.held, machine.wanted
    if (role := held.note(Note.ROLE)) and wanted.role != role:
        where = wanted.spec.where.removesuffix("template") + "role"
        ctx.plan.refuse(
            where, f"the machines are {role} and cannot change their role; make new ones under another name"
        )
    with ctx.plan.about(wanted.slot, after):
        if replace or machine.needs_server:
            address = _build(ctx, shared, machine, place, replace=replace)
        else:
            address = _keep(ctx, shared, machine, place)
    return ctx.plan.since(start), address


def _port_notes(machine: Assessed, zone: str | None) -> dict[str, str | None]:
    wanted, wish = machine.wanted, machine.wanted.spec.floating_ip
    own_address = wish if wish is None or isinstance(wish, str) else "" if wish else NO_ADDRESS
    return {Note.ROLE: wanted.role, Note.ZONE: zone, Note.SURGE: "1" * wanted.surge, Note.OWN_ADDRESS: own_address}


def _build(ctx: Context, shared: Shared, machine: Assessed, place: Placement, *, replace: bool) -> str | None:
    held, wanted, spec = machine.held, machine.wanted, machine.wanted.spec
    need_for_boot(ctx, spec, place.zone)
    found = resolve_for_boot(ctx, spec, place.zone)
    refuse_taken_name(ctx, wanted.slot.name, held.server)
    layout = ports_for_boot(ctx, shared, spec, held)
    notes = _port_notes(machine, place.zone)
    # The old server stays until Nova has accepted the new one's key and group.
    accepted = steps_named_in([plan_key(ctx, spec), place.group_id])
    with ctx.plan.about(wanted.slot, [*ctx.plan.gate, *accepted]):
        cleared, reason = _clear(ctx, machine, place, notes, replace=replace)
    with ctx.plan.about(wanted.slot, cleared or ctx.plan.gate):
        ports = plan_ports(ctx, shared, machine, layout or [], notes, boots=True)
        address = _plan_addresses(ctx, shared, machine, ports)
        disks = plan_boot_volumes(ctx, shared, machine, place.zone, found.get("image"), cleared)
        # A floating IP that cannot be had should fail the machine before a server is spent on it.
        first = [step.key for step in ctx.plan.steps_of(wanted.slot) if step.kind == "floating_ip"]
        made = plan_boot(ctx, shared, wanted, place, found, layout or [], ports, disks, [*first, *place.after], reason)
        if disks.kept_root:
            note(ctx, disks.kept_root, {Note.BOOTED: "1"}, "booted", [made])
        await_boot(ctx, wanted, made, grouped=bool(place.group_id or spec.server_group))
    return address


def _clear(
    ctx: Context, machine: Assessed, place: Placement, notes: dict[str, str | None], *, replace: bool
) -> tuple[list[int], str]:
    """Get the old server out of the way. Returns the steps that do it, and why there is a new one."""
    held, server = machine.held, machine.held.server
    if not server:
        notes[Note.REPLACES] = held.note(Note.REPLACES)
        return [], "being replaced" if held.being_replaced else "missing"
    reason = "being deleted"
    flagged = []
    if machine.failed_earlier:
        reason = "never booted"
        fault = (server.record.get("fault") or {}).get("message", "no reason given")
        ctx.plan.warn(f"{server.name} failed to boot in an earlier run, and is made again. Nova said: {fault}")
    elif replace:
        reason = "replaced: " + (", ".join(machine.drift) or ("ERROR" if held.status == "ERROR" else "asked for"))
        notes[Note.REPLACES] = server.id[:8]
        if lost := omitted_now(machine.wanted.spec, server):
            ctx.plan.warn(f"{server.name} was built with {', '.join(lost)}, which its replacement is not given.")
        if held.ports:  # so that its parts are no orphans, and a killed roll resumes
            start = len(ctx.plan.steps)
            held.ports[0] = marked.update(
                ctx, held.ports[0], notes={Note.REPLACES: server.id[:8]}, reason="being replaced"
            )
            flagged = ctx.plan.since(start)
    with ctx.plan.about(held.slot, flagged or ctx.plan.gate):
        stays_in_group = place.group_id if "server_group" not in machine.drift else None
        return remove_server(ctx, held, reason, group_id=stays_in_group or ""), reason


def _keep(ctx: Context, shared: Shared, machine: Assessed, place: Placement) -> str | None:
    held, wanted, server = machine.held, machine.wanted, machine.held.server
    if not server:
        return None
    if held.status == "SOFT_DELETED":
        ctx.plan.refuse(
            "",
            f"Someone deleted the server {server.name} ({server.id}), and Nova still holds it (SOFT_DELETED): restore "
            "it, delete it with --force, or ask for its replacement.",
        )
        return None
    if not held.launched:
        await_boot(ctx, wanted, server, grouped=bool(place.group_id or wanted.spec.server_group))
        if held.status == "ERROR":
            return None
    notes = _port_notes(machine, None)
    if held.replacement_made and held.healthy and wanted.slot.name not in ctx.unconfirmed:
        notes[Note.REPLACES] = ""
    ports = plan_ports(ctx, shared, machine, machine.ports or [], notes, boots=False)
    address = _plan_addresses(ctx, shared, machine, ports) if machine.layout_is_current else None
    if held.status in _SETTLED:
        repair_server(ctx, shared, machine, server, ports)
        repair_volumes(ctx, shared, machine, server, server.record.get(ZONE))
    return address


def _plan_addresses(ctx: Context, shared: Shared, machine: Assessed, ports: PlannedPorts) -> str | None:
    wanted, spec, held = machine.wanted, machine.wanted.spec, machine.held
    port = shared.management_port(ports.ports)
    if not port:
        return None
    target = _target(port, ports, tuple(each.id for each in held.ports))
    if wanted.role == CONTROL_PLANE:
        shared.enlist(wanted.slot, ports.ports)
        if shared.api_mode == ON_MACHINE and shared.floating_ip:
            if isinstance(spec.floating_ip, str):
                ctx.plan.refuse(
                    spec.at("floating_ip"), "cannot go with the API's floating IP, which this machine holds"
                )
            shared.floating_ip = attach(ctx, shared, "api.floating_ip", shared.floating_ip, target)
            return str(shared.floating_ip["floating_ip_address"])
    before, wish = held.note(Note.OWN_ADDRESS).replace(NO_ADDRESS, ""), spec.floating_ip
    if wish is None:  # what it has stays, and follows it to a new port
        wish = (
            bool(held.floating_ips) or (before if is_later(port.id) else "") or (spec.floating_network and True) or None
        )
    if wish is None:
        return None
    tags = {MACHINE_TAGS: spec.tags, CLUSTER_TAGS: shared.tags}
    mark = ctx.mark("address", wanted.slot)
    record = plan_floating_ip(
        ctx,
        shared,
        Wish(spec.at("floating_ip"), wanted.slot.name, mark, wish, spec.floating_network, tags, before),
        target,
    )
    return str(record["floating_ip_address"]) if record else None


def _target(port: Part, ports: PlannedPorts, earlier: tuple[str, ...]) -> Target:
    subnets = [subnet for subnet in ports.subnets[port.id] if subnet["ip_version"] == 4]
    several = sum(":" not in str(fixed.get("ip_address")) for fixed in port.record.get("fixed_ips", ())) > 1
    fixed_ip = port.record["ip"].get("4") if several and len(subnets) > 1 else None
    return Target(port.id, subnets[0] if subnets else None, fixed_ip, earlier_ports=earlier)


def warn_of_drift(ctx: Context, machines: list[Assessed], how: str) -> None:
    by_reason: dict[str, list[str]] = {}
    for machine in machines:
        if machine.needs_update:
            why = f"differ in {', '.join(machine.drift)}" if machine.drift else "are in ERROR"
            by_reason.setdefault(why, []).append(machine.wanted.slot.name)
    for why, names in by_reason.items():
        ctx.plan.warn(f"These machines {why}, and only a new server can mend that: {', '.join(names)}. {how}")
