# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The objects that use an API which an upgrade drops. The two API servers themselves say what they serve."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from ..._model.observation import Fault
from ..client.errors import Rejected
from ..control import Control

_UNSTABLE = re.compile("alpha|beta")
_BUILT_IN = "kube-aggregator.kubernetes.io/automanaged"
_KUBERNETES_ITSELF = ("kube-apiserver", "kube-controller-manager", "kube-scheduler", "api-priority-and-fairness")


@dataclass(frozen=True)
class Use:
    api_version: str
    resource: str
    name: str
    writers: Sequence[str]  # the programs that wrote it through that version


def served(control: Control) -> set[tuple[str, str]]:
    """Each version of a built-in group, with each resource that can be listed."""
    services = control.get("/apis/apiregistration.k8s.io/v1/apiservices")["items"]
    labelled = (each for each in services if each["metadata"].get("labels", {}).get(_BUILT_IN) == "onstart")
    found = set()
    for version in (
        f"{each['spec']['group']}/{each['spec']['version']}" for each in labelled if each["spec"].get("group")
    ):
        with suppress(Rejected):  # the last API server's entry lingers for a moment
            resources = control.get(f"/apis/{version}")["resources"]
            found |= {(version, each["name"]) for each in resources if "list" in each["verbs"]}
    return found


def unstable_uses(control: Control) -> list[Use]:
    """Before the upgrade. No stable version is ever dropped."""
    uses = []
    for version, resource in sorted(each for each in served(control) if _UNSTABLE.search(each[0])):
        for metadata in (each["metadata"] for each in control.get(f"/apis/{version}/{resource}")["items"] or ()):
            managers = (each["manager"] for each in metadata.get("managedFields", ()) if each["apiVersion"] == version)
            writers = sorted({each for each in managers if not each.startswith(_KUBERNETES_ITSELF)})
            name = "/".join(filter(None, (metadata.get("namespace"), metadata["name"])))
            uses.append(Use(version, resource, name, writers))
    return uses


def dropped(uses: Iterable[Use], now_served: Collection[tuple[str, str]]) -> Iterator[Fault]:
    for use in (each for each in uses if (each.api_version, each.resource) not in now_served):
        group = use.api_version.partition("/")[0]
        others = sorted(
            each for each, resource in now_served if (each.partition("/")[0], resource) == (group, use.resource)
        )
        subject = f"{use.resource} {use.name}"
        if not others:
            yield Fault(subject, f"is of {use.api_version}, which is no longer served in any version")
        elif use.writers:
            text = f"was written by {', '.join(use.writers)} through {use.api_version}, which is no longer served"
            yield Fault(subject, text, f"Move that to {others[0]}.")
