# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""A kubeconfig on the controller. It is for the user alone: no run reads the cluster through it."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import urlsplit

from .._files import own_place, why_not_ours, write_privately
from .._model.snapshot import Record
from .._spec.problems import Failure
from .yaml_text import dump, load

_EXTENSION = "capo.infra"  # unlike a comment, it outlasts `kubectl config`


@dataclass(frozen=True)
class Kubeconfig:
    cluster: str
    location: str
    hosts: Collection[str | None]  # the API's
    dest: str | None = None
    person: str = ""  # whose it is, if not the admin's

    def of_a_person(self, user: str, dest: str) -> Kubeconfig:
        return replace(self, dest=dest, person=user)

    @property
    def _user(self) -> str:
        return f"{self.person}@{self.cluster}" if self.person else f"{self.cluster}-admin"

    @property
    def option(self) -> str:
        return "login_dest" if self.person else "kubeconfig_dest"

    @property
    def path(self) -> Path:
        if self.dest:
            return Path(self.dest).expanduser().absolute()
        return own_place(Path(f"~/.kube/capo/{self.cluster}.yaml"), self.location, self._is_ours)

    def text(self, server: str, authority: str, user: Record) -> str:
        """Its entries have the cluster's name, so that those of several clusters can be merged."""
        name, entry = self.cluster, {"server": server, "certificate-authority-data": authority}
        return dump(
            {
                "apiVersion": "v1",
                "kind": "Config",
                "clusters": [{"name": name, "cluster": {**entry, "extensions": self._extensions}}],
                "users": [{"name": self._user, "user": user}],
                "contexts": [{"name": name, "context": {"cluster": name, "user": self._user}}],
                "current-context": name,
            }
        )

    @property
    def _extensions(self) -> list[Record]:
        return [{"name": _EXTENSION, "extension": {"location": self.location}}]

    def _is_ours(self, content: bytes) -> bool:
        try:
            held = load(content)
            names = [[each["name"] for each in held[key]] for key in ("clusters", "users", "contexts")]
            entry = held["clusters"][0]["cluster"]
            if "extensions" in entry:
                is_this_one = entry["extensions"] == self._extensions
            else:  # as releases up to 0.2.0.dev1 wrote it
                is_this_one = (urlsplit(entry["server"]).hostname or "") in self.hosts
        except (ValueError, LookupError, TypeError, AttributeError):
            return False
        return is_this_one and names == [[self.cluster], [self._user], [self.cluster]]

    def obstacle(self) -> str | None:
        return why_not_ours(
            self.path, self._is_ours, f"this cluster's kubeconfig{self.person and ' for '}{self.person}"
        )

    def write(self, text: str) -> None:
        if why := self.obstacle():
            raise Failure(f"{self.option}: {why}")
        try:
            write_privately(self.path, text)
        except OSError as error:
            raise Failure(f"{self.option}: cannot write {self.path}: {error.strerror}") from None
