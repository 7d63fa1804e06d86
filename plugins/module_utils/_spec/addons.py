# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What is applied to a cluster once it answers."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from .company import to_password
from .fields import Fields, to_text
from .nodes import DNS_LABEL
from .options import FLAG, PATH, TEXT, Spec, Type, choice, list_of, mapping, option, scalar

_LONGEST_RELEASE = 53  # Helm's limit
LEVELS = ("privileged", "baseline", "restricted")  # of Pod Security


def to_name(value: Any, limit: int = 63) -> str:
    name = to_text(value, limit)
    if not re.fullmatch(DNS_LABEL, name):
        raise ValueError(f"{name!r} must hold only lower-case letters, digits and '-', and not start or end with '-'")
    return name


def _to_values(value: Any) -> Mapping[str, Any]:
    """Blanks are kept: to Helm, null removes a default."""
    if not isinstance(value, Mapping):
        raise ValueError(f"must be a mapping, not a {type(value).__name__}")
    return value


def _read_manifests(fields: Fields, key: str) -> tuple[str | Mapping[str, Any], ...]:
    found: list[str | Mapping[str, Any]] = []
    for where, item in fields.items(key, split=True):
        if not isinstance(item, Mapping):
            try:
                found.append(to_text(item, 4096))
            except ValueError as error:
                fields.problems.add(where, str(error))
        elif item.get("apiVersion") and item.get("kind"):
            found.append(item)
        else:
            fields.problems.add(where, "is no Kubernetes object: it needs apiVersion and kind")
    return tuple(found)


@dataclass(frozen=True)
class HelmSpec(Spec):
    chart: str = option(
        PATH, "The chart's name in C(repo), an C(oci://) or archive URL, or a local path.", default="", required=True
    )
    repo: str | None = option(PATH, "The URL of the chart's repository.")
    version: str | None = option(TEXT, "The chart's version. If omitted, the newest at first, which then stays.")
    namespace: str = option(scalar(to_name), "The release's namespace, which is made if need be.", default="default")
    values_files: tuple[str, ...] = option(list_of(PATH), "Files of values. A later one wins.", default=())
    values: Mapping[str, Any] | None = option(
        Type("dict", lambda fields, key: fields.value(key, _to_values)), "The chart's values, which win over the files."
    )
    username: str | None = option(TEXT, "The login for the repository, the registry or the URL.")
    password: str | None = option(scalar(to_password), "Its password.", secret=True)

    def checked(self, fields: Fields) -> Self:
        if re.match("oci://[^/]*@", self.chart):  # not quoted
            fields.refuse("chart", "holds a login, which Helm does not take there; use username and password")
        if self.username or self.password:
            fields.require("username", "password")
        return self


@dataclass(frozen=True)
class AddonSpec(Spec):
    where: str
    name: str = option(
        scalar(lambda value: to_name(value, _LONGEST_RELEASE)),
        "The add-on's name, and that of its Helm release.",
        default="",
        required=True,
    )
    state: str = option(choice("present", "absent"), "V(absent) removes it, and needs only C(name).", default="present")
    manifests: tuple[str | Mapping[str, Any], ...] = option(
        Type("list", _read_manifests, "raw"),
        "Objects, or files, folders and URLs that the controller can read. A kustomize folder needs kustomize or "
        "kubectl there.",
        default=(),
    )
    helm: HelmSpec | None = option(mapping(HelmSpec), "A Helm chart. The controller then needs Helm 3.13 or newer.")
    wait: bool = option(
        FLAG, "Whether a run waits until the add-on's workloads are ready, and fails if they are not.", default=True
    )
    purge: bool = option(
        FLAG,
        "Whether claims, volumes, namespaces and CRDs are deleted too when they leave the add-on, with all their data.",
        default=False,
    )
    pod_security: str | None = option(
        choice(*LEVELS), "The Pod Security level of the add-on's namespaces, if not the cluster's."
    )

    def checked(self, fields: Fields) -> Self:
        fields.exclusive("manifests", "helm")
        if self.state == "present" and not (fields.raw.get("manifests") or fields.given("helm")):
            fields.refuse("manifests", "is required, unless helm is given")
        return self
