# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Puts a converted definition before the cluster role's own reader, and traces what that refuses to its line."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ...module_utils._jobs.definition import read_definition
from ...module_utils._spec.fields import Fields
from ...module_utils._spec.options import Spec
from ...module_utils._spec.problems import Problems, Refused
from ...module_utils._spec.run import Run
from .definition import Definition, Options
from .errors import ManifestError
from .fields import Field, Number, Text
from .fitting import fit

_MOST_PROBLEMS = 20


def validated(definition: Definition) -> Options:
    """The role's variables."""
    given = definition.as_options()
    problems = Problems()
    with suppress(Refused):  # a list past its limit stops the reader, which has noted it by then
        read_definition(Fields(_plain(given), "", None, problems), Run())
    if lines := problems.lines()[:_MOST_PROBLEMS]:
        raise ManifestError("\n".join(_traced(given, line) for line in lines))
    fit(definition)
    return {f"capo_cluster_{key}": value for key, value in _plain(definition.variables()).items()}


def check(field: Field, spec: type[Spec], **given: Any) -> None:
    """Refuses the field unless the role takes these options."""
    problems = Problems()
    with suppress(Refused):
        spec.read(Fields(_plain(given), "", None, problems))
    for line in problems.lines():
        raise field.refusal(line.partition(": ")[2])


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {_plain(key): _plain(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_plain, value))
    return str(value) if isinstance(value, Text) else int(value) if isinstance(value, Number) else value


def _traced(given: Options, line: str) -> str:
    path, _unused, problem = line.partition(": ")
    inherited = [given.get("ssh_public_key")] if path.endswith(".ssh_public_key") else []
    for place in [*inherited, *reversed(list(_along(given, path)))]:
        values = list(_sourced(place))
        # The reader names a list as a whole, but quotes the entry.
        found = next((each for each in values if repr(each) in problem), next(iter(values), None))
        if found is not None:
            return f"{found.origin.where}: cannot become capo_cluster_{path}: {problem}"
    return f"capo_cluster_{line}"


def _along(value: Any, path: str) -> Iterator[Any]:
    """What stands at each step of a path such as pools[cp].template.ports[0], as far as it leads."""
    for index, key in re.findall(r"\[([^\]]*)\]|([^.\[]+)", path):
        if isinstance(value, list):
            named = (each for each in value if isinstance(each, dict) and "role" in each and each["name"] == index)
            value = next(named, value[int(index)] if index.isdigit() and int(index) < len(value) else None)
        else:
            value = value.get(key) if isinstance(value, dict) else None
        yield value


def _sourced(value: Any) -> Iterator[Text | Number]:
    if isinstance(value, Text | Number):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _sourced(each)
