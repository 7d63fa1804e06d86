# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What a definition gives the nodes' machines, beside Kubernetes itself. All of it changes in place."""

from __future__ import annotations

import json
import posixpath
import re
from dataclasses import asdict, dataclass
from typing import Any

from .._model.host_settings import OWN_FILES, OWN_FILES_VERSION
from .._model.versions import OLDEST_CONTAINERD, UPSTREAM_CONTAINERD, numbers
from .company import MOST_AUTHORITIES, ProxySpec, RegistrySpec, for_containerd, read_authorities
from .fields import Fields, repeated, to_text, to_url
from .limits import MIB
from .machine import to_public_key
from .nodes import NodeSettings
from .options import TEXT, Spec, Type, list_of, mapping, mappings, option, or_false, scalar

MOST_FILES, MOST_REGISTRIES, MOST_KEYS = 100, 100, 500
_LARGEST_FILE = MIB
_NOT_FOR_FILES = {
    r"/(proc|sys|dev|run|var/run)(/.*)?": "would not outlive a reboot",
    r"/(etc|var/lib|usr/local/lib)/capo(/.*)?": "is the collection's own",
    r"/etc/containerd/config\.toml": "is one that the collection adds to; bring it in the image or in user_data",
}
# Typed without their zero. As the octal numbers that YAML makes of `0644`, these would be modes that nobody uses.
_READ_ONLY_MODES = (400, 440, 444, 500)


def _to_path(value: Any) -> str:
    text = to_text(value, 4096)
    if not text.startswith("/") or text.endswith("/") or ".." in text.split("/"):
        raise ValueError(f"{text!r} is not a file's absolute path, such as /etc/kubernetes/authn.yaml")
    path = posixpath.normpath("/" + text.lstrip("/"))
    for pattern, why in _NOT_FOR_FILES.items():
        if re.fullmatch(pattern, path):
            raise ValueError(f"{path} {why}")
    return path


def _to_content(value: Any) -> str:
    """Ansible turns a template's result that looks like JSON into data."""
    text = value if isinstance(value, str) else json.dumps(value, default=str)
    if len(text.encode(errors="surrogateescape")) > _LARGEST_FILE:
        raise ValueError(f"is larger than {_LARGEST_FILE // MIB} MiB")
    return text


def _to_mode(value: Any) -> int:
    if isinstance(value, int) and 0o400 <= value <= 0o777 and value not in _READ_ONLY_MODES:
        return value
    if not (found := re.fullmatch("(?:0o?)?([0-7]{3})", to_text(value))):
        raise ValueError(f'{value!r} is not a mode, such as "0644"')
    return int(found[1], 8)


@dataclass(frozen=True)
class FileSpec(Spec):
    where: str
    path: str = option(
        scalar(_to_path),
        "An absolute path. A file that the collection did not write is never replaced.",
        default="",
        required=True,
    )
    content: str = option(
        scalar(_to_content), "Text of at most 1 MiB, which is never logged.", default="", required=True, secret=True
    )
    mode: int | None = option(scalar(_to_mode, "raw"), "Its mode, V(0600) by default. It belongs to root.")
    pools: tuple[str, ...] | None = option(list_of(TEXT), "The pools that get it. By default all.")

    def is_for(self, pool: str) -> bool:
        return self.pools is None or pool in self.pools


def _to_containerd_version(value: Any) -> str:
    found = re.fullmatch(r"[vV]?([0-9]+\.[0-9]+\.[0-9]+)", to_text(value))
    if not found or numbers(found[1]) < numbers(OLDEST_CONTAINERD):
        raise ValueError(
            f"{value!r} is not an exact release from {OLDEST_CONTAINERD} on, such as {UPSTREAM_CONTAINERD}"
        )
    return found[1]


@dataclass(frozen=True)
class ContainerdSpec(Spec):
    version: str | None = option(
        scalar(_to_containerd_version),
        "An exact release. Unless the image has just that one, nodes run upstream's build of it.",
        f"Without it they run the image's or the distribution's, or upstream's {UPSTREAM_CONTAINERD} where that is too "
        "old for the version of Kubernetes.",
    )
    download_url: str = option(
        scalar(to_url),
        "Where nodes get upstream's build and its checksum, in upstream's layout.",
        default="https://github.com/containerd/containerd/releases/download",
    )


@dataclass(frozen=True)
class HostSpec(Spec):
    proxy: ProxySpec | None = option(
        or_false(mapping(ProxySpec)),
        "The proxy for packages, downloads and images. Once set, it takes V(false) to do without.",
    )
    trusted_cas: tuple[str, ...] = option(
        Type("list", read_authorities, "str", limits=f"It holds at most {MOST_AUTHORITIES}."),
        "Certificates in PEM of the authorities that the machines trust beside their distribution's.",
        default=(),
    )
    registries: tuple[RegistrySpec, ...] = option(
        mappings(RegistrySpec, MOST_REGISTRIES), "Mirrors and logins, for every image on every node.", default=()
    )
    files: tuple[FileSpec, ...] = option(
        mappings(FileSpec, MOST_FILES), "Files that a node gets before it joins, and when they change.", default=()
    )
    containerd: ContainerdSpec | None = option(
        or_false(mapping(ContainerdSpec)), "Which containerd the nodes run. V(false) goes back to the default."
    )
    given: frozenset[str] = frozenset()  # the keys that the user wrote

    def check_host(self, fields: Fields) -> None:
        for twice in repeated(each.name for each in self.registries if each.name):
            fields.refuse("registries", f"two have the name {twice!r}; give each one entry")
        for number, file in enumerate(self.files):
            for other in (each for each in self.files[:number] if file.path and each.path == file.path):
                if file.pools is None or any(map(other.is_for, file.pools)):
                    fields.refuse("files", f"a pool would get {file.path} twice")

    def host_settings(self, pool: str, settings: NodeSettings | None, *, adopted: bool = False) -> dict[str, Any]:
        """Those that are given, as the nodes of that pool take them. An adopted machine keeps its own files."""
        files = (each for each in self.files if each.is_for(pool))
        every = {
            "files": {each.path: [each.content, 0o600 if each.mode is None else each.mode] for each in files},
            "proxy": self.proxy and asdict(self.proxy),
            "trusted_cas": list(self.trusted_cas),
            "registries": for_containerd(self.registries),
            "containerd": self.containerd and self.containerd.version,
        }
        found: dict[str, Any] = {key: value for key, value in every.items() if key in self.given}
        if settings and settings.kubelet is not None:
            found["kubelet"] = dict(settings.kubelet)
        return found if adopted else found | {OWN_FILES: OWN_FILES_VERSION}


def read_keys(fields: Fields, key: str) -> tuple[str, ...]:
    """An entry may be a whole file of keys."""
    keys: dict[str, str] = {}
    for where, text in fields.items(key, MOST_KEYS):
        lines = text.removeprefix("\ufeff").splitlines() if isinstance(text, str) else [str(text)]
        try:
            for line in (to_public_key(each) for each in lines if each.strip() and not each.lstrip().startswith("#")):
                keys.setdefault(line.split()[1], line)
        except ValueError as error:
            fields.problems.add(where, str(error))
    if len(keys) > MOST_KEYS:
        fields.refuse(key, f"has {len(keys)} keys; the most is {MOST_KEYS}")
    return tuple(keys.values())
