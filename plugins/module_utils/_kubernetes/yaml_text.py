# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""YAML, through the library that openstacksdk brings."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from ansible.module_utils.common.yaml import SafeLoader

from .._spec.limits import check_shape

with contextlib.suppress(ImportError):  # a module then fails for want of openstacksdk
    import yaml


def load(text: str | bytes) -> Any:
    """Raises ValueError, which names a place but quotes nothing: the text may hold secrets."""
    check_yaml(text)
    try:
        return yaml.load(text, SafeLoader)
    except yaml.YAMLError as error:
        raise _without_content(error) from None


def check_yaml(text: str | bytes) -> None:
    """Against the limits, before anything is built from it. Raises ValueError."""
    check_shape(map(_step_of, _nodes(text)))


def top_level_keys(text: str) -> list[set[str] | None]:
    """Of each document that is not empty; None for one that is no mapping. Values are left for kubectl to read."""
    documents: list[list[str | None]] = []  # keys and values in turn
    are_mappings: list[bool] = []

    def steps() -> Iterator[int]:
        depth = 0
        for event in _nodes(text):
            step = _step_of(event)
            if depth == 0:
                are_mappings.append(isinstance(event, yaml.MappingStartEvent))
                documents.append([event.value] if getattr(event, "value", "") else [])
            elif depth == 1 and step >= 0:
                documents[-1].append(getattr(event, "value", None))
            depth += step
            yield step

    check_shape(steps())
    found = zip(documents, are_mappings, strict=True)
    return [set(map(str, items[::2])) if is_mapping else None for items, is_mapping in found if items]


def _nodes(text: str | bytes) -> Iterator[Any]:
    try:
        for event in yaml.parse(text, SafeLoader):
            if isinstance(event, (yaml.NodeEvent, yaml.CollectionEndEvent)):
                yield event
    except yaml.YAMLError as error:
        raise _without_content(error) from None


def _step_of(event: Any) -> int:
    return isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)


def dump(value: Any) -> str:
    return yaml.safe_dump(value)


def _without_content(error: Exception) -> ValueError:
    place = getattr(error, "problem_mark", None)
    return ValueError("is not YAML" + (f", at line {place.line + 1}" if place else ""))


def load_all(text: str) -> list[Any]:
    return list(yaml.load_all(text, SafeLoader))
