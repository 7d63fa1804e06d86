# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""A definition as the text of a variables file."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterable, Mapping
from typing import Any

import yaml

from .families import Conversion

_TEMPLATE = re.compile(r"\{[{%#]|^#jinja2:")
_WIDTH = 116


class _Dumper(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        """Indent lists under their key, as ansible-lint wants."""
        super().increase_indent(flow, False)

    def ignore_aliases(self, data: Any) -> bool:
        return True


def _represent_text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    tag = "!unsafe" if _TEMPLATE.search(text) else "tag:yaml.org,2002:str"
    # Only quotes keep Unicode line breaks and trailing blank lines safe from editors and from our own spacing.
    style = '"' if re.search(r"[\x85\u2028\u2029]|(?:\A|\n)\n\Z", text) else "|" if "\n" in text else None
    return dumper.represent_scalar(tag, text, style=style)


_Dumper.add_representer(str, _represent_text)


def variables_file(conversion: Conversion) -> str:
    heading = [
        f"Converted from a {conversion.title} file by capo.infra.convert.",
        "This defines a new cluster. It adopts nothing that exists.",
        "",
        "Check before building:",
    ]
    return commented(heading, conversion.warnings, conversion.variables)


def commented(heading: Iterable[str], warnings: Iterable[str], variables: Mapping[str, Any]) -> str:
    lines = ["---", *(f"# {line}".rstrip() for line in heading)]
    for warning in warnings:
        printable = "".join(char if char.isprintable() else " " for char in warning)
        lines += textwrap.wrap(
            printable, _WIDTH, initial_indent="# - ", subsequent_indent="#   ", break_on_hyphens=False
        )
    body = yaml.dump(variables, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=1 << 20)
    spaced = re.sub(
        r"(?m)^(?=capo_cluster_(?:machine_defaults|network|api|security|bastion|kubernetes|pools):$)", "\n", body
    )
    return "\n".join([*lines, "", spaced])
