# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What is ours in a snapshot: the resources that carry one cluster's mark, or one lone machine's."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import cached_property

from ..._model.kinds import VOLUME
from ..._model.marks import FORMAT, OWNER_KEY, Note, Slot, mark_of
from ..._model.resources import CONTROL_PLANE, CurrentMachine, Resource
from ..._model.snapshot import Query, Record, Snapshot
from .plan import Plan

TRIAL = "trial:"  # starts the part of a port that only shows that Neutron accepts its options


def servers_named(prefix: str, *, exactly: bool = False) -> Query:
    return Query.of("server", name=f"^{re.escape(prefix)}{'$' if exactly else ''}")


class OwnedResources:
    def __init__(self, snapshot: Snapshot, plan: Plan, owner: Slot, servers: Query, *, with_volumes: bool) -> None:
        """`servers` is the list that holds those of interest; any others are found through their ports."""
        self.snapshot, self.owner, self.server_query = snapshot, owner, servers
        self.with_volumes = with_volumes and VOLUME in snapshot.services
        self.volume_query = Query.of("volume", metadata=repr({OWNER_KEY: owner.owner}))
        self._plan = plan
        self._index: dict[str, dict[Slot, list[Resource]]] = {}
        self._trial_ports: dict[Slot, list[Resource]] = {}

    def query(self, kind: str) -> Query:
        return {"server": self.server_query, "volume": self.volume_query}.get(kind) or self.snapshot.listing(kind)

    def need(self, *kinds: str) -> None:
        self.snapshot.need(self.query(kind) for kind in kinds if kind != "volume" or self.with_volumes)

    def ours(self, kind: str, record: Record) -> Resource | None:
        mark = mark_of(kind, record)
        project = record.get("project_id") or record.get("tenant_id") or self.snapshot.project_id
        if not mark or mark.slot.owner != self.owner.owner or project != self.snapshot.project_id:
            return None
        if mark.format > FORMAT:
            self._plan.refuse(
                "", f"A newer release of capo.infra made resources of {self.owner.owner}: upgrade this one."
            )
        return Resource(kind, mark, record)

    def of(self, kind: str, slot: Slot) -> list[Resource]:
        return self._by_slot(kind).get(slot, [])

    def all(self, kind: str) -> list[Resource]:
        return [resource for resources in self._by_slot(kind).values() for resource in resources]

    def one(self, kind: str, part: str, slot: Slot | None = None) -> Resource | None:
        found = [each for each in self.of(kind, slot or self.owner) if each.mark.part == part]
        self.refuse_twins(found)
        return found[0] if found else None

    def refuse_twins(self, resources: Iterable[Resource]) -> None:
        by_part = defaultdict(list)
        for resource in resources:
            by_part[resource.kind, resource.mark.part].append(resource)
        for twins in by_part.values():
            if len(twins) > 1:
                named = " and ".join(f"{twin.name} ({twin.id})" for twin in twins)
                self._plan.refuse("", f"The {twins[0].kind}s {named} carry the same mark: delete one, or its mark.")

    def volumes(self, slot: Slot) -> list[Resource]:
        return self.of("volume", slot) if VOLUME in self.snapshot.services else []

    def trial_ports(self, slot: Slot) -> list[Resource]:
        self._by_slot("port")
        return self._trial_ports.get(slot, [])

    @cached_property
    def server_groups(self) -> dict[str, list[Record]]:
        """By pool. They can carry no mark but their name, `<cluster>/<pool>`."""
        by_pool: dict[str, list[Record]] = {}
        for group in self.snapshot.all("server_group"):
            cluster, pool = group["name"].partition("/")[::2]
            if pool and cluster == self.owner.cluster and group["project_id"] == self.snapshot.project_id:
                by_pool.setdefault(pool, []).append(group)
        return by_pool

    @cached_property
    def servers_by_name(self) -> dict[str, list[Record]]:
        """Other people's too."""
        by_name: dict[str, list[Record]] = {}
        for server in self.snapshot.read(self.server_query):
            by_name.setdefault(server.get("name", ""), []).append(server)
        return by_name

    @cached_property
    def slots(self) -> dict[str, list[Slot]]:
        """By pool and in order, every machine of which anything exists."""
        kinds = ("server", "port", "floating_ip", *(["volume"] if self.with_volumes else []))
        self.need(*kinds)
        known = {slot for kind in kinds for slot in self._by_slot(kind) if slot.name} | self._trial_ports.keys()
        by_pool: dict[str, list[Slot]] = {}
        for slot in sorted(known, key=lambda slot: slot.order):
            by_pool.setdefault(slot.pool, []).append(slot)
        return by_pool

    def machines(self, slots: Iterable[Slot] | None = None) -> list[CurrentMachine]:
        """By default, all."""
        known = self.slots
        chosen = [slot for pool in known.values() for slot in pool] if slots is None else list(slots)
        self.snapshot.need(Query("server", id=each) for slot in chosen for each in self._unlisted_servers(slot))
        return [self.machine(slot) for slot in chosen]

    def machine(self, slot: Slot) -> CurrentMachine:
        servers = list(self.of("server", slot))
        for server_id in self._unlisted_servers(slot):
            record = self.snapshot.get("server", server_id)
            if record and "metadata" not in record:
                self._plan.refuse("", f"Nova cannot show the server {server_id} of {slot.name} now; try again later.")
            resource = self.ours("server", record) if record else None
            servers += [resource] if resource and resource.mark.slot == slot else []
        ports = sorted(self.of("port", slot), key=lambda port: int(port.mark.note(Note.POSITION) or 0))
        return CurrentMachine(slot, servers, ports, self.of("floating_ip", slot))

    def slot_names(self, names: Collection[str]) -> list[str]:
        """The user may call an adopted machine by its server's name."""
        slots = {each.name: each.slot.name for each in self.machines()} if names else {}
        return [slots.get(name, name) for name in names]

    def control_plane(self) -> list[CurrentMachine]:
        ports = self.all("port")
        slots = {port.mark.slot for port in ports if port.mark.note(Note.ROLE) == CONTROL_PLANE}
        return self.machines(sorted(slots, key=lambda slot: slot.order))

    def _unlisted_servers(self, slot: Slot) -> list[str]:
        """Lists skip soft-deleted servers and cells that are down, but ports and volumes still point at them."""
        hinted = [port.record["device_id"] for port in self.of("port", slot) if port.record.get("device_id")]
        listed = {server.id for server in self.of("server", slot)}
        for volume in self.of("volume", slot) if self.with_volumes and not listed else ():
            hinted += [attachment["server_id"] for attachment in volume.record["attachments"]]
        return sorted({each for each in hinted if each} - listed)

    def _by_slot(self, kind: str) -> dict[Slot, list[Resource]]:
        if kind not in self._index:
            index: dict[Slot, list[Resource]] = {}
            for record in self.snapshot.read(self.query(kind)):
                if resource := self.ours(kind, record):
                    place = self._trial_ports if resource.mark.part.startswith(TRIAL) else index
                    place.setdefault(resource.mark.slot, []).append(resource)
            self._index[kind] = index
        return self._index[kind]
