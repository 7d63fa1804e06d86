# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The backups in a store, as their names tell of them. The names are a stored format: see docs/stored-format.md."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

LATEST = "latest"
ENCRYPTED_ENDING, CHECKSUM_ENDING = ".age", ".sha256"
_TIME = "%Y%m%dT%H%M%SZ"
_CLOCKS_DIFFER = timedelta(hours=1)


@dataclass(frozen=True, order=True)
class StoredBackup:
    created: datetime
    name: str
    identity: str
    is_good: bool = True  # it was read back whole, and only then got the file with its checksum


def name_of_a_backup(cluster: str, identity: str, created: datetime, *, encrypted: bool) -> str:
    return f"{cluster}-{created:{_TIME}}-{identity}.tar.gz{ENCRYPTED_ENDING if encrypted else ''}"


def backups_among(names: Collection[str], cluster: str) -> list[StoredBackup]:
    """The oldest first. Any other name is not ours."""
    pattern = re.compile(rf"{re.escape(cluster)}-([0-9]{{8}}T[0-9]{{6}}Z)-([0-9a-f]{{8}})\.tar\.gz(\.age)?")
    backups, listed = [], set(names)
    for found in filter(None, map(pattern.fullmatch, listed)):
        with suppress(ValueError):
            created = datetime.strptime(found[1], _TIME).replace(tzinfo=UTC)
            backups.append(StoredBackup(created, found[0], found[2], found[0] + CHECKSUM_ENDING in listed))
    return sorted(backups)


def last_good(backups: Sequence[StoredBackup], identity: str, now: datetime) -> StoredBackup | None:
    """One that a wrong clock dated far ahead must not keep the next ones from being taken."""
    own = (each for each in backups if each.identity == identity and each.created < now + _CLOCKS_DIFFER)
    return max((each for each in own if each.is_good), default=None)


def choose_latest(backups: Sequence[StoredBackup], identity: str | None, now: datetime) -> StoredBackup:
    """`identity` is None for a cluster that has no Kubernetes yet. Raises ValueError."""
    newest = {each: found for each in {one.identity for one in backups} if (found := last_good(backups, each, now))}
    if identity in newest:
        return newest[identity]
    if not identity and len(newest) == 1:
        return next(iter(newest.values()))
    names = ", ".join(each.name for each in sorted(newest.values(), reverse=True))
    if not newest:
        raise ValueError("holds no good backup of this cluster")
    if identity:
        raise ValueError(f"holds no good backup of this cluster, but only of another that had its name: {names}")
    raise ValueError(f"holds backups of several clusters that had this name. Name one in restore_from: {names}")


def to_thin(backups: Sequence[StoredBackup], newest: StoredBackup, *, last: int, daily: int) -> list[StoredBackup]:
    """Once `newest` has been written and read back. One that is not good takes no good one's place."""
    own = [each for each in backups if each.identity == newest.identity and each.created <= newest.created]
    kept = {newest}
    for among in (own, [each for each in own if each.is_good]):
        by_day = {each.created.date(): each for each in among}
        kept.update(among[::-1][:last], list(by_day.values())[::-1][:daily])
    return [each for each in own if each not in kept]
