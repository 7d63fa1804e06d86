# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The Kubernetes objects in a file, and the warnings about them.

An object is checked only once an importer uses it, so one that is not converted cannot cause a refusal.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from .errors import ManifestError
from .fields import Field, root
from .objects import KINDS, group_of, objects
from .tree import Node

# They hold nothing that a definition needs, and a Secret must not be read.
_IGNORED_KINDS = ("Secret", "Namespace", "ConfigMap")
# Without one of these the definition would be of another cluster.
_CENTRAL_KINDS = (
    *("Cluster", "OpenStackCluster", "KubeadmControlPlane", "MachineDeployment", "OpenStackMachine"),
    "InstanceGroup",
)


@dataclass(eq=False)
class Resource:
    group: str
    version: str
    kind: str
    name: str
    body: Field
    used: bool = False
    objection: ManifestError | None = None  # raised if it is used

    @property
    def spec(self) -> Field:
        return self.body["spec"]

    def peek(self, *keys: str) -> str:
        """The text there, if any. It refuses nothing, and so suits an object that may not be converted."""
        return self.body.node.text_at(*keys)

    def label(self, name: str) -> Field:
        return self.body["metadata.labels"].key(name)

    def annotation(self, name: str) -> Field:
        return self.body["metadata.annotations"].key(name)

    def read_name(self) -> str:
        return self.body.first("metadata.name", "metadata.generateName").text() or ""

    def use(self) -> Resource:
        """From here on, each field of it that is not read gets a warning."""
        if self.body.node.fault:
            raise ManifestError(self.body.node.fault)
        self.body["apiVersion"].required()
        self.name = self.read_name()
        if self.objection:
            raise self.objection
        self.used = True
        self.body.skip("kind", "metadata", "status")
        return self

    def discard(self) -> None:
        self.used = True
        self.body.skip()


class Manifest:
    def __init__(self, documents: list[Node]) -> None:
        self._notes: list[tuple[int, str]] = []
        self._index: dict[tuple[str, str, str], Resource] = {}
        self.resources: list[Resource] = []
        strays = []
        for node in objects(documents):
            if node.text_at("kind") in _IGNORED_KINDS:
                continue
            if node.text_at("kind") or group_of(node) in KINDS:
                self._add(_resource(node))
            else:
                strays.append(root(node))
        for stray in strays:
            if not self.resources:
                hint = "expected a Kubernetes object; pass the text of the file, not its path"
                raise stray.refusal("kind: is missing" if stray.is_mapping else hint)
            self.warn(stray, "this is no Kubernetes object, and is not converted")

    def _add(self, resource: Resource) -> None:
        self.resources.append(resource)
        first = self._index.setdefault((resource.group, resource.kind, resource.name), resource)
        if first is not resource and resource.kind != "SSHCredential":  # of those, only the first counts
            first.objection = resource.body.refusal(f"is given twice; the first is on line {first.body.node.line}")

    def all(self, group: str, *kinds: str) -> list[Resource]:
        """In name order, which is kubectl's, so that the order in the file changes nothing."""
        found = (each for each in self._index.values() if each.group == group and each.kind in kinds)
        return sorted(found, key=lambda each: each.name)

    def one(self, group: str, *kinds: str) -> Resource | None:
        found = self.all(group, *kinds)
        if len(found) > 1:
            names, kind = ", ".join(each.name for each in found), " or ".join(kinds)
            raise ManifestError(f"the file holds more than one {kind} ({names}): convert one cluster at a time")
        return found[0].use() if found else None

    def find(self, group: str, kind: str, name: str | None) -> Resource | None:
        return self._index.get((group, kind, name)) if name else None

    def follow(self, reference: Field, group: str, *kinds: str) -> Resource:
        """The object that a kind and a name point to."""
        kind, name = reference["kind"].text() or kinds[0], reference["name"].required()
        reference.skip()
        if kind not in kinds:
            raise reference.refusal(f"{kind} is not supported: expected {' or '.join(kinds)}")
        found = self.find(group, kind, name)
        if found:
            return found.use()
        for each in (each for each in self.resources if each.kind == kind):
            if each.read_name() == name:  # either may show why it was not found
                each.body["apiVersion"].required()
        raise reference.refusal(f"{kind} {name} is not in the file: add it")

    def limit_versions(self, group: str, versions: tuple[str, ...], *kinds: str) -> None:
        for each in self.all(group, *kinds):
            if each.version not in versions:
                problem = f"{group}/{each.version} is not supported: use {', '.join(versions)}"
                each.objection = each.body.refusal(problem)

    @contextmanager
    def optional(self, field: Field) -> Iterator[None]:
        """What cannot be read in here is left out with a warning."""
        try:
            yield
        except ManifestError as error:
            field.skip()
            self._notes.append((field.node.line, f"{error}, so it is left out"))

    def warn(self, field: Field, message: str) -> None:
        field.skip()
        self._notes.append((field.node.line, f"{field.where}: {message}"))

    def note(self, message: str) -> None:
        """A warning about the file as a whole."""
        self._notes.append((0, message))

    def warnings(self) -> list[str]:
        for each in self.resources:
            if not each.used:
                self.warn(each.body, "is not converted")
            for field in list(each.body.unread()):
                self.warn(field, "has no counterpart and is left out")
        return list(dict.fromkeys(message for line, message in sorted(self._notes, key=lambda note: note[0])))


def _resource(node: Node) -> Resource:
    group, kind = group_of(node), node.text_at("kind")
    if group in KINDS:
        root(node)["kind"].required()
    if kind in _CENTRAL_KINDS and group not in KINDS:
        root(node, kind)["apiVersion"].required()
    name = node.text_at("metadata", "name") or node.text_at("metadata", "generateName")
    version = node.text_at("apiVersion").rpartition("/")[2]
    return Resource(group, version, kind, name, root(node, f"{kind} {name}".strip()))
