# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Changes single lines of a TOML file, and keeps all others with their comments.

A node's Python has no library for that. The caller has containerd read the result.
"""

from __future__ import annotations

import json
import re

Table = tuple[str, ...]

_HEADER = re.compile(r"\s*\[+(.*?)\]+\s*(#.*)?")
_WORD = re.compile(r""""([^"]*)"|'([^']*)'|([\w-]+)""")


def _lines(text: str) -> list[tuple[Table, str]]:
    """Each with the table that it is in."""
    table: Table = ()
    found = []
    for line in text.splitlines():
        if header := _HEADER.fullmatch(line):
            table = tuple(map("".join, _WORD.findall(header[1])))
        found.append((table, line))
    return found


def _value_in(line: str, key: str) -> str | None:
    found = re.match(rf"\s*{re.escape(key)}\s*=\s*(.*)", line)
    return "".join(next(iter(_WORD.findall(found[1])), ())) if found else None


def value_of(text: str, table: Table, key: str) -> str | None:
    """For a word or a quoted text."""
    values = (_value_in(line, key) for name, line in _lines(text) if name == table)
    return next((each for each in values if each is not None), None)


def with_value(text: str, table: Table, key: str, value: str) -> str:
    lines = [(name, line) for name, line in _lines(text) if name != table or _value_in(line, key) is None]
    if table not in dict(lines):
        lines.append((table, f"[{'.'.join(map(json.dumps, table))}]"))
    header = next(number for number, (name, _line) in enumerate(lines) if name == table)
    lines.insert(header + 1, (table, f"{key} = {json.dumps(value)}"))
    return "".join(f"{line}\n" for _name, line in lines)


def without_table(text: str, table: Table) -> str:
    return "".join(f"{line}\n" for name, line in _lines(text) if name != table)
