# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The marks of an adopted machine, with the notes that a run would otherwise add."""

from __future__ import annotations

from ..._model.marks import OWNER_KEY, Note, flag
from ..._model.snapshot import Record
from ..._spec.volumes import ROOT
from ..common.context import Context
from ..common.ledger import GROUPS, METADATA, OWN_PAIRS, POD_PAIRS, settle
from ..machine.drift import BUILT_KEY, adopted_fingerprints
from ..machine.machine import NO_ADDRESS
from ..machine.server import LEDGER_KEYS
from .inventory import FoundMachine, Inventory
from .templates import image_id_of


def take_machine(ctx: Context, found: Inventory, machine: FoundMachine, template: Record, life: str) -> None:
    """The server comes first, so that a stopped run has fixed the machine's index."""
    slot, server = machine.slot, machine.server
    found.take("server", server, "server", slot, {Note.ROLE: machine.role, Note.SSH_USER: template.get("ssh_user")})
    flavors = ctx.snapshot.by("flavor", "name").get(server["flavor"].get("original_name"), [{"id": ""}])
    own = {"image": image_id_of(machine) or "", "flavor": flavors[0]["id"]}
    refs = {option: (template[option], id_) for option, id_ in own.items() if option in template}
    built = adopted_fingerprints(refs, machine.root["volume_type"] if machine.root else None)
    ledger = settle((), {METADATA: list(template.get("metadata", ()))}, {}).notes[METADATA]
    found.metadata[server["id"]] = {BUILT_KEY: built} | ({LEDGER_KEYS[METADATA]: ledger} if ledger else {})
    for position, port in enumerate(machine.ports):
        found.take("port", port, f"port:{position}", slot, _port_notes(ctx, machine, template, position))
        trunks = ctx.snapshot.by("trunk", "port_id").get(port["id"], ()) if port.get("trunk_details") else ()
        for trunk in trunks:
            found.take("trunk", trunk, f"trunk:{position}", slot)
    if machine.floating_ip:
        found.take("floating_ip", machine.floating_ip, "address", slot)
    for name, volume in (({ROOT: machine.root} if machine.root else {}) | machine.volumes).items():
        kept = flag(volume["id"] not in machine.deleted_with_it)
        notes: dict[str, str] = {Note.KEEP: kept, Note.BOOTED: kept * (name == ROOT), Note.LIFE: life}
        found.take("volume", volume, f"volume:{name}", slot, notes)
        found.metadata[volume["id"]] = {OWNER_KEY: slot.owner}


def _port_notes(ctx: Context, machine: FoundMachine, template: Record, position: int) -> dict[str, str]:
    port, entry = machine.ports[position], template["ports"][position] if "ports" in template else template
    named = entry.get("security_groups", ())
    held = (
        ctx.snapshot.by("security_group", "id").get(id_, [{"id": id_}])[0] for id_ in port.get("security_groups") or ()
    )
    sources = {
        GROUPS: [each["id"] for each in held if each["id"] in named or each.get("name") in named],
        OWN_PAIRS: [each["ip_address"] for each in entry.get("allowed_address_pairs", ())],
        POD_PAIRS: entry.get("pod_cidrs", []),
    }
    return {
        **settle((), sources, {}).notes,
        Note.ROLE: machine.role,
        Note.POSITION: str(position or ""),
        Note.OWN_ADDRESS: NO_ADDRESS if template.get("floating_ip") is False else machine.own_address,
        Note.TRUNKED: flag(port.get("trunk_details")),
        Note.NOVAS: flag(not port["name"]),  # nothing else tells, and every tool names those that it makes
    }
