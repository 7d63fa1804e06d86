# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Add-ons that are plain manifests, which the API server applies."""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Callable
from dataclasses import dataclass

from ..._model.observation import CLOUD_CONFIG
from ..client.deadline import Deadline
from ..client.kubectl import failure_of
from ..client.objects import Json
from ..cluster import Cluster
from ..control import Control

_MANAGER = "capo.infra"
_APPLY = ("--server-side", "--force-conflicts", f"--field-manager={_MANAGER}", "--filename=-")
# A definition or a webhook that an earlier object brings takes a moment to be served.
_NOT_YET = re.compile("no matches for kind|could not find the requested resource|failed calling webhook|etcdserver:")
_MOST_SECONDS_NOT_YET = 300
_WORKLOADS = {("apps/v1", "Deployment"), ("apps/v1", "StatefulSet"), ("apps/v1", "DaemonSet"), ("v1", "Pod")}
_MAY_HOLD_WORKLOADS = re.compile(r"\b(Deployment|StatefulSet|DaemonSet|Pod)\b")


@dataclass(frozen=True)
class Manifests:
    name: str
    text: str
    wait: bool = True

    def workloads(self, control: Control) -> list[Json]:
        if not _MAY_HOLD_WORKLOADS.search(self.text):
            return []
        request = ("get", "--filename=-", "--ignore-not-found", "--output=json")
        status, output, errors = control.try_kubectl(*request, text=self.text)
        if status and "no matches for kind" not in errors:  # that is a definition which is yet to be applied
            raise failure_of(status, errors)
        if not output:
            return []
        found = json.loads(output)
        items = found["items"] if found["kind"] == "List" else [found]
        return [each for each in items if (each["apiVersion"], each["kind"]) in _WORKLOADS]

    def is_current(self, control: Control) -> bool:
        return control.try_kubectl("diff", *_APPLY, text=self.text)[0] == 0

    def apply(self, control: Control) -> None:
        status, errors = until_served(
            control.cluster, lambda: control.try_kubectl("apply", *_APPLY, text=self.text)[::2]
        )
        if status:
            raise failure_of(status, errors)


def until_served(cluster: Cluster, attempt: Callable[[], tuple[int, str]]) -> tuple[int, str]:
    """Returns the last attempt's status and errors."""
    for _attempt in Deadline(min(cluster.install.node_timeout, _MOST_SECONDS_NOT_YET)).attempts():
        status, errors = attempt()
        if not (status and _NOT_YET.search(errors)):
            break
    return status, errors


class _CloudConfig(Manifests):
    def is_current(self, control: Control) -> bool:
        """One that another tool made is left alone."""
        path = "/api/v1/namespaces/kube-system/secrets?fieldSelector=metadata.name%3Dcloud-config"
        for held in control.get(path)["items"]:
            if all(each["manager"] != _MANAGER for each in held["metadata"].get("managedFields", ())):
                return True
        return super().is_current(control)


def cloud_config(cluster: Cluster, auth_url: str | None, region: str | None) -> Manifests | None:
    """The Secret that OpenStack's cloud controller and Cinder CSI read."""
    credential = cluster.spec.cloud_controller and cluster.spec.cloud_controller.application_credential
    if not credential:
        return None
    login = {"application-credential-id": credential.id, "application-credential-secret": credential.secret}
    sections = {"Global": {"auth-url": auth_url, "region": region, **login}, "LoadBalancer": cluster.cloud_ids}
    lines = []
    for title, settings in sections.items():
        lines += [
            f"[{title}]",
            *(f"{key} = {json.dumps(text, ensure_ascii=False)}" for key, text in settings.items() if text),
        ]
    secret = {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": "cloud-config", "namespace": "kube-system"},
        "data": {"cloud.conf": base64.b64encode("\n".join([*lines, ""]).encode()).decode()},
    }
    return _CloudConfig(CLOUD_CONFIG, json.dumps(secret))
