# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""A snapshot of the cloud that grows on demand.

The planner does no I/O. Where it asks for something not yet read, it is stopped with `Unread`;
the engine reads that and plans again. So a run reads only what its definition needs.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

from .kinds import KINDS

Record = dict[str, Any]


@dataclass(frozen=True)
class Query:
    """A filtered list, or one resource by id.

    The kinds `version`, `quota` and `outage` take a service as their id, `image_name` takes an image's, and
    `device_tag` and `server_action` a server's.
    """

    kind: str
    filters: tuple[tuple[str, str], ...] = ()
    id: str | None = None

    @classmethod
    def of(cls, kind: str, **filters: str) -> Query:
        return cls(kind, tuple(sorted(filters.items())))


class Unread(Exception):
    def __init__(self, queries: Iterable[Query]) -> None:
        super().__init__()
        self.queries = list(dict.fromkeys(queries))


@dataclass
class Snapshot:
    project_id: str
    services: Collection[str]
    region: str | None = None
    is_admin: bool = False
    is_restricted: bool = False  # the login is an application credential that can make and delete no other
    answers: dict[Query, list[Record]] = field(default_factory=dict)
    _indexes: dict[tuple[str, str], tuple[list[Record], dict[Any, list[Record]]]] = field(default_factory=dict)

    @property
    def location(self) -> str:
        """Tells two clusters of one name apart."""
        return "/".join(filter(None, (self.project_id, self.region)))

    def need(self, queries: Iterable[Query]) -> None:
        """Ask for several things at once, so that they are read side by side."""
        if missing := [query for query in queries if query not in self.answers]:
            raise Unread(missing)

    def read(self, query: Query) -> list[Record]:
        self.need([query])
        return self.answers[query]

    def get(self, kind: str, resource_id: str) -> Record | None:
        """None only if the service itself said that there is no such thing."""
        return next(iter(self.read(Query(kind, id=resource_id))), None)

    def listing(self, kind: str) -> Query:
        """The usual list of a kind."""
        return Query(kind, (("project_id", self.project_id),) if KINDS[kind].list_by_project else ())

    def all(self, kind: str) -> list[Record]:
        return self.read(self.listing(kind))

    def by(self, kind: str, key: str) -> dict[Any, list[Record]]:
        """The usual list, grouped by one field, so that a lookup for each machine need not search it all."""
        records = self.all(kind)
        indexed, index = self._indexes.get((kind, key), (None, {}))
        if indexed is not records:
            index = {}
            for record in records:
                index.setdefault(record.get(key), []).append(record)
            self._indexes[kind, key] = records, index
        return index

    def supports(self, service: str, microversion: tuple[int, int]) -> bool:
        version = self.get("version", service)
        return bool(version and tuple(version["highest"]) >= microversion)

    def has_extension(self, *aliases: str) -> bool:
        return any(extension["alias"] in aliases for extension in self.all("extension"))

    def forget(self, kinds: Collection[str] | None = None) -> list[Query]:
        """Drop what writes to these kinds may have changed; with none, all that can change."""
        if kinds is None:
            kinds = [name for name, kind in KINDS.items() if kind.mark]
        stale = {*kinds, *(other for kind in kinds for other in KINDS[kind].also_changes)}
        dropped = [query for query in self.answers if query.kind in stale]
        self._indexes.clear()
        for query in dropped:
            del self.answers[query]
        return dropped
