# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""YAML, through the library that openstacksdk brings."""

from __future__ import annotations

import contextlib
from typing import Any

from ansible.module_utils.common.yaml import SafeLoader

with contextlib.suppress(ImportError):  # a module then fails for want of openstacksdk
    import yaml


def load(text: str | bytes) -> Any:
    """Raises ValueError, which names a place but quotes nothing: the text may hold secrets."""
    try:
        return yaml.load(text, SafeLoader)
    except yaml.YAMLError as error:
        raise _without_content(error) from None


def top_level_keys(text: str) -> list[set[str] | None]:
    """Of each document that is not empty; None for one that is no mapping. Values are left for kubectl to read."""
    try:
        documents = [each for each in yaml.compose_all(text, SafeLoader) if each.value]
    except yaml.YAMLError as error:
        raise _without_content(error) from None
    return [
        {str(key.value) for key, value in each.value} if isinstance(each, yaml.MappingNode) else None
        for each in documents
    ]


def dump(value: Any) -> str:
    return yaml.safe_dump(value)


def _without_content(error: Exception) -> ValueError:
    place = getattr(error, "problem_mark", None)
    return ValueError("is not YAML" + (f", at line {place.line + 1}" if place else ""))


def load_all(text: str) -> list[Any]:
    return list(yaml.load_all(text, SafeLoader))
