# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The Kubernetes objects in a file, and the warnings about them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from . import placeholders, tree
from .errors import ManifestError
from .fields import Field, root

# They hold nothing that a definition needs, and a Secret must not be read.
_IGNORED_KINDS = ("Secret", "Namespace", "ConfigMap")


@dataclass(eq=False)
class Resource:
    group: str
    version: str
    kind: str
    name: str
    body: Field
    used: bool = False

    @property
    def spec(self) -> Field:
        return self.body["spec"]

    def label(self, name: str) -> Field:
        return self.body["metadata.labels"].key(name)

    def annotation(self, name: str) -> Field:
        return self.body["metadata.annotations"].key(name)

    def use(self) -> Resource:
        """From here on, each field of it that is not read gets a warning."""
        self.used = True
        self.body.skip("apiVersion", "kind", "metadata", "status")
        return self

    def discard(self) -> None:
        self.use().body.skip()


class Manifest:
    def __init__(self, source: object, variables: object = None) -> None:
        self._notes: list[tuple[int, str]] = []
        self._index: dict[tuple[str, str, str], Resource] = {}
        for node in placeholders.load(tree.decode(source), _variables(variables)):
            for resource in _resources(node):
                other = self._index.setdefault((resource.group, resource.kind, resource.name), resource)
                if other is not resource:
                    raise resource.body.refusal(f"is given twice; the first is on line {other.body.node.line}")
        self.resources = list(self._index.values())

    def all(self, group: str, *kinds: str) -> list[Resource]:
        """In name order, which is kubectl's, so that the order in the file changes nothing."""
        found = (each for each in self.resources if each.group == group and each.kind in kinds)
        return sorted(found, key=lambda each: each.name)

    def one(self, group: str, kind: str) -> Resource | None:
        found = self.all(group, kind)
        if len(found) > 1:
            names = ", ".join(each.name for each in found)
            raise ManifestError(f"the file holds more than one {kind} ({names}): convert one cluster at a time")
        return found[0].use() if found else None

    def find(self, group: str, kind: str, name: str | None) -> Resource | None:
        return self._index.get((group, kind, name or ""))

    def follow(self, reference: Field, group: str, *kinds: str) -> Resource:
        """The object that a kind and a name point to."""
        kind, name = reference["kind"].text() or kinds[0], reference["name"].required()
        reference.skip()
        if kind not in kinds:
            raise reference.refusal(f"{kind} is not supported: expected {' or '.join(kinds)}")
        found = self.find(group, kind, name)
        if found is None:
            raise reference.refusal(f"{kind} {name} is not in the file: add it")
        return found.use()

    def check_versions(self, group: str, versions: tuple[str, ...], *kinds: str) -> None:
        for each in self.all(group, *kinds):
            if each.version not in versions:
                raise each.body.refusal(f"{group}/{each.version} is not supported: use {', '.join(versions)}")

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


def _variables(given: object) -> Mapping[str, object]:
    if isinstance(given, str):  # a survey's answer, or -e name=value
        documents = tree.parse(tree.decode(given))
        if len(documents) < 2 and all(isinstance(node.value, dict) for node in documents):
            fields = {name: field for node in documents for name, field in root(node, "vars").entries().items()}
            return {name: field.texts() if field.is_list else field.verbatim() for name, field in fields.items()}
    elif given is None or isinstance(given, Mapping):
        return given or {}
    raise ManifestError("vars must be a mapping of placeholder names to values")


def _resources(node: tree.Node) -> Iterator[Resource]:
    body = root(node)
    if not body.is_list and not body.is_mapping:
        raise body.refusal("expected a Kubernetes object; pass the text of the file, not its path")
    if body.is_list or body["kind"].required().endswith("List"):
        for item in (body if body.is_list else body["items"]).items():
            yield from _resources(item.node)
        return
    kind = body["kind"].required()
    if kind not in _IGNORED_KINDS:
        group, version = body["apiVersion"].required().rpartition("/")[::2]
        name = body.first("metadata.name", "metadata.generateName").text() or ""
        group = "kops.k8s.io" if group == "kops" else group  # its name before kOps 1.15
        yield Resource(group, version, kind, name, root(node, f"{kind} {name}".strip()))
