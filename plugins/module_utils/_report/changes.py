# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""A plan as a reviewer reads it: one change for each resource, under the stage that makes it."""

from __future__ import annotations

from collections.abc import Sequence

from .._model.snapshot import Record
from .._model.steps import Create, Delete, Foreseen, Step, is_later
from .._plan.common.context import Context
from .._plan.common.owned import TRIAL
from .._plan.stages import stage_subjects
from .values import HIDDEN, ValueReader, Values

DESTROYS_DATA, CHANGES_ADDRESS = "destroys data", "changes an address"


def describe_changes(ctx: Context, stages: Sequence[Record] = (), *, with_optional: bool = True) -> list[Record]:
    reader, numbers = ValueReader(ctx), _stage_numbers(ctx, stages)

    def stage_of(step: Step | Foreseen, *, last: bool) -> int | None:
        found = next((numbers[each] for each in step.subjects if each in numbers), [1] if stages else [None])
        return found[-1 if last else 0]

    changes: dict[tuple[object, ...], Record] = {}
    rebuilt = {step.machine for step in ctx.plan.steps if (step.action, step.kind) == ("create", "server")}
    for step in (each for each in ctx.plan.steps if each.writes and (with_optional or not each.is_optional)):
        change: Record = {**step.summary(), "stage": stage_of(step, last=step.action == "delete")}
        change |= {"values": reader.of(step), "risk": _risk(step)}
        if step.kind == "port" and step.machine in rebuilt and _is_bookkeeping(step, change["values"]):
            continue
        name = None if step.kind == "server" else change["name"]  # an adopted server's successor has another
        key = (step.kind, name, step.machine, step.key if step.kind == "member" else None)
        changes[key] = _merged(changes[key], change) if key in changes else change
    listed = list(changes.values())
    for each in ctx.plan.foreseen:
        risk = DESTROYS_DATA if (each.action, each.kind) == ("create", "kubernetes") else None  # a restore
        listed.append(each.summary() | {"stage": stage_of(each, last=each.last), "values": {}, "risk": risk})
    listed.sort(key=lambda change: change["stage"] or 0)
    return [change | {"values": _listed(change["values"])} for change in listed]


def _stage_numbers(ctx: Context, stages: Sequence[Record]) -> dict[str, list[int | None]]:
    numbers: dict[str, list[int | None]] = {}
    for number, stage in enumerate(stages, 1):
        for subject in stage_subjects(ctx.cluster, stage):
            numbers.setdefault(subject, []).append(number)
    return numbers


def _is_bookkeeping(step: Step, values: Values) -> bool:
    """Of a new server's ports: a note in the mark, or a trial that is gone again at once."""
    if isinstance(step.operation, Delete):
        return is_later(step.operation.id)
    if isinstance(step.operation, Create):
        return f"k={TRIAL}" in step.operation.body["description"]
    return step.action == "update" and not values and step.reason in ("mark", "being replaced")


def _risk(step: Step) -> str | None:
    if step.destroys or (step.action, step.kind) == ("delete", "volume"):
        return DESTROYS_DATA
    lost = (step.action, step.kind) == ("detach", "floating_ip")
    lost |= step.action == "delete" and step.kind in ("floating_ip", "port", "load_balancer")
    # A new floating IP for a port that stands takes the place of whatever people knew it by.
    port = step.operation.body.get("port_id", "") if isinstance(step.operation, Create) else ""
    gained = step.kind == "floating_ip" and port and not is_later(port)
    return CHANGES_ADDRESS if lost or gained else None


def _merged(first: Record, then: Record) -> Record:
    old, new = first["values"], then["values"]
    risk = first["risk"] or then["risk"]
    if (first["action"], then["action"]) == ("delete", "create"):
        # Only what differs; a key that the old one cannot show is left to the reason.
        values: Values = {
            key: (was[0], new[key][1]) for key, was in old.items() if key in new and was[0] != new[key][1]
        }
        values |= {key: (was[0], "none") for key, was in old.items() if key not in new and key.startswith("metadata")}
        values |= {key: ("none", now[1]) for key, now in new.items() if key not in old and key.startswith("metadata")}
        values |= {"name": (first["name"], then["name"])} if first["name"] != then["name"] else {}
        reason = first["reason"].removeprefix("replaced: ")
        values |= {"user_data": (HIDDEN, "(changed)")} if "user_data" in reason.split(", ") else {}
        return first | {"action": "replace", "reason": reason, "values": values, "risk": risk}
    if first["action"] in ("create", "replace"):
        return first | {"values": old | {key: (None, now[1]) for key, now in new.items()}, "risk": risk}
    reason = "; ".join(dict.fromkeys([*first["reason"].split("; "), then["reason"]]))
    action = "delete" if then["action"] == "delete" else first["action"]
    return first | {"action": action, "reason": reason, "values": old | new, "risk": risk}


def _listed(values: Values) -> list[Record]:
    return [{"name": name, "old": old, "new": new} for name, (old, new) in values.items()]
