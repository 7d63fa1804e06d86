# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""A machine's ports and trunks."""

from __future__ import annotations

from dataclasses import dataclass, field

from ..._model.kinds import KINDS
from ..._model.marks import Mark, Note, Slot, flag
from ..._model.resources import CONTROL_PLANE, Resource
from ..._model.snapshot import Record
from ..._model.steps import Create, Delete, Send, is_later, later
from ..._spec.ports import pair_text
from ..._spec.rules import NODE_ROLES
from ..common import marked
from ..common.addresses import check_fixed_ip
from ..common.context import Context
from ..common.infrastructure import ON_MACHINE, Infrastructure
from ..common.ledger import CLUSTER_TAGS, GROUPS, MACHINE_TAGS, OWN_PAIRS, OWN_TAGS, POD_PAIRS, Sources, settle
from ..common.owned import TRIAL
from ..common.shared_networks import check_address_pairs, warn_of_owners_rights
from .layout import DesiredPort, subnets_of
from .state import MachineDiff
from .trunks import plan_trunk, trunk_of, wants_trunk

_FREES_A_PORT = dict.fromkeys(KINDS["port"].uses, -1)


@dataclass
class PlannedPorts:
    ports: list[Resource] = field(default_factory=list)
    subnets: dict[str, list[Record]] = field(default_factory=dict)  # by port id
    ready: list[int] = field(default_factory=list)  # a server may boot after these steps


@dataclass(frozen=True)
class _Access:
    """What a port lets through: ledger sources, and the entries that follow from the cluster alone."""

    secured: bool
    groups: Sources
    pairs: Sources
    own_groups: list[str]
    own_pairs: list[str]
    carries_api: bool  # it is the first on the cluster's network


def plan_ports(
    ctx: Context,
    infra: Infrastructure,
    machine: MachineDiff,
    desired: list[DesiredPort],
    notes: dict[str, str | None],
    *,
    boots: bool,
) -> PlannedPorts:
    """With `boots`, the machine's old server is gone and ports that no longer fit are made anew."""
    start, planned = len(ctx.plan.steps), PlannedPorts()
    existing = {port.label: port for port in machine.current.ports}
    fitting = {port.suffix for port in desired if port.suffix in existing and port.fits(existing[port.suffix])}
    fitting -= {label for label, port in existing.items() if boots and port.mark.note(Note.NOVAS)}
    cleared = [
        remove_port(ctx, port, "no longer fits") for label, port in existing.items() if boots and label not in fitting
    ]
    for position, port in enumerate(desired):
        access = _access(ctx, infra, machine, port, desired)
        own_notes = notes | {Note.POSITION: str(position or "") if boots else None}
        if position and notes.get(Note.REPLACES):  # one port is enough to tell, and each costs two requests
            own_notes[Note.REPLACES] = None
        bound = not boots and port.suffix in fitting and existing[port.suffix].record["device_id"]
        if not bound and (trunked := wants_trunk(machine.desired.spec, port)) is not None:
            own_notes[Note.TRUNKED] = flag(trunked)
        if port.suffix in fitting:
            resource = _update(ctx, infra, machine, port, existing[port.suffix], access, own_notes)
            known = ctx.snapshot.by("subnet", "id")
            subnets = [each for fixed in resource.record["fixed_ips"] for each in known.get(fixed["subnet_id"], ())]
        elif boots or machine.layout_is_current:
            _check_for_a_namesake(ctx, machine, port)
            own_notes[Note.POSITION] = str(position or "")
            resource, subnets = _create(ctx, infra, machine, port, access, own_notes, cleared)
        else:
            continue
        plan_trunk(ctx, machine.desired.spec, port, resource, _tags(infra, machine, port), boots=boots)
        _plan_binding(ctx, machine, resource, boots=boots)
        planned.ports.append(resource)
        planned.subnets[resource.id] = subnets
    planned.ready = ctx.plan.since(start)
    return planned


def try_new_ports(ctx: Context, infra: Infrastructure, machine: MachineDiff, desired: list[DesiredPort]) -> list[int]:
    """Make and delete a copy of each port that a replacement will need. Returns the steps after which all passed.

    Only Neutron knows what its policy allows. The real port cannot come first: an old one may hold its address or
    its mark, and beside the old server it would pass for one that is to be attached.
    """
    old_ports, passed = machine.current.ports, []
    addresses = {fixed["ip_address"] for each in old_ports for fixed in each.record["fixed_ips"]}
    macs = {each.record["mac_address"] for each in old_ports}
    for port in desired:
        if any(each.label == port.suffix and port.fits(each) for each in old_ports):
            continue
        access = _access(ctx, infra, machine, port, desired)
        body = _body(port, [*settle((), access.pairs, {}).add, *access.own_pairs])
        body["fixed_ips"] = _fixed_ips([(subnet, ip) for subnet, ip in port.fixed if ip and ip not in addresses])
        if port.spec.mac_address in macs:
            del body["mac_address"]
        name = f"{machine.name}-{port.suffix}-trial"
        body |= {"name": name, "description": str(ctx.mark(TRIAL + port.suffix, machine.desired.slot))}
        reason = "to see that Neutron accepts it, before the old server goes"
        made = ctx.plan.add("create", "port", name, Create(body), reason)
        passed.append(ctx.plan.add("delete", "port", name, Delete(later(made)), "it was a trial", uses=_FREES_A_PORT))
    return passed


def remove_trial_ports(ctx: Context, slot: Slot) -> None:
    for port in ctx.owned.trial_ports(slot):
        marked.delete(ctx, port, "left by a run that was stopped")


def remove_port(ctx: Context, port: Resource, reason: str) -> int:
    if trunk := trunk_of(ctx, port):
        marked.delete(ctx, trunk, reason)
    return marked.delete(ctx, port, reason)


def _check_for_a_namesake(ctx: Context, machine: MachineDiff, port: DesiredPort) -> None:
    """It may be ours with its mark lost. A new server would then lose the machine's address."""
    server, name = machine.current.server, f"{machine.name}-{port.suffix}"
    for record in ctx.snapshot.by("port", "device_id").get(server.id, ()) if server else ():
        if record["name"] == name and not ctx.owned.ours("port", record):
            text = (
                f"The port {name} ({record['id']}) is attached to {machine.name}, but lacks our mark. If it is the "
                f"machine's own, set its description to {Mark(machine.desired.slot, f'port:{port.suffix}')}."
            )
            ctx.plan.refuse("", f"{text} To get a new one, detach it.")


def _body(port: DesiredPort, pairs: list[str]) -> Record:
    """What a create request takes from the port's own options."""
    spec = port.spec
    body = {
        "network_id": port.network["id"],
        "allowed_address_pairs": [_pair_body(each) for each in dict.fromkeys(pairs)] or None,
        "port_security_enabled": spec.port_security,
        "admin_state_up": spec.admin_state_up,
        "mac_address": spec.mac_address,
        "binding:vnic_type": spec.vnic_type,
        "binding:host_id": spec.host_id,
        "binding:profile": spec.profile or None,
    }
    return {key: value for key, value in body.items() if value is not None}


def _fixed_ips(fixed: list[tuple[Record, str | None]]) -> list[Record]:
    return [{"subnet_id": subnet["id"]} | ({"ip_address": ip} if ip else {}) for subnet, ip in fixed]


def _tags(infra: Infrastructure, machine: MachineDiff, port: DesiredPort) -> Sources:
    return {MACHINE_TAGS: machine.desired.spec.tags, CLUSTER_TAGS: infra.tags, OWN_TAGS: port.spec.tags}


def _access(
    ctx: Context, infra: Infrastructure, machine: MachineDiff, port: DesiredPort, layout: list[DesiredPort]
) -> _Access:
    spec, role = machine.desired.spec, machine.desired.role
    on_cluster = (each for each in layout if infra.network and each.network["id"] == infra.network["id"])
    carries_api = port is next(on_cluster, None)
    carries_pods = port in ([each for each in layout if each.spec.pod_network] or layout[:1])
    secured = port.spec.port_security
    if secured is None:
        current = next((each for each in machine.current.ports if each.label == port.suffix and port.fits(each)), None)
        secured = (current.record if current else port.network).get("port_security_enabled") is not False
    else:
        ctx.lookup.has_extension(f"{port.spec.where}.port_security", "port-security")
    if not secured:
        for key in ("security_groups", "allowed_address_pairs"):
            if getattr(port.spec, key):
                ctx.plan.refuse(f"{port.spec.where}.{key}", "needs port_security: true, which is off on this port")
        return _Access(False, {GROUPS: ()}, {OWN_PAIRS: (), POD_PAIRS: ()}, [], [], carries_api)
    refs = spec.security_groups if port.spec.security_groups is None else port.spec.security_groups
    groups = None if refs is None else [each["id"] for ref in refs for each in ctx.lookup.many("security_group", ref)]
    pod_pairs = None if spec.pod_cidrs is None else [pair_text(cidr) for cidr in spec.pod_cidrs if carries_pods]
    managed = infra.managed_group(role)
    vip = infra.private_api_address if infra.vip and role == CONTROL_PLANE and carries_api else None
    pairs = {OWN_PAIRS: port.spec.pair_texts, POD_PAIRS: pod_pairs}
    for source, where in ((OWN_PAIRS, f"{port.spec.where}.allowed_address_pairs"), (POD_PAIRS, spec.at("pod_cidrs"))):
        if pairs[source]:
            check_address_pairs(ctx, where, port.network, "Leave it out, or use a network of this project")
    pods = infra.routed_pods if role in NODE_ROLES and carries_api else None
    own_pairs = [each for each in (vip, pods) if each]
    return _Access(True, {GROUPS: groups}, pairs, [managed] if managed else [], own_pairs, carries_api)


def _pair_body(text: str, mac: str | None = None) -> dict[str, str]:
    address, own_mac = text.partition(" ")[::2]
    return {"ip_address": address} | ({"mac_address": own_mac or mac or ""} if own_mac or mac else {})


def _create(
    ctx: Context,
    infra: Infrastructure,
    machine: MachineDiff,
    port: DesiredPort,
    access: _Access,
    notes: dict[str, str | None],
    after: list[int],
) -> tuple[Resource, list[Record]]:
    slot, spec, fixed = machine.desired.slot, port.spec, list(port.fixed)
    name = f"{slot.name}-{port.suffix}"
    fixed = fixed or _towards_access_subnet(ctx, machine, port)
    holds_api = access.carries_api and machine.desired.role == CONTROL_PLANE and infra.api_mode == ON_MACHINE
    if holds_api and infra.api_subnet and (address := infra.note(Note.API_FIXED_IP)):
        fixed = [(infra.api_subnet, address), *(each for each in fixed if each[0]["id"] != infra.api_subnet["id"])]
    for subnet, chosen in port.fixed:
        if chosen:
            check_fixed_ip(ctx, spec.where, chosen, [subnet], name, [each.id for each in machine.current.ports])
    chosen_ips = any(ip for subnet, ip in fixed) or None
    for key, value in (
        ("fixed_ips", chosen_ips),
        ("mac_address", spec.mac_address),
        ("port_security", spec.port_security),
    ):
        if value is not None:
            warn_of_owners_rights(ctx, f"{spec.where}.{key}", port.network)
    sources = access.groups
    if access.secured and sources[GROUPS] is None and not access.own_groups:
        # What Neutron would choose, but recorded as ours, so that it goes when the user names groups.
        defaults = [group["id"] for group in ctx.snapshot.all("security_group") if group["name"] == "default"]
        sources = {GROUPS: defaults or None}
    groups, pairs = settle((), sources, {}), settle((), access.pairs, {})
    body = _body(port, pairs.add + access.own_pairs)
    if fixed:
        body["fixed_ips"] = _fixed_ips(fixed)
    if access.secured and (sources[GROUPS] is not None or access.own_groups):
        body["security_groups"] = list(dict.fromkeys(groups.add + access.own_groups))
    if "allowed_address_pairs" in body:
        ctx.lookup.has_extension(spec.where, "allowed-address-pairs")
    subnets = [subnet for subnet, ip in fixed] or subnets_of(ctx, port.network["id"])
    if not subnets:
        ctx.plan.refuse(spec.where, f"the network {port.network.get('name')} has no subnet, and Nova needs an address")
    counted = subnets if fixed or len(subnets) == 1 else []
    mark = ctx.mark(f"port:{port.suffix}", slot).noting({**notes, **groups.notes, **pairs.notes})
    resource = marked.create(
        ctx,
        "port",
        name,
        mark,
        body,
        tags=_tags(infra, machine, port),
        text=spec.description or "",
        after=after,
        uses={f"addresses:{subnet['id']}": 1 for subnet in counted},
    )
    return resource, subnets


def _towards_access_subnet(ctx: Context, machine: MachineDiff, port: DesiredPort) -> list[tuple[Record, str | None]]:
    """Left to itself, Neutron takes any one subnet of each family."""
    ref, subnets = machine.desired.spec.access_subnet, subnets_of(ctx, port.network["id"])
    if not ref or not any(map(ref.matches, subnets)):
        return []
    by_family = {subnet["ip_version"]: subnet for subnet in sorted(subnets, key=ref.matches)}  # the match wins
    return [(by_family[family], None) for family in sorted(by_family)] if len(by_family) < len(subnets) else []


def _update(
    ctx: Context,
    infra: Infrastructure,
    machine: MachineDiff,
    port: DesiredPort,
    resource: Resource,
    access: _Access,
    notes: dict[str, str | None],
) -> Resource:
    record, mac = resource.record, resource.record["mac_address"]
    current_groups = record.get("security_groups") or []
    current_pairs = {
        pair_text(pair["ip_address"], None if pair["mac_address"] == mac else pair["mac_address"]): pair
        for pair in record.get("allowed_address_pairs") or ()
    }
    own_mac_dropped = {
        key: items and [each.removesuffix(f" {mac}") for each in items] for key, items in access.pairs.items()
    }
    groups, pairs = (
        settle(current_groups, access.groups, resource.mark.notes),
        settle(current_pairs, own_mac_dropped, resource.mark.notes),
    )
    asked = (*access.own_groups, *(access.groups[GROUPS] or ()))
    managed = [group.id for group in infra.groups.values() if group.id in current_groups]
    dropped = [each for each in (*groups.remove, *managed) if each not in asked] if access.secured else current_groups
    dropped_pairs = [each for each in pairs.remove if each not in access.own_pairs] if access.secured else current_pairs
    new_pairs = [each for each in dict.fromkeys(pairs.add + access.own_pairs) if each not in current_pairs]
    return marked.update(
        ctx,
        resource,
        {"port_security_enabled": port.spec.port_security, "admin_state_up": port.spec.admin_state_up},
        tags=_tags(infra, machine, port),
        notes={**notes, **groups.notes, **pairs.notes},
        text=port.spec.description,
        # Its own reason, or the engine would take it for a repeat of the update before the boot.
        reason="replacement done" if notes.get(Note.REPLACES) == "" and resource.mark.note(Note.REPLACES) else "",
        add={
            "security_groups": [
                each for each in dict.fromkeys(groups.add + access.own_groups) if each not in current_groups
            ],
            "allowed_address_pairs": [_pair_body(each, mac) for each in new_pairs],
        },
        remove={
            "security_groups": list(dropped),
            "allowed_address_pairs": [current_pairs[each] for each in dropped_pairs],
        },
    )


def _plan_binding(ctx: Context, machine: MachineDiff, port: Resource, *, boots: bool) -> None:
    server, holder = machine.current.server, port.record.get("device_id")
    if holder and not (server and server.id == holder):
        if ctx.snapshot.get("server", holder) or not str(port.record["device_owner"]).startswith("compute:"):
            ctx.plan.refuse(
                "", f"The port {port.name} ({port.id}) is attached to {holder}, which is not ours: detach it."
            )
            return
        unbind = Send("PUT", f"/ports/{port.id}", {"port": {"device_id": "", "device_owner": ""}})
        ctx.plan.add("detach", "port", port.name, unbind, "its server is gone")
    elif holder:
        return
    if server and not boots and machine.current.status in ("ACTIVE", "SHUTOFF"):
        path = f"/servers/{server.id}/os-interface"
        attach = Send("POST", path, {"interfaceAttachment": {"port_id": port.id}}, if_repeated=(409,), via="server")
        earlier = [step.key for step in ctx.plan.steps_of(machine.desired.slot) if step.name == port.name]
        ctx.plan.add("attach", "port", port.name, attach, "missing" if is_later(port.id) else "unbound", after=earlier)
