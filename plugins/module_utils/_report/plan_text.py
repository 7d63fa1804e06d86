# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""A plan as lines for people to read."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from .._model.snapshot import Record
from .changes import CHANGES_ADDRESS, DESTROYS_DATA

_SIGNS = {"create": "+", "update": "~", "attach": "~", "detach": "~", "replace": "-/+", "delete": "-"}
_DONE = {"create": "created", "update": "updated", "replace": "replaced", "delete": "deleted"}


def step_line(step: Mapping[str, str]) -> str:
    return f"{step['action']} {step['kind']} {step['name']} ({step['reason']})"


def diff_of(steps: Iterable[Mapping[str, str]], changes: Iterable[Record] = ()) -> dict[str, str]:
    """What goes stands before, and what comes or changes stands after, each with its values."""
    sides, values = {"before": "", "after": ""}, {(each["kind"], each["name"]): each for each in changes}
    for step in (each for each in steps if each["action"] != "wait"):
        change = values.get((step["kind"], step["name"]), {})
        if step["action"] == "delete" and change.get("action") == "replace":
            change = {}  # its successor has them
        else:
            values.pop((step["kind"], step["name"]), None)
        lines = [step_line(step), *(f"    {_value_line(each)}" for each in change.get("values", ()))]
        sides["before" if step["action"] in ("delete", "detach") else "after"] += "\n".join(lines) + "\n"
    return sides


def plan_text(changes: Sequence[Record], stage_lines: Sequence[str], *, with_values: bool) -> list[str]:
    """Each stage with its changes. A plan that has no stages is one list."""
    by_stage: dict[int | None, list[str]] = {}
    for change in changes:
        by_stage.setdefault(change["stage"], []).extend(change_lines(change, with_values=with_values))
    lines = by_stage.get(None, [])
    for number, title in enumerate(stage_lines, 1):
        if number > 1:
            lines.append("")
        lines += [title, *by_stage.get(number, ())]
    return lines


def change_lines(change: Record, *, with_values: bool) -> list[str]:
    reason = "" if change["reason"] == "missing" else f" ({change['reason'].removeprefix('missing; ')})"
    risk = f"  !! {change['risk'].upper()}" if change["risk"] else ""
    what = f"{change['action']} {change['kind'].replace('_', ' ')} {change['name']}"
    values = change["values"] if with_values else ()
    return [f"{_SIGNS[change['action']]:>5} {what}{reason}{risk}", *(f"{'':10}{_value_line(each)}" for each in values)]


def _value_line(value: Record) -> str:
    return f"{value['name']}: {' -> '.join(each for each in (value['old'], value['new']) if each is not None)}"


def total(changes: Sequence[Record]) -> dict[str, int]:
    """Attaching and detaching count as updates."""
    actions = Counter(each["action"] if each["action"] in _DONE else "update" for each in changes)
    risks = Counter(each["risk"] for each in changes)
    counts = {action: actions[action] for action in _DONE}
    return counts | {"destroys_data": risks[DESTROYS_DATA], "changes_an_address": risks[CHANGES_ADDRESS]}


def total_line(changes: Sequence[Record]) -> str:
    counts = total(changes)
    line = f"Plan: {', '.join(f'{counts[action]} to {action}' for action in _DONE)}."
    if number := counts["destroys_data"]:
        line += f" !! {number} {'destroys' if number == 1 else 'destroy'} data."
    if number := counts["changes_an_address"]:
        line += f" !! {number} {'changes' if number == 1 else 'change'} an address."
    return line


def done_line(changes: Sequence[Record]) -> str:
    counts = total(changes)
    return f"Done: {', '.join(f'{counts[action]} {word}' for action, word in _DONE.items() if counts[action])}."
