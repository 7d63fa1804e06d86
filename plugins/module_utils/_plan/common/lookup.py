# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Resolves references. What does not resolve is refused, with the nearest names."""

from __future__ import annotations

from collections.abc import Callable

from ..._model.kinds import KINDS, SERVICE_NAMES
from ..._model.snapshot import Query, Record, Snapshot
from ..._spec.problems import nearest
from ..._spec.references import Ref

Refuse = Callable[[str, str], None]
_MOST_NAMED = 10
_TRAITS = ("status", "visibility", "project_id", "shared", "cidr", "network_id", "description", "tags", "created_at")


def shown(record: Record) -> str:
    return f"{record.get('name') or record.get('cidr') or 'unnamed'} ({record['id']})"


def image_query(ref: Ref) -> Query:
    if ref.id:
        return Query("image", id=ref.id)
    if ref.name:  # Glance reads what stands before a colon as an operator
        return Query.of("image", name=f"eq:{ref.name}" if ":" in ref.name else ref.name)
    return Query("image")


class Lookup:
    def __init__(self, snapshot: Snapshot, refuse: Refuse) -> None:
        self._world, self.refuse = snapshot, refuse
        self._matches: dict[tuple[str, Ref], list[Record]] = {}

    def has_service(self, service: str, where: str) -> bool:
        if service not in self._world.services:
            self.refuse(where, f"needs {SERVICE_NAMES[service]}, and this cloud's catalog has no {service} service")
        return service in self._world.services

    def has_extension(self, where: str, *aliases: str) -> bool:
        found = self._world.has_extension(*aliases)
        if not found:
            self.refuse(where, f"needs Neutron's {aliases[0]} extension, which this cloud lacks")
        return found

    def one(self, kind: str, ref: Ref, keep: Callable[[Record], bool] = bool) -> Record | None:
        found = self._found(kind, ref, keep)
        if ref.newest and found:
            return max(found, key=lambda image: (image["status"] == "active", image["created_at"], image["id"]))
        found = [each for each in found if kind == "image" and each["status"] == "active"] or found
        if len(found) > 1:
            names = ", ".join(_told_apart(found[:_MOST_NAMED])) + (", ..." if len(found) > _MOST_NAMED else "")
            advice = "give an id or a narrower filter" + (", or add newest: true" if kind == "image" else "")
            self.refuse(ref.where, f"{ref} matches {len(found)} {_plain(kind)}s, {names}; {advice}")
        return found[0] if len(found) == 1 else None

    def many(self, kind: str, ref: Ref, keep: Callable[[Record], bool] = bool) -> list[Record]:
        """A filter may match several; a name or an id means one."""
        if ref.text:
            return list(filter(None, [self.one(kind, ref, keep)]))
        return self._found(kind, ref, keep)

    def _found(self, kind: str, ref: Ref, keep: Callable[[Record], bool]) -> list[Record]:
        if not self.has_service(KINDS[kind].service, ref.where):
            return []
        if (kind, ref) not in self._matches:
            self._matches[kind, ref] = self._search(kind, ref)
        found = list(filter(keep, self._matches[kind, ref]))
        if not found:
            others = [record for record in self._world.all(kind) if keep(record) and self._in_reach(kind, ref, record)]
            names = (record.get("name") or record.get("cidr") or record["id"] for record in others)
            self.refuse(ref.where, f"no {_plain(kind)} matches {ref}; {nearest(ref.name or '', names)}")
        return found

    def _search(self, kind: str, ref: Ref) -> list[Record]:
        for query in dict.fromkeys(self._places(kind, ref)):
            found = [each for each in self._world.read(query) if ref.matches(each) and self._in_reach(kind, ref, each)]
            if found:
                return sorted(found, key=lambda record: (record.get("name") or "", record["id"]))
        return []

    def _places(self, kind: str, ref: Ref) -> list[Query]:
        """Where to look, in order."""
        if kind != "image":
            # Groups and routers that another project shares are in none but the unfiltered list.
            return [self._world.listing(kind), *([Query(kind)] if kind in ("security_group", "router") else [])]
        usual = image_query(ref)
        # Glance lists these only if asked. Anyone can publish a community image, so it never wins over another.
        unlisted = () if ref.id else ({"os_hidden": "true"}, {"visibility": "community"})
        return [usual, *(Query.of(kind, **dict(usual.filters), **more) for more in unlisted)]

    def _in_reach(self, kind: str, ref: Ref, record: Record) -> bool:
        """An admin sees every project's resources, but a bare name must not pick another project's."""
        snapshot = self._world
        if not snapshot.is_admin or ref.id or "project_id" in dict(ref.filters):
            return True
        if kind == "subnet":
            record = next((each for each in snapshot.all("network") if each["id"] == record["network_id"]), record)
        open_to_all = (
            record.get("shared") or record.get("router:external") or record.get("visibility") in ("public", "community")
        )
        return bool(open_to_all) or (record.get("project_id") or snapshot.project_id) == snapshot.project_id


def _told_apart(records: list[Record]) -> list[str]:
    keys = [key for key in _TRAITS if len({str(record.get(key)) for record in records}) > 1]
    traits = ("".join(f"; {key} {record.get(key) or 'none'}" for key in keys) for record in records)
    return [f"{shown(record)[:-1]}{text})" for record, text in zip(records, traits, strict=True)]


def _plain(kind: str) -> str:
    return kind.replace("_", " ")
