# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What is applied to a cluster once it answers."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from .fields import Fields, to_text
from .nodes import DNS_LABEL
from .options import FLAG, PATH, TEXT, Spec, Type, list_of, mapping, option, scalar

_LONGEST_RELEASE = 53  # Helm's limit


def _to_name(value: Any, limit: int = 63) -> str:
    name = to_text(value, limit)
    if not re.fullmatch(DNS_LABEL, name):
        raise ValueError(f"{name!r} must hold only lower-case letters, digits and '-', and not start or end with '-'")
    return name


def _to_values(value: Any) -> Mapping[str, Any]:
    """Blanks are kept: to Helm, null removes a default."""
    if not isinstance(value, Mapping):
        raise ValueError(f"must be a mapping, not a {type(value).__name__}")
    return value


@dataclass(frozen=True)
class HelmSpec(Spec):
    chart: str = option(
        PATH, "The chart's name in C(repo), an C(oci://) or archive URL, or a local path.", default="", required=True
    )
    repo: str | None = option(PATH, "The URL of the chart's repository.")
    version: str | None = option(TEXT, "The chart's version. If omitted, the newest at the time of a change.")
    namespace: str = option(scalar(_to_name), "The release's namespace, which is made if need be.", default="default")
    values: Mapping[str, Any] | None = option(
        Type("dict", lambda fields, key: fields.value(key, _to_values)), "The chart's values."
    )

    def checked(self, fields: Fields) -> Self:
        if re.match("oci://[^/]*@", self.chart):  # not quoted
            fields.refuse("chart", "holds a login, which Helm does not take there; use `helm registry login`")
        return self


@dataclass(frozen=True)
class AddonSpec(Spec):
    where: str
    name: str = option(
        scalar(lambda value: _to_name(value, _LONGEST_RELEASE)),
        "The add-on's name, and that of its Helm release.",
        default="",
        required=True,
    )
    manifests: tuple[str, ...] = option(
        list_of(PATH), "Files, folders or URLs that the controller can read.", default=()
    )
    helm: HelmSpec | None = option(mapping(HelmSpec), "A Helm chart. The controller then needs Helm 3.13 or newer.")
    wait: bool = option(
        FLAG, "Whether a run waits until the add-on's workloads are ready, and fails if they are not.", default=True
    )

    def checked(self, fields: Fields) -> Self:
        fields.exclusive("manifests", "helm")
        if not (fields.raw.get("manifests") or fields.given("helm")):
            fields.refuse("manifests", "is required, unless helm is given")
        return self


@dataclass(frozen=True)
class CredentialSpec(Spec):
    id: str = option(TEXT, "The credential's id.", default="", required=True)
    secret: str = option(TEXT, "Its secret.", default="", required=True, secret=True)


@dataclass(frozen=True)
class CloudControllerSpec(Spec):
    application_credential: CredentialSpec | None = option(
        mapping(CredentialSpec), "With what the cloud controller and Cinder CSI log in.", required=True
    )
