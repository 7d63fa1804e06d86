# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""How much text and structure any reader takes. docs/guarantees.md lists the limits."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import IO, Any

MIB = 2**20
DEEPEST = 64
MOST_VALUES = 1_000_000
_JSON_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"?|([\[{])|([\]}])|,', re.DOTALL)


def check_shape(steps: Iterable[int]) -> None:
    """Takes 1 as a list or a mapping opens, -1 as it closes, and 0 for any other value. Raises ValueError."""
    depth = count = 0
    for step in steps:
        depth, count = depth + step, count + (step >= 0)
        if depth > DEEPEST:
            raise ValueError(f"is nested more than {DEEPEST} levels deep")
        if count > MOST_VALUES:
            raise ValueError(f"holds more than {MOST_VALUES} values")


def shape_of(value: Any) -> Iterator[int]:
    if isinstance(value, (Mapping, list, tuple)):
        yield 1
        for each in value.values() if isinstance(value, Mapping) else value:
            yield from shape_of(each)
        yield -1
    else:
        yield 0


def load_json(text: str) -> Any:
    """Raises ValueError, which names a place but quotes nothing."""
    check_shape(bool(each[1]) - bool(each[2]) for each in _JSON_TOKEN.finditer(text))
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise ValueError(f"is not JSON, at line {error.lineno}") from None


def read_at_most(file: IO[bytes], most: int) -> bytes:
    if len(content := file.read(most + 1)) > most:
        raise ValueError(f"is larger than {most // MIB} MiB")
    return content
