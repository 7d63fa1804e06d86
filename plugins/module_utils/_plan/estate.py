# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What is ours in a snapshot: the resources that carry one cluster's mark, or one lone machine's."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from .._model.kinds import VOLUME
from .._model.marks import FORMAT, OWNER_KEY, Mark, Note, Slot, mark_of
from .._model.world import Query, Record, World
from .plan import Plan

CONTROL_PLANE = "control_plane"


@dataclass(frozen=True)
class Part:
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
    def label(self) -> str:
        """A port's suffix or a volume's name."""
        return self.mark.part.partition(":")[2]


@dataclass(frozen=True)
class Held:
    """What exists of one machine, volumes aside."""

    slot: Slot
    servers: list[Part]
    ports: list[Part]
    floating_ips: list[Part]

    @property
    def server(self) -> Part | None:
        return self.servers[0] if self.servers else None

    @property
    def status(self) -> str:
        return str(self.server.record["status"]) if self.server else "MISSING"

    @property
    def healthy(self) -> bool:
        return self.status == "ACTIVE" and not self.deleted

    @property
    def deleted(self) -> bool:
        task = self.server.record.get("OS-EXT-STS:task_state") if self.server else None
        return self.status == "SOFT_DELETED" or task in ("deleting", "soft-deleting")

    @property
    def launched(self) -> bool:
        """Whether its server ever ran, and so may hold data."""
        if not self.server:
            return False
        return self.status not in ("BUILD", "ERROR") or bool(self.server.record.get("OS-SRV-USG:launched_at"))

    @property
    def being_replaced(self) -> bool:
        return bool(self.note(Note.REPLACES))

    @property
    def replacement_made(self) -> bool:
        return self.being_replaced and bool(self.server and not self.server.id.startswith(self.note(Note.REPLACES)))

    def note(self, key: str) -> str:
        return next(filter(None, (part.mark.note(key) for part in (*self.servers, *self.ports))), "")


def servers_named(prefix: str, *, exactly: bool = False) -> Query:
    return Query.of("server", name=f"^{re.escape(prefix)}{'$' * exactly}")


class Estate:
    def __init__(self, world: World, plan: Plan, owner: Slot, servers: Query, *, with_volumes: bool) -> None:
        """`servers` is the list that holds those of interest; any others are found through their ports."""
        self.world, self.owner, self.server_query = world, owner, servers
        self.with_volumes = with_volumes and VOLUME in world.services
        self.volume_query = Query.of("volume", metadata=repr({OWNER_KEY: owner.owner}))
        self._plan = plan
        self._index: dict[str, dict[Slot, list[Part]]] = {}

    def query(self, kind: str) -> Query:
        return {"server": self.server_query, "volume": self.volume_query}.get(kind) or self.world.listing(kind)

    def need(self, *kinds: str) -> None:
        self.world.need(self.query(kind) for kind in kinds if kind != "volume" or self.with_volumes)

    def ours(self, kind: str, record: Record) -> Part | None:
        mark = mark_of(record)
        project = record.get("project_id") or record.get("tenant_id") or self.world.project_id
        if not mark or mark.slot.owner != self.owner.owner or project != self.world.project_id:
            return None
        if mark.format > FORMAT:
            self._plan.refuse("", f"A newer release of capo.infra made parts of {self.owner.owner}: upgrade this one.")
        return Part(kind, mark, record)

    def of(self, kind: str, slot: Slot) -> list[Part]:
        return self._by_slot(kind).get(slot, [])

    def all(self, kind: str) -> list[Part]:
        return [part for parts in self._by_slot(kind).values() for part in parts]

    def one(self, kind: str, part: str, slot: Slot | None = None) -> Part | None:
        found = [each for each in self.of(kind, slot or self.owner) if each.mark.part == part]
        self.refuse_twins(found)
        return found[0] if found else None

    def refuse_twins(self, parts: Iterable[Part]) -> None:
        by_part = defaultdict(list)
        for part in parts:
            by_part[part.kind, part.mark.part].append(part)
        for twins in by_part.values():
            if len(twins) > 1:
                named = " and ".join(f"{twin.name} ({twin.id})" for twin in twins)
                self._plan.refuse("", f"The {twins[0].kind}s {named} carry the same mark: delete one, or its mark.")

    def volumes(self, slot: Slot) -> list[Part]:
        return self.of("volume", slot) if VOLUME in self.world.services else []

    def machines(self, wanted: Callable[[Slot], bool] = bool) -> list[Held]:
        """Every machine of which anything exists, in order."""
        kinds = ("server", "port", "floating_ip", *(["volume"] if self.with_volumes else []))
        self.need(*kinds)
        known = {slot for kind in kinds for slot in self._by_slot(kind) if slot.name and wanted(slot)}
        slots = sorted(known, key=lambda slot: slot.order)
        self.world.need(Query("server", id=each) for slot in slots for each in self._unlisted_servers(slot))
        return [self.machine(slot) for slot in slots]

    def machine(self, slot: Slot) -> Held:
        servers = list(self.of("server", slot))
        for server_id in self._unlisted_servers(slot):
            record = self.world.get("server", server_id)
            if record and "metadata" not in record:
                self._plan.refuse("", f"Nova cannot show the server {server_id} of {slot.name} now; try again later.")
            part = self.ours("server", record) if record else None
            servers += [part] if part and part.mark.slot == slot else []
        ports = sorted(self.of("port", slot), key=lambda port: int(port.mark.note(Note.POSITION) or 0))
        return Held(slot, servers, ports, self.of("floating_ip", slot))

    def control_plane(self) -> list[Held]:
        ports = self.all("port")
        slots = {port.mark.slot for port in ports if port.mark.note(Note.ROLE) == CONTROL_PLANE}
        return self.machines(slots.__contains__)

    def _unlisted_servers(self, slot: Slot) -> list[str]:
        """Lists skip soft-deleted servers and cells that are down, but ports and volumes still point at them."""
        hinted = [port.record["device_id"] for port in self.of("port", slot) if port.record.get("device_id")]
        listed = {server.id for server in self.of("server", slot)}
        for volume in self.of("volume", slot) if self.with_volumes and not listed else ():
            hinted += [attachment["server_id"] for attachment in volume.record["attachments"]]
        return sorted({each for each in hinted if each} - listed)

    def _by_slot(self, kind: str) -> dict[Slot, list[Part]]:
        if kind not in self._index:
            index: dict[Slot, list[Part]] = {}
            for record in self.world.read(self.query(kind)):
                if part := self.ours(kind, record):
                    index.setdefault(part.mark.slot, []).append(part)
            self._index[kind] = index
        return self._index[kind]
