# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The objects in an S3 bucket, a Swift container or a folder, through the program rclone."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from typing import IO, Any, cast

from ..._model.cloud_access import SwiftLogin
from ..._spec.backups import FOLDER, S3, BackupsSpec
from .pipes import ProgramFailed, StoreError, piped

_NO_FOLDER = 3  # one of its exit codes
# A pass that runs every minute must not wait long for a store that is down.
_SETTINGS = {"CONFIG": os.devnull, "RETRIES": "1", "LOW_LEVEL_RETRIES": "3", "CONTIMEOUT": "10s", "TIMEOUT": "60s"}
_SETTINGS |= {"LOG_FORMAT": ""}


class Objects:
    def __init__(self, spec: BackupsSpec, swift: Callable[[], SwiftLogin]) -> None:
        self._spec, self._swift, self.place = spec, swift, spec.destination
        self._root = self.place.path if self.place.kind == FOLDER else f":{self.place.kind}:{self.place.path}"

    def names(self) -> list[str]:
        try:
            with self._rclone("Listing", "lsf", "--files-only", "--format=p", self._root) as rclone:
                return rclone.communicate()[0].decode(errors="replace").splitlines()
        except ProgramFailed as failure:
            if failure.status != _NO_FOLDER:
                raise
            if self.place.kind == S3:
                raise StoreError(f"There is no bucket {self.place.path.partition('/')[0]}; make it first") from None
            return []

    @contextmanager
    def reading(self, name: str) -> Iterator[IO[bytes]]:
        with self._rclone(f"Reading {name} from", "cat", f"{self._root}/{name}") as rclone:
            yield cast("IO[bytes]", rclone.stdout)

    @contextmanager
    def writing(self, name: str) -> Iterator[IO[bytes]]:
        with self._rclone(f"Writing {name} to", "rcat", f"{self._root}/{name}", stdin=subprocess.PIPE) as rclone:
            yield cast("IO[bytes]", rclone.stdin)

    def delete(self, names: Iterable[str]) -> None:
        with self._rclone("Deleting from", "delete", "--files-from-raw=-", self._root, stdin=subprocess.PIPE) as rclone:
            rclone.communicate("".join(f"{name}\n" for name in names).encode())

    def _rclone(self, doing: str, *arguments: str, **options: Any) -> AbstractContextManager[subprocess.Popen[bytes]]:
        return piped(["rclone", "--quiet", *arguments], f"{doing} {self.place}", env=self._environment, **options)

    @cached_property
    def _environment(self) -> dict[str, str]:
        """It holds the logins, since any user of the controller can read a command line."""
        settings = {} if self.place.kind == FOLDER else self._of_s3() if self.place.kind == S3 else self._of_swift()
        usual, given = ({f"RCLONE_{key}": text for key, text in each.items()} for each in (_SETTINGS, settings))
        # With no login at all, Amazon's library would go and ask a metadata service for one.
        usual["AWS_EC2_METADATA_DISABLED"] = "true"
        return usual | dict(os.environ) | {key: text for key, text in given.items() if text}

    def _of_s3(self) -> dict[str, str]:
        spec, env = self._spec, os.environ
        endpoint = spec.endpoint or env.get("AWS_ENDPOINT_URL_S3") or env.get("AWS_ENDPOINT_URL", "")
        settings = {
            "S3_PROVIDER": env.get("RCLONE_S3_PROVIDER") or ("Other" if endpoint else "AWS"),
            "S3_ENDPOINT": endpoint,
            "S3_REGION": spec.region or env.get("AWS_REGION") or env.get("AWS_DEFAULT_REGION", ""),
            "S3_NO_CHECK_BUCKET": "true",  # a typo must not make one
        }
        if login := spec.credentials:
            return settings | {"S3_ACCESS_KEY_ID": login.access_key, "S3_SECRET_ACCESS_KEY": login.secret_key}
        return settings | {"S3_ENV_AUTH": "true"}

    def _of_swift(self) -> dict[str, str]:
        login = self._swift()
        if not (url := self._spec.endpoint or login.url):
            raise StoreError("The cloud's catalog has no object-store, so backups.endpoint is required")
        return {
            "SWIFT_STORAGE_URL": url,
            "SWIFT_AUTH_TOKEN": login.token,
            "CA_CERT": login.verify if isinstance(login.verify, str) else "",
            "NO_CHECK_CERTIFICATE": "true" if login.verify is False else "",
        }
