# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""A plan as a reviewer reads it: one change for each resource, under the stage that makes it."""

from __future__ import annotations

from collections.abc import Sequence

from .._model.marks import Note, Slot
from .._model.resources import CONTROL_PLANE
from .._model.snapshot import Record
from .._model.steps import Change, Create, Delete, Step, is_later
from .._plan.common.context import Context
from .._plan.common.owned import TRIAL
from .._plan.stages.steps import Stage
from .._spec.volumes import ROOT
from .values import HIDDEN, ValueReader, Values

DESTROYS_DATA, CHANGES_ADDRESS = "destroys data", "changes an address"


def describe_changes(ctx: Context, stages: Sequence[Stage] = (), *, with_optional: bool = True) -> list[Record]:
    reader, numbers, with_data = ValueReader(ctx), _stage_numbers(stages), _machines_that_lose_data(ctx, stages)

    def stage_of(step: Step | Change) -> int | None:
        """A deletion falls to the last stage that works on its subject, and all else to the first."""
        for subject in step.subjects:
            if subject in numbers:
                return numbers[subject][-1 if step.action == "delete" else 0]
        return 1 if stages else None

    changes: dict[tuple[object, ...], Record] = {}
    rebuilt = {step.machine for step in ctx.plan.steps if (step.action, step.kind) == ("create", "server")}
    for step in (each for each in ctx.plan.steps if each.writes and (with_optional or not each.is_optional)):
        change: Record = {**step.summary(), "stage": stage_of(step)}
        change |= {"values": reader.of(step), "risk": _risk(step, with_data)}
        if step.kind == "port" and step.machine in rebuilt and _is_bookkeeping(step, change["values"]):
            continue
        name = None if step.kind == "server" else change["name"]  # an adopted server's successor has another
        key = (step.kind, name, step.machine, step.key if step.kind == "member" else None)
        changes[key] = _merged(changes[key], change) if key in changes else change
    listed = list(changes.values())
    listed += [_without_values(each, stage_of(each)) for each in ctx.plan.expected]
    for number, stage in enumerate(stages, 1):
        listed += [_without_values(each, number) for each in stage.changes]
    listed.sort(key=lambda change: change["stage"] or 0)
    return [change | {"values": _listed(change["values"])} for change in listed]


def _without_values(change: Change, stage: int | None) -> Record:
    return change.summary() | {"stage": stage, "values": {}, "risk": DESTROYS_DATA if change.destroys_data else None}


def _stage_numbers(stages: Sequence[Stage]) -> dict[str, list[int]]:
    numbers: dict[str, list[int]] = {}
    for number, stage in enumerate(stages, 1):
        for subject in {subject for step in stage.steps for subject in step.subjects()}:
            numbers.setdefault(subject, []).append(number)
    return numbers


def _machines_that_lose_data(ctx: Context, stages: Sequence[Stage]) -> dict[Slot, bool]:
    """For each booted server that goes, whether its own disk holds the only copy of something.

    A bastion holds nothing, a node's pods are made again elsewhere, and etcd's members copy each other.
    """
    doomed = {step.machine: step.destroys for step in ctx.plan.steps if step.machine and step.destroys}
    if not doomed:
        return {}
    rolled = {name for stage in stages for name in stage.proven}  # each has etcd's data before the next goes
    plane = [each.slot for each in ctx.owned.control_plane() if each.launched]
    is_backed_up = any(change.kind == "backup" for stage in stages if stage.leaving for change in stage.changes)
    etcd_lives = is_backed_up or any(slot not in doomed or (slot.name in rolled and len(plane) > 1) for slot in plane)
    loses = {}
    for slot, server in doomed.items():
        role, node = ctx.owned.machine(slot).note(Note.ROLE), ctx.seen.nodes.get(server.id)
        has_local_volumes = bool(node and node.name in ctx.seen.local_volumes)
        loses[slot] = not role or has_local_volumes or (role == CONTROL_PLANE and not etcd_lives)
    return loses


def _is_bookkeeping(step: Step, values: Values) -> bool:
    """Of a new server's ports: a note in the mark, or a trial that is gone again at once."""
    if isinstance(step.operation, Delete):
        return is_later(step.operation.id)
    if isinstance(step.operation, Create):
        return f"k={TRIAL}" in step.operation.body["description"]
    return step.action == "update" and not values and step.reason in ("mark", "being replaced")


def _risk(step: Step, with_data: dict[Slot, bool]) -> str | None:
    if step.destroys:
        return DESTROYS_DATA if step.machine and with_data[step.machine] else None
    if (step.action, step.kind) == ("delete", "volume"):
        # A root volume that goes with its server is that server's own disk.
        if step.machine and step.machine in with_data and step.name == f"{step.machine.name}-{ROOT}":
            return DESTROYS_DATA if with_data[step.machine] else None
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
