# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Where a cluster's backups are kept, for whom they are encrypted, and how many stay."""

from __future__ import annotations

import re
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any, Self

from .._model.backups import LATEST
from .fields import Fields, to_text, to_url
from .options import DURATION, TEXT, Spec, integer, list_of, mapping, option, scalar

S3, SWIFT, FOLDER = "s3", "swift", "folder"


@dataclass(frozen=True)
class Destination:
    kind: str
    path: str  # a bucket or a container with an optional prefix, or an absolute folder

    def __str__(self) -> str:
        return self.path if self.kind == FOLDER else f"{self.kind}://{self.path}"


def _to_destination(value: Any) -> Destination:
    text = to_text(value, 1000)
    scheme, separator, path = text.partition("://")
    if not separator and not re.match("[A-Za-z0-9]+:", text):
        return Destination(FOLDER, str(Path(text).expanduser().absolute()))
    if scheme.lower() not in (S3, SWIFT) or not re.fullmatch(r"[^/@:?#]+(/[^/?#]+)*/*", path):  # it may hold a login
        raise ValueError("must be s3://BUCKET/PREFIX, swift://CONTAINER/PREFIX or a folder; the prefix is optional")
    return Destination(scheme.lower(), path.rstrip("/"))


def _to_recipient(value: Any) -> str:
    key = to_text(value, 4096)
    if not re.fullmatch(r"age1[a-z0-9]{58,}|ssh-(ed25519|rsa) [A-Za-z0-9+/=]+( .*)?", key):  # it may be a private one
        raise ValueError("must be public keys: age1..., as `age-keygen -y` prints one, or ssh-ed25519 or ssh-rsa")
    return key


def to_backup_name(value: Any) -> str:
    name = to_text(value)
    if "/" in name:
        raise ValueError("must be latest, or the name of a backup in the destination, without the folders before it")
    return LATEST if name.lower() == LATEST else name


@dataclass(frozen=True)
class StoreCredentials(Spec):
    access_key: str = option(TEXT, "The key's id.", default="", required=True, secret=False)
    secret_key: str = option(TEXT, "Its secret.", default="", required=True, secret=True)


@dataclass(frozen=True)
class KeepSpec(Spec):
    last: int = option(integer(1, 10_000), "This many of the newest backups stay.", default=8)
    daily: int = option(integer(0, 10_000), "So does the newest of each day, for this many days with one.", default=14)


@dataclass(frozen=True)
class BackupsSpec(Spec):
    destination: Destination = option(
        scalar(_to_destination),
        "V(s3://BUCKET/PREFIX), V(swift://CONTAINER/PREFIX), or a folder on the controller. It needs rclone there.",
        default=Destination(FOLDER, ""),
        required=True,
    )
    recipients: tuple[str, ...] = option(
        list_of(scalar(_to_recipient)),
        "The public keys for which age encrypts each backup. They are required unless the destination is a folder.",
        default=(),
    )
    endpoint: str | None = option(
        scalar(to_url),
        "The store's URL. For S3 the default is E(AWS_ENDPOINT_URL), or else Amazon's. For Swift it is the cloud's.",
    )
    region: str | None = option(TEXT, "The bucket's region, for S3. By default E(AWS_REGION).")
    credentials: StoreCredentials | None = option(
        mapping(StoreCredentials),
        "For S3. By default E(AWS_ACCESS_KEY_ID) and E(AWS_SECRET_ACCESS_KEY), or a profile. Swift takes the cloud's "
        "own login.",
    )
    every: timedelta = option(
        DURATION, "The playbook C(maintain) takes a backup once the last is this old.", default=timedelta(hours=6)
    )
    keep: KeepSpec | None = option(mapping(KeepSpec), "Which backups stay when a new one has been read back whole.")

    def checked(self, fields: Fields) -> Self:
        kind = self.destination.kind
        if kind != FOLDER and not (self.recipients or fields.is_faulty("recipients")):
            fields.refuse("recipients", "are required, since a backup holds the cluster's keys and all its Secrets")
        unused = {FOLDER: ("endpoint", "region", "credentials"), SWIFT: ("region", "credentials")}.get(kind, ())
        for key in filter(fields.given, unused if self.destination.path else ()):
            fields.refuse(key, f"has no use with the destination {self.destination}")
        return self
