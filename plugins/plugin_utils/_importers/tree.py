# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""YAML text to a bounded tree that remembers its lines.

Scalars stay text until a reader asks for a type, so an image called 24.10 or a zone called no survives.
"""

from __future__ import annotations

import codecs
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import yaml

from .errors import ManifestError

MAX_BYTES = 4 * 1024 * 1024
MASK = re.compile(r"_capo_placeholder_(\d{1,9})_")  # stands for a placeholder that is not filled
_MAX_DEPTH = 64
_NODE_WEIGHT = 16
_MAX_WEIGHT = 2 * MAX_BYTES
_NULLS = frozenset({"", "~", "null", "Null", "NULL"})
_UNPRINTABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ufffe\uffff]")
_HINTS = (
    (r"^ *\t", "indent with spaces, not tabs"),
    (r"^```", "remove the Markdown fence"),
    ("\xa0", "replace the no-break space on this line or the one before"),
)
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


@dataclass(frozen=True, slots=True)
class Node:
    value: dict[str, Node] | list[Node] | str | None
    line: int
    weight: int = _NODE_WEIGHT  # about its size in bytes with every alias written out
    depth: int = 0
    fault: str | None = None  # the first in or below it; it counts only if the object is converted

    def at(self, *keys: str) -> Node:
        """What stands below it, whatever its shape."""
        node = self
        for key in keys:
            node = (node.value.get(key) if isinstance(node.value, dict) else None) or Node(None, node.line)
        return node

    def text_at(self, *keys: str) -> str:
        value = self.at(*keys).value
        return value.strip() if isinstance(value, str) else ""


def check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise ManifestError(f"the file is larger than {MAX_BYTES >> 20} MiB: pass the objects of one cluster only")


def decode(source: object) -> str:
    """Plain text with Unix line ends, from a file as any editor or shell saved it."""
    if not isinstance(source, str | bytes):
        raise ManifestError("expected the text of a YAML file, as lookup('ansible.builtin.file', PATH) returns it")
    check_size(len(source))
    # Ansible hands over bytes that are not UTF-8 as surrogates.
    raw = str.encode(source, "utf-8", "surrogateescape") if isinstance(source, str) else source
    encoding = "utf-16" if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8"
    try:
        text = bytes.decode(raw, encoding)
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise ManifestError(f"line {line}: this is not {encoding.upper()} text; save the file as UTF-8") from None
    # Files joined with cat carry a byte-order mark each.
    text = re.sub("(?m)^\ufeff", "", re.sub("\r\n?", "\n", text))
    if found := _UNPRINTABLE.search(text):
        line = text.count("\n", 0, found.start()) + 1
        raise ManifestError(f"line {line}: the control character U+{ord(found[0]):04X} is not allowed in YAML")
    return text


def parse(text: str, source_line: Callable[[int], int] = int) -> list[Node]:
    """The documents that are not empty. `source_line` turns a line of `text` into a line of the user's file."""
    try:
        return _Builder(yaml.parse(text, Loader=_LOADER), source_line).documents()
    except yaml.MarkedYAMLError as error:
        # PyYAML's own message quotes the line, which may hold a secret.
        line = source_line(error.problem_mark.line + 1) if error.problem_mark else 1
        start = source_line(error.context_mark.line + 1) if error.context_mark else line
        context = f" ({error.context} that starts on line {start})" if start != line else ""
        problem = f"line {line}: not valid YAML: {error.problem}{context}{_hint(text, error.problem_mark)}"
    except yaml.YAMLError:
        problem = "not valid YAML: a value in vars holds a control character"
    raise ManifestError(problem)


def _hint(text: str, mark: Any) -> str:
    """Names what a paste from a web page or a chat leaves behind, which is hard to see."""
    near = "\n".join(text.split("\n")[max(mark.line - 1, 0) : mark.line + 1]) if mark else ""
    return next((f"; {hint}" for pattern, hint in _HINTS if re.search(pattern, near, re.MULTILINE)), "")


def children(node: Node) -> list[Node]:
    if isinstance(node.value, dict):
        return list(node.value.values())
    return node.value if isinstance(node.value, list) else []


class _Builder:
    """Builds from the parser's events, so that a bomb is refused before it is expanded."""

    def __init__(self, events: Iterator[Any], source_line: Callable[[int], int]) -> None:
        self._events = events
        self._source_line = source_line
        self._anchors: dict[str, Node] = {}
        self._weight = 0

    def documents(self) -> list[Node]:
        starts = (event for event in self._events if isinstance(event, yaml.DocumentStartEvent))
        roots = [self._node(next(self._events), 0) for start in starts]
        return [root for root in roots if root.value or root.fault]

    def _node(self, event: Any, level: int) -> Node:
        line = self._source_line(event.start_mark.line + 1)
        if isinstance(event, yaml.AliasEvent):
            node = self._anchors.get(event.anchor or "")
            if node is None:
                raise ManifestError(f"line {line}: this alias has no finished anchor; quote a value that starts with *")
            self._spend(node.weight, level + node.depth, line)
            return node
        faults = []
        if event.tag and event.tag != "!" and not event.tag.startswith("tag:yaml.org,2002:"):
            faults.append(f"line {line}: YAML tags are not supported; quote a value that starts with !")
        before = self._weight
        self._spend(_NODE_WEIGHT + len(getattr(event, "value", "")), level, line)
        value = self._value(event, level, faults)
        depth = max((child.depth + 1 for child in children(Node(value, line))), default=0)
        node = Node(value, line, self._weight - before, depth, next(iter(faults), None))
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _value(self, event: Any, level: int, faults: list[str]) -> dict[str, Node] | list[Node] | str | None:
        if isinstance(event, yaml.ScalarEvent):
            return None if event.implicit[0] and event.value in _NULLS else event.value
        nodes = []
        for inner in self._events:
            if isinstance(inner, yaml.CollectionEndEvent):
                break
            nodes.append(self._node(inner, level + 1))
        faults += [node.fault for node in nodes if node.fault]
        return nodes if isinstance(event, yaml.SequenceStartEvent) else _mapping(nodes, faults)

    def _spend(self, weight: int, level: int, line: int) -> None:
        self._weight += weight
        if self._weight > _MAX_WEIGHT:
            raise ManifestError(f"line {line}: the file holds too many values once its aliases are written out")
        if level > _MAX_DEPTH:
            raise ManifestError(f"line {line}: nested more than {_MAX_DEPTH} levels deep")


def _mapping(nodes: list[Node], faults: list[str]) -> dict[str, Node]:
    own: dict[str, Node] = {}
    merged: dict[str, Node] = {}
    for key, value in zip(nodes[::2], nodes[1::2], strict=True):
        if not isinstance(key.value, str):
            faults.append(f"line {key.line}: a key must be text; quote a value that starts with {{{{")
        elif key.value == "<<":
            for source in reversed(value.value) if isinstance(value.value, list) else [value]:
                if isinstance(source.value, dict):
                    merged |= source.value
                else:
                    faults.append(f"line {key.line}: << merges mappings only")
        elif key.value in own:
            twice = f"line {key.line}: the key {key.value} is given twice"
            if key.value in ("apiVersion", "kind"):  # one object may be hiding another
                raise ManifestError(f"{twice}; is a --- line missing between two objects?")
            faults.append(twice)
        else:
            # A block starts on the line after its key, and the key is what people look for.
            own[key.value] = replace(value, line=key.line)
    return merged | own
