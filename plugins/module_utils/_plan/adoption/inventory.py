# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What an adoption takes, only refers to, and leaves out."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from ..._model.marks import Note, Slot, mark_of
from ..._model.resources import Resource
from ..._model.snapshot import Record
from ..common.context import Context


@dataclass
class FoundMachine:
    slot: Slot
    role: str
    server: Record
    ports: list[Record] = field(default_factory=list)
    root: Record | None = None
    volumes: dict[str, Record] = field(default_factory=dict)  # its own data volumes, by their names in a definition
    deleted_with_it: set[str] = field(default_factory=set)  # the ids of volumes, as Nova has been told
    floating_ip: Record | None = None
    users_address: Record | None = None  # a floating IP that is only referred to
    group: Record | None = None
    tags: dict[str, str] = field(default_factory=dict)  # Nova's device tags, by volume id

    @property
    def own_address(self) -> str:
        return self.users_address["floating_ip_address"] if self.users_address else ""


@dataclass
class Inventory:
    ctx: Context
    taken: list[Resource] = field(default_factory=list)  # each with the mark that it is to get
    metadata: dict[str, dict[str, str]] = field(default_factory=dict)  # by id, what goes beside that mark
    server_groups: list[Record] = field(default_factory=list)  # taken through the anchor's mark
    referred: dict[str, Record] = field(default_factory=dict)
    left_out: dict[str, Record] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # what the user has to check or fill in

    def take(
        self,
        kind: str,
        record: Record,
        part: str,
        slot: Slot | None = None,
        notes: Mapping[str, str | None] | None = None,
    ) -> None:
        mark, held = self.ctx.mark(part, slot).noting({**(notes or {}), Note.ADOPTED: "1"}), mark_of(kind, record)
        if held and (held.slot, held.part) != (mark.slot, mark.part):
            whose = f"the cluster {held.slot.cluster}" if held.slot.cluster else f"the machine {held.slot.name}"
            other = f"the mark of {whose}" if held.slot.owner != mark.slot.owner else f"another mark of {whose}"
            self.ctx.plan.refuse(
                "", f"The {kind.replace('_', ' ')} {name_of(record)} ({record['id']}) carries {other}."
            )
        self.taken.append(Resource(kind, mark, record))

    def refer(self, kind: str, record: Record, reason: str) -> None:
        self.referred[record["id"]] = entry(kind, record, reason)

    def leave(self, kind: str, record: Record, reason: str) -> None:
        self.left_out[record["id"]] = entry(kind, record, reason)


def name_of(record: Record) -> str:
    return str(record.get("name") or record.get("floating_ip_address") or record["id"])


def entry(kind: str, record: Record, reason: str) -> Record:
    return {"kind": kind, "name": name_of(record), "id": record["id"], "reason": reason}


def reference_to(ctx: Context, kind: str, record: Record) -> str:
    """Its name, unless that could mean another."""
    namesakes = [each["id"] for each in ctx.snapshot.by(kind, "name").get(record.get("name"), ())]
    name = record.get("name") or ""
    return name if namesakes == [record["id"]] and name and name == name.strip() else record["id"]
