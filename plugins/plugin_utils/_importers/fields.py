# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Typed access to one object's fields, with a record of what was read.

Whatever no importer reads is reported, so a field that upstream adds later cannot be dropped in silence.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from .errors import ManifestError, Unfilled
from .tree import MASK, Node

Path = tuple[str | int, ...]

_BOOLEANS = dict.fromkeys(("true", "yes", "on", "y"), True) | dict.fromkeys(("false", "no", "off", "n"), False)


class Text(str):
    """Remembers its field, so that a fault found in the finished definition can be given a line."""

    origin: Field


class Number(int):
    origin: Field


@dataclass(frozen=True, slots=True)
class Field:
    """A place in an object. An absent one is false and reads as None or as empty."""

    node: Node
    owner: str
    path: Path
    _seen: dict[Path, bool]  # true: dealt with as a whole; false: only looked into

    def __bool__(self) -> bool:
        return self.node.value not in (None, "")

    def __getitem__(self, dotted: str) -> Field:
        field = self
        for key in dotted.split("."):
            field = field.key(key)
        return field

    def key(self, key: str) -> Field:
        return self._child(key, self._mapping().get(key) or Node(None, self.node.line))

    def first(self, *spellings: str) -> Field:
        """The field under whichever of its names this version of the format uses."""
        fields = [self[spelling] for spelling in spellings]
        return next(filter(None, fields), fields[0])

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.node.value, dict)

    @property
    def is_list(self) -> bool:
        return isinstance(self.node.value, list)

    @property
    def where(self) -> str:
        path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in self.path).lstrip(".")
        return ": ".join(filter(None, (f"line {self.node.line}", self.owner, path)))

    def refusal(self, problem: str) -> ManifestError:
        return ManifestError(f"{self.where}: {problem}")

    def sourced(self, value: str) -> str:
        """A value that was worked out from this field."""
        text = Text(value)
        text.origin = self
        return text

    def skip(self, *children: str) -> None:
        """Count the field, or the named children, as dealt with."""
        for field in [self[child] for child in children] or [self]:
            self._seen[field.path] = True

    def verbatim(self) -> str | None:
        if isinstance(self.node.value, dict | list):
            raise self.refusal("expected a single value")
        self._check_filled()
        self.skip()
        return self.sourced(self.node.value) if self.node.value else None

    def text(self) -> str | None:
        text = (self.verbatim() or "").strip()
        return self.sourced(text) if text else None

    def required(self) -> str:
        text = self.text()
        if text is None:
            raise self.refusal("is missing")
        return text

    def integer(self, default: int | None = None) -> int | None:
        text = self.text()
        if text is None:
            return default
        number = re.fullmatch(r"([+-]?[0-9]{1,15})(?:\.0*)?", text)
        if number is None:
            raise self.refusal(f"expected a whole number, not {text[:40]!r}")
        found = Number(number[1])
        found.origin = self
        return found

    def count(self, default: int) -> int:
        number = self.integer()
        if number is not None and number < 0:
            raise self.refusal("cannot be negative")
        return default if number is None else number

    def boolean(self) -> bool | None:
        text = self.text()
        if text is not None and text.lower() not in _BOOLEANS:
            raise self.refusal(f"expected true or false, not {text[:40]!r}")
        return None if text is None else _BOOLEANS[text.lower()]

    def items(self) -> list[Field]:
        self._check_filled()
        if self and not self.is_list:
            raise self.refusal("expected a list")
        self._seen.setdefault(self.path, False)
        nodes = self.node.value if isinstance(self.node.value, list) else []
        return list(filter(None, (self._child(index, node) for index, node in enumerate(nodes))))

    def texts(self) -> list[str]:
        """A list of words. Older formats, and values from the environment, join them with commas."""
        if self.is_list:
            nested = (item.texts() if item.is_list else [item.text()] for item in self.items())
            return [text for texts in nested for text in texts if text]
        return [self.sourced(word.strip()) for word in (self.text() or "").split(",") if word.strip()]

    def entries(self) -> dict[str, Field]:
        return {key: self._child(key, node) for key, node in self._mapping().items()}

    def unread(self) -> Iterator[Field]:
        """The outermost fields that hold something and that nobody read."""
        state = self._seen.get(self.path)
        if state or not self.node.value:
            return
        if state is None or isinstance(self.node.value, str):
            yield self
        else:
            steps = self.node.value.items() if isinstance(self.node.value, dict) else enumerate(self.node.value)
            for step, node in steps:
                yield from self._child(step, node).unread()

    def _check_filled(self) -> None:
        value = self.node.value
        text = value if isinstance(value, str) else " ".join(value) if isinstance(value, dict) else ""
        if mask := MASK.search(text):
            raise Unfilled(self.where, int(mask[1]))

    def _mapping(self) -> dict[str, Node]:
        self._check_filled()
        if self and not self.is_mapping:
            raise self.refusal("expected a mapping")
        self._seen.setdefault(self.path, False)
        return self.node.value if isinstance(self.node.value, dict) else {}

    def _child(self, step: str | int, node: Node) -> Field:
        return Field(node, self.owner, (*self.path, step), self._seen)


def root(node: Node, owner: str = "") -> Field:
    return Field(node, owner, (), {})


def absent() -> Field:
    """Stands for an object that the file does not hold."""
    return root(Node(None, 1))


def origin(value: object) -> Field:
    """The field that a value was read from."""
    return value.origin if isinstance(value, Text | Number) else absent()
