# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Our own resources as the cloud shows them, one by one and as machines."""

from __future__ import annotations

from dataclasses import dataclass

from .gates import gates_in
from .kinds import KINDS
from .marks import Mark, Note, Slot
from .snapshot import Record

CONTROL_PLANE = "control_plane"


@dataclass(frozen=True)
class Resource:
    """One of our resources. For one that is only planned, the record holds placeholders."""

    kind: str
    mark: Mark
    record: Record

    @property
    def id(self) -> str:
        return str(self.record["id"])

    @property
    def name(self) -> str:
        return str(self.record.get("name") or self.record.get("floating_ip_address") or self.id)

    @property
    def adopted(self) -> bool:
        return bool(self.mark.note(Note.ADOPTED))

    @property
    def deleting(self) -> bool:
        kind = KINDS[self.kind]
        return self.record.get(kind.status) in kind.deleting

    @property
    def label(self) -> str:
        """A port's suffix or a volume's name."""
        return self.mark.part.partition(":")[2]


@dataclass(frozen=True)
class CurrentMachine:
    """What exists of one machine, volumes aside."""

    slot: Slot
    servers: list[Resource]
    ports: list[Resource]
    floating_ips: list[Resource]

    @property
    def server(self) -> Resource | None:
        return self.servers[0] if self.servers else None

    @property
    def name(self) -> str:
        """An adopted server keeps its own, by which Kubernetes knows it."""
        return self.server.name if self.server and self.server.adopted else self.slot.name

    @property
    def status(self) -> str:
        return str(self.server.record["status"]) if self.server else "MISSING"

    @property
    def running(self) -> bool:
        """As far as Nova can tell. Whether it is well is for its Health to say."""
        return self.status == "ACTIVE" and not self.deleted

    @property
    def deleted(self) -> bool:
        return self.status == "SOFT_DELETED" or self.deleting

    @property
    def deleting(self) -> bool:
        task = self.server.record.get("OS-EXT-STS:task_state") if self.server else None
        return task in ("deleting", "soft-deleting")

    @property
    def launched(self) -> bool:
        """Whether its server ever ran, and so may hold data."""
        if not self.server:
            return False
        return self.status not in ("BUILD", "ERROR") or bool(self.server.record.get("OS-SRV-USG:launched_at"))

    @property
    def may_hold_work(self) -> bool:
        """One that Nova is deleting already is past draining."""
        return self.launched and not self.deleting

    @property
    def being_replaced(self) -> bool:
        return bool(self.note(Note.REPLACES))

    @property
    def replacement_made(self) -> bool:
        return self.being_replaced and bool(self.server and not self.server.id.startswith(self.note(Note.REPLACES)))

    @property
    def noted_gates(self) -> frozenset[str]:
        return gates_in(self.server.mark.note(Note.GATES)) if self.server else frozenset()

    @property
    def proven(self) -> bool:
        return self.launched and not self.noted_gates and not self.replacement_made

    def note(self, key: str) -> str:
        return next(filter(None, (resource.mark.note(key) for resource in (*self.servers, *self.ports))), "")
