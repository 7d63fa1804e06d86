# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Refuses variables that were meant to be ours. An ignored one would leave its default at work."""

from __future__ import annotations

import difflib
import fnmatch
from collections.abc import Iterable, Mapping
from typing import Any

from ..module_utils._spec.fields import Fields, to_text
from ..module_utils._spec.problems import Problems, Refused, nearest
from ._arguments import PREFIX, VARIABLES, is_known
from ._hosts import MACHINE_FACTS

OWN = f"{PREFIX}own_variables"
OF_THE_OTHER_ROLES = (
    *(f"capo_bastion_{name}" for name in ("replace", "ssh_config_path", "wait_for_ssh", "ssh_timeout")),
    *(f"capo_pool_{name}" for name in ("name", "replace")),
    *(f"capo_adopt_{name}" for name in ("dest", "pools", "bastion", "network", "undo")),
    *(f"capo_login_{name}" for name in ("user", "dest", "hours")),
    *(f"capo_convert_{name}" for name in ("source", "dest", "vars")),
)
_KNOWN = (*(PREFIX + name for name in VARIABLES), *OF_THE_OTHER_ROLES)
_PREFIXES = (PREFIX, "capo_bastion_", "capo_pool_", "capo_adopt_", "capo_convert_", "capo_login_")
# The collection sets these on hosts.
_FACTS = {f"capo_{name}" for name in (*MACHINE_FACTS, "kubeconfig")}


def misspelt(names: Iterable[str], own: Any) -> list[str]:
    """The faults. `own` is the value of the variable that lists the user's own."""
    fields = Fields({OWN: own}, "", None, Problems())
    patterns = fields.values(OWN, to_text)
    for name in sorted(names):
        if _is_misspelt(name) and not any(fnmatch.fnmatchcase(name, each) for each in patterns):
            fields.refuse(
                name, f"is no variable of capo.infra; {nearest(name, _KNOWN, 1)}. If it is yours, list it in {OWN}"
            )
    return fields.problems.lines()


def _is_misspelt(name: str) -> bool:
    if name in _KNOWN or name in _FACTS or (name.startswith(PREFIX) and is_known(name.removeprefix(PREFIX))):
        return False
    if name.startswith(_PREFIXES):
        return True
    # The slip may be in the prefix.
    for prefix in _PREFIXES:
        for ending in (each.removeprefix(prefix) for each in _KNOWN if each.startswith(prefix)):
            start = name.lower().removesuffix(ending)
            if start != name.lower() and not name.startswith("_") and _is_like(start, prefix):
                return True
    return False


def _is_like(start: str, prefix: str) -> bool:
    if start == "capo_":
        return prefix == PREFIX
    return abs(len(start) - len(prefix)) <= 1 and difflib.SequenceMatcher(None, start, prefix).ratio() >= 0.88


def check_fleet(host: str, clusters: Mapping[str, Any], forced_name: Any) -> None:
    """`clusters` has the name and the connection of each host of the play. `forced_name` is an extra variable's."""
    name = clusters[host][0]
    twins = [other for other, cluster in clusters.items() if other != host and cluster == clusters[host]]
    if twins or (forced_name == name and name != host):
        others = f", as is that of {twins[0]}" if twins else ""
        raise Refused(
            [
                f"{PREFIX}name: the definition of {host} would be applied to the cluster {name}{others}. Give each "
                "host of capo_fleet a name of its own, and choose among them with --limit, not with -e"
            ]
        )
