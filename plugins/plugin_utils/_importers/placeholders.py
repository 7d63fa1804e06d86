# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Fills ${NAME} and ${NAME:=default} as clusterctl does: in the text, before it is read as YAML.

A placeholder with no value is masked, and is an error only once an importer reads it. So nobody has to hand over
credentials in order to convert a file, and text that is meant for another tool does no harm.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator, Mapping
from enum import Enum, auto

from .errors import ManifestError
from .fields import root
from .objects import group_of, may_be_converted, objects
from .tree import MASK, Node, check_size, children, decode, parse

_PLACEHOLDER = re.compile(r"\$\$|\$\{(?:[^{}\n]|\{[^{}\n]*\}){1,2000}\}")
_PARTS = re.compile(r"\$\{ *(?P<name>[A-Za-z_]\w*) *(?::?[=-](?P<default>.*))?\}")
_LINE_END = re.compile(r" *(?:\n|\Z)")
_UNREAD_KEYS = (
    *("hooks", "fileAssets", "managedFields", "status", "files", "users"),
    *("preKubeadmCommands", "postKubeadmCommands", "preRKE2Commands", "postRKE2Commands"),
    *("serverConfig", "agentConfig", "kthreesConfigSpec", "k0sConfigSpec", "controlPlaneConfig"),
)


class _Place(Enum):
    NEEDED = auto()
    OPTIONAL = auto()  # left out with a warning if it has no value
    SCRIPT = auto()  # kOps does not run clusterctl: a ${NAME} here belongs to the shell


_PLACES = {"kubeadmConfigSpec": _Place.OPTIONAL, "additionalUserData": _Place.SCRIPT}


class FilledFile:
    """A file's documents, with every placeholder filled that can be."""

    def __init__(self, source: object, variables: object) -> None:
        self._text = text = decode(source)
        self._values = {str(name): _spell(value) for name, value in _variables(variables).items()}
        self._found = found = list(_PLACEHOLDER.finditer(text))
        fills = [_first_fill(match, self._values) for match in found]
        self.documents = parse(*_splice(text, found, fills))
        places = {index: place for index, place in _places(self.documents) if index < len(found)}
        for index, place in places.items():
            if place is _Place.SCRIPT:
                fills[index] = found[index][0]
            elif not self._unset(index):
                fills[index] = _resolve(found[index][0], self._values, [])
        self._needed = [index for index, place in places.items() if place is _Place.NEEDED]
        if places:
            self.documents = parse(*_splice(text, found, fills))

    def unmask(self, message: str) -> str:
        written = [match[0] for match in self._found] if MASK.search(message) else []
        return MASK.sub(lambda mask: written[int(mask[1])] if int(mask[1]) < len(written) else mask[0], message)

    def why_unfilled(self, index: int) -> str | None:
        """Names the other missing values too, so that one more try is enough."""
        own = self._unset(index) if index < len(self._found) else []
        for form in (name for name in own if name.startswith("$")):
            line = self._text.count("\n", 0, self._found[index].start()) + 1
            return f"line {line}: cannot fill {form}: write ${{NAME}} or ${{NAME:=default}}, or $$ for a plain $"
        others = (name for each in self._needed for name in self._unset(each) if not name.startswith("$"))
        return f"these placeholders need a value in vars: {', '.join(sorted({*own, *others}))}" if own else None

    def _unset(self, index: int) -> list[str]:
        unset: list[str] = []
        _resolve(self._found[index][0], self._values, unset)
        return unset


def _variables(given: object) -> Mapping[str, object]:
    if isinstance(given, str):  # a survey's answer, or -e name=value
        documents = parse(decode(given))
        for fault in filter(None, (node.fault for node in documents)):
            raise ManifestError(f"vars: {fault}")
        if len(documents) < 2 and all(isinstance(node.value, dict) for node in documents):
            fields = {name: field for node in documents for name, field in root(node, "vars").entries().items()}
            return {name: field.texts() if field.is_list else field.verbatim() for name, field in fields.items()}
    elif given is None or isinstance(given, Mapping):
        return given or {}
    raise ManifestError("vars must be a mapping of placeholder names to values")


def _spell(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list | tuple | Mapping):
        return json.dumps(value, default=str)
    return "" if value is None else str(value)


def _first_fill(match: re.Match[str], values: dict[str, str]) -> str | None:
    """What can be filled without knowing where it stands."""
    parts = _PARTS.fullmatch(match[0])
    if parts is None:
        return None
    value = values.get(parts["name"])
    if value or parts["default"] is None:
        return value
    # On a line of its own it stands for YAML structure, which a mask would break.
    alone = _LINE_END.match(match.string, match.end()) and _starts_line(match)
    return parts["default"] if alone and "$" not in parts["default"] else None


def _starts_line(match: re.Match[str]) -> bool:
    return not match.string[match.string.rfind("\n", 0, match.start()) + 1 : match.start()].strip()


def _resolve(placeholder: str, values: dict[str, str], unset: list[str]) -> str:
    if placeholder == "$$":
        return "$"
    parts = _PARTS.fullmatch(placeholder)
    if parts is None:
        unset.append(placeholder)
        return ""
    value = values.get(parts["name"])
    if not value and parts["default"] is not None:
        return _PLACEHOLDER.sub(lambda inner: _resolve(inner[0], values, unset), parts["default"])
    if value is None:
        unset.append(parts["name"])
    return value or ""


def _splice(text: str, found: list[re.Match[str]], fills: list[str | None]) -> tuple[str, Callable[[int], int]]:
    """The filled text, and the way back from its lines to the file's: a value may span lines."""
    check_size(len(text) + sum(len(fill or "") for fill in fills))
    pieces: list[str] = []
    lines = [1]
    position = 0
    for index, (match, fill) in enumerate(zip(found, fills, strict=True)):
        before = text[position : match.start()]
        lines += range(lines[-1] + 1, lines[-1] + 1 + before.count("\n"))
        lines += [lines[-1]] * (fill or "").count("\n")
        pieces += [before, f"_capo_placeholder_{index}_" if fill is None else fill]
        position = match.end()
    return "".join(
        [*pieces, text[position:]]
    ), lambda line: lines[min(line, len(lines)) - 1] + max(line - len(lines), 0)


def _places(documents: list[Node]) -> Iterator[tuple[int, _Place]]:
    """Each mask in a part that may be read."""
    for node in objects(documents):
        group, kind = group_of(node), node.text_at("kind")
        if may_be_converted(group, kind):
            yield from _masks(node, _Place.NEEDED)
        elif kind == "KubeadmConfigTemplate" or MASK.search(f"{group} {kind}"):
            yield from _masks(node, _Place.OPTIONAL)
        else:  # its name still shows in messages
            yield from _masks(node.at("metadata"), _Place.OPTIONAL)


def _masks(node: Node, place: _Place) -> Iterator[tuple[int, _Place]]:
    if isinstance(node.value, str):
        yield from ((int(index), place) for index in MASK.findall(node.value))
    elif not isinstance(node.value, dict):
        for child in children(node):
            yield from _masks(child, place)
    else:
        for key, child in node.value.items():
            if key not in _UNREAD_KEYS or isinstance(child.value, str):  # a label may have such a name
                yield from _masks(Node(key, child.line), place)
                yield from _masks(child, _PLACES.get(key, place))
