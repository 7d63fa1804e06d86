# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""An add-on's objects: which is which, and whose their fields are."""

from __future__ import annotations

import copy
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from ..._model.snapshot import Record
from ..client.kubectl import failure_of
from ..client.objects import Json
from ..control import Control

MANAGER = "capo.infra"
_WITH_DATA = {
    *(("", kind) for kind in ("PersistentVolumeClaim", "PersistentVolume", "Namespace")),
    ("apiextensions.k8s.io", "CustomResourceDefinition"),
}
# What people and installers write with. Any other field manager is taken for a controller.
BY_HAND = ("kubectl", "k9s", "Mozilla", "dashboard", "curl", "OpenAPI-Generator", "before-first-apply")
_NO_CONTROLLERS = (*BY_HAND, MANAGER, "kubeadm", "helm")


class Ref(NamedTuple):
    api_version: str
    kind: str
    namespace: str
    name: str

    @classmethod
    def of(cls, item: Json) -> Ref:
        metadata = item.get("metadata") or {}
        return cls(item["apiVersion"], item["kind"], metadata.get("namespace") or "", metadata.get("name") or "")

    @property
    def key(self) -> str:
        """The same in every version of its API, and whether or not it names the default namespace."""
        namespace = "" if self.namespace == "default" else self.namespace
        return "/".join((self.api_version.rpartition("/")[0], self.kind, namespace, self.name))

    @property
    def holds_data(self) -> bool:
        return (self.api_version.rpartition("/")[0], self.kind) in _WITH_DATA

    @property
    def is_job(self) -> bool:
        return (self.api_version, self.kind) == ("batch/v1", "Job")

    def stub(self, namespace: str = "default") -> Record:
        metadata = {"name": self.name, "namespace": self.namespace or namespace}
        return {"apiVersion": self.api_version, "kind": self.kind, "metadata": metadata}

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}{self.namespace and '/'}{self.name}"


def as_list(items: Iterable[Json]) -> str:
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": list(items)})


def parse(control: Control, text: str) -> list[Record]:
    """kubectl reads the YAML, since Python's reader takes some of its values otherwise."""
    if not text.strip():
        return []
    request = ("annotate", "--local", "--filename=-", "--output=json", f"{MANAGER}/none-")
    status, output, errors = control.try_kubectl(*request, text=text)
    if status and "no objects passed" not in errors:
        raise failure_of(status, errors)
    items = list(_items_in(output))
    for metadata in (each.get("metadata", {}) for each in items):
        if not metadata.get("annotations", True):
            del metadata["annotations"]
    return items


def _items_in(output: str) -> Iterator[Record]:
    decoder, place = json.JSONDecoder(), 0
    while (place := output.find("{", place)) >= 0:
        found, place = decoder.raw_decode(output, place)
        yield from found["items"] if found["kind"] == "List" else [found]


def read_live(control: Control, refs: Sequence[Ref]) -> dict[Ref, Record]:
    """Those that stand. One whose kind the cluster does not know is not among them."""
    if not (named := [each for each in refs if each.name]):
        return {}
    request = ("get", "--filename=-", "--ignore-not-found", "--show-managed-fields", "--output=json")
    status, output, errors = control.try_kubectl(*request, text=as_list(each.stub() for each in named))
    if status and ("no matches for kind" not in errors or "Error from server" in errors):
        raise failure_of(status, errors)
    found = {Ref.of(each).key: each for each in _items_in(output)}
    # The API drops the namespace of a kind that has none.
    pairs = ((each, found.get(each.key) or found.get(each._replace(namespace="").key)) for each in named)
    return {ref: item for ref, item in pairs if item and Ref.of(item).namespace in ("", ref.namespace or "default")}


def _managers(live: Json) -> list[Json]:
    return [each for each in live["metadata"].get("managedFields", ()) if each.get("subresource") != "status"]


def is_only_ours(live: Json) -> bool:
    """For one that no record lists: whether the collection made it. If in doubt, no."""
    others = [each for each in _managers(live) if not each["manager"].startswith(MANAGER)]
    return len(others) < len(_managers(live)) and all(each.get("subresource") == "scale" for each in others)


def was_edited_by_hand(live: Json) -> bool:
    return any(each["manager"].startswith(BY_HAND) for each in _managers(live))


def controllers_of(live: Json) -> list[Json]:
    return [each for each in _managers(live) if not each["manager"].startswith(_NO_CONTROLLERS)]


def without_others_fields(wanted: Json, live: Json, *, is_new_to_us: bool) -> Record:
    """An add-on takes over what it finds, but for an autoscaler's replicas. What a controller takes later stays so."""
    trimmed = copy.deepcopy(dict(wanted))
    for entry in controllers_of(live):
        if not is_new_to_us or entry.get("subresource") == "scale":
            _drop(trimmed, entry.get("fieldsV1", {}))
    return trimmed


def _drop(value: Any, owned: Json, spared: Iterable[str] = ()) -> None:
    """In the format of managedFields, `f:` names a mapping's key, and `k:` picks an entry of a list."""
    for step, below in owned.items():
        kind, name = step[:2], step[2:]
        if kind == "f:" and isinstance(value, dict) and name in value and name not in spared:
            if below:
                _drop(value[name], below)
            else:
                del value[name]
        elif kind == "k:" and isinstance(value, list):
            keys = json.loads(name)
            for entry in (each for each in value if all(each.get(key, text) == text for key, text in keys.items())):
                _drop(entry, below, keys)
