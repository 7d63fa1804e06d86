# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Add-ons that are plain manifests: read on the controller, and applied by the API server."""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path

from ansible.module_utils.urls import open_url

from ..._model.observation import CLOUD_CONFIG
from ..client.deadline import Deadline
from ..client.kubectl import failure_of
from ..client.objects import Json
from ..cluster import Cluster
from ..control import Control
from ..yaml_text import top_level_keys

_LARGEST = 50 * 2**20
_ENDINGS = (".yaml", ".yml", ".json")
_APPLY = ("--server-side", "--force-conflicts", "--field-manager=capo.infra", "--filename=-")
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


def read_manifests(source: str) -> str:
    """Raises ValueError with the cause."""
    texts = []
    for name, content in _contents(source):
        if len(content) > _LARGEST:
            raise ValueError(f"{name} is larger than {_LARGEST // 2**20} MiB")
        try:
            text = content.decode("utf-8-sig")
            if name.lower().endswith(".json"):  # its tabs are no YAML
                text = json.dumps(json.loads(text), ensure_ascii=False)
            documents = top_level_keys(text)
        except UnicodeDecodeError:
            raise ValueError(f"{name} is not UTF-8 text") from None
        except json.JSONDecodeError as error:
            raise ValueError(f"{name} is not JSON, at line {error.lineno}") from None
        except ValueError as error:
            raise ValueError(f"{name} {error}") from None
        for number, keys in enumerate(documents, 1):
            if not {"apiVersion", "kind"} <= (keys or set()):
                raise ValueError(f"document {number} of {name} is no Kubernetes object: it needs apiVersion and kind")
        if documents:
            texts.append(f"---\n{text}\n")
    if not texts:
        raise ValueError(f"{_shown(source)} holds no manifest")
    return "".join(texts)


def _contents(source: str) -> Iterator[tuple[str, bytes]]:
    try:
        if re.match("https?://", source):
            yield _shown(source), open_url(source, timeout=60).read(_LARGEST + 1)
            return
        path = Path(source).expanduser().absolute()
        in_folder = (each for each in path.glob("[!.]*") if each.suffix.lower() in _ENDINGS and each.is_file())
        for file in sorted(in_folder) if path.is_dir() else [path]:
            with file.open("rb") as content:
                yield str(file), content.read(_LARGEST + 1)
    except (OSError, HTTPException) as error:
        cause = getattr(error, "strerror", None) or getattr(error, "reason", type(error).__name__)
        raise ValueError(f"cannot read {_shown(source)}: {cause}") from None


def _shown(source: str) -> str:
    """A URL's login and query may be secrets."""
    return re.sub(r"(?<=://)[^/]*@|\?.*", "", source) if "://" in source else str(Path(source).expanduser().absolute())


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
    return Manifests(CLOUD_CONFIG, json.dumps(secret))
