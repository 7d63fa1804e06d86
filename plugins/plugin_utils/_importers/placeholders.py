# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Fills ${NAME} and ${NAME:=default} as clusterctl does: in the text, before it is read as YAML.

A placeholder with no value is masked for a first parse, which tells where it stands. One in a comment, a Secret
or a bootstrap section needs no value, so nobody has to hand over credentials in order to convert a file.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator, Mapping

from .errors import ManifestError
from .tree import Node, check_size, children, parse

_PLACEHOLDER = re.compile(r"\$\$|\$\{(?:[^{}\n]|\{[^{}\n]*\}){1,2000}\}")
_PARTS = re.compile(r"\$\{ *(?P<name>[A-Za-z_]\w*) *(?::?[=-](?P<default>.*))?\}")
_MASK = re.compile(r"_capo_placeholder_(\d+)_")
_LINE_END = re.compile(r" *(?:\n|\Z)")
_UNREAD_KINDS = ("Secret", "ConfigMap", "KubeadmConfig", "KubeadmConfigTemplate")
_UNREAD_KEYS = ("kubeadmConfigSpec", "hooks", "fileAssets", "status", "managedFields")
_SCRIPT_KEY = "additionalUserData"  # kOps does not run clusterctl: a ${NAME} here belongs to the shell


def load(text: str, variables: Mapping[str, object]) -> list[Node]:
    """The file's documents, with their placeholders filled."""
    values = {str(name): _spell(value) for name, value in variables.items()}
    found = list(_PLACEHOLDER.finditer(text))
    fills = [_first_fill(match, values) for match in found]
    roots = parse(*_splice(text, found, fills))
    missing: dict[str, int] = {}
    used = dict(sorted(place for root in roots for place in _masks(root) if place[0] < len(found)))
    for index, in_script in used.items():
        match = found[index]
        unset: list[str] = []
        fills[index] = match[0] if in_script else _resolve(match[0], values, unset)
        for name in unset:
            if name not in missing:
                missing[name] = match.start()
    _refuse(text, missing)
    return parse(*_splice(text, found, fills)) if used else roots


def _refuse(text: str, missing: dict[str, int]) -> None:
    for name, offset in missing.items():
        if name.startswith("$"):
            line = text.count("\n", 0, offset) + 1
            raise ManifestError(
                f"line {line}: cannot fill {name}: write ${{NAME}} or ${{NAME:=default}}, or $$ for a plain $"
            )
    if missing:
        raise ManifestError(f"these placeholders need a value in vars: {', '.join(sorted(missing))}")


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


def _masks(node: Node, in_script: bool = False) -> Iterator[tuple[int, bool]]:
    """Each mask in a part that is read, and whether that part is a script."""
    if isinstance(node.value, str):
        yield from ((int(index), in_script) for index in _MASK.findall(node.value))
    elif not isinstance(node.value, dict):
        for child in children(node):
            yield from _masks(child, in_script)
    else:
        unread = "kind" in node.value and node.value["kind"].value in _UNREAD_KINDS
        for key, child in node.value.items():
            if key not in _UNREAD_KEYS and not (unread and key in ("data", "stringData", "spec")):
                yield from _masks(Node(key, child.line))
                yield from _masks(child, in_script or key == _SCRIPT_KEY)
