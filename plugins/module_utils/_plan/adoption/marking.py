# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Puts marks on what is adopted, and takes them off again. The anchor says meanwhile that this is unfinished."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from ..._model.kinds import BALANCER, KINDS
from ..._model.marks import LEASE, MARK_KEY, Note, mark_of, text_before_mark
from ..._model.resources import CONTROL_PLANE, Resource
from ..._model.snapshot import Record
from ..._model.steps import Send
from ..cluster.octavia import change
from ..cluster.security import plan_group
from ..common import marked
from ..common.context import Context
from ..common.infrastructure import BALANCED, Balancer, group_part
from .inventory import Inventory

_MARKED = [name for name, kind in KINDS.items() if kind.mark in ("metadata", "description")]
_ADOPTING, _UNDOING = "1", "undo"


def anchor_of(ctx: Context) -> Resource | None:
    return ctx.owned.one("security_group", group_part(CONTROL_PLANE))


def plan_marks(ctx: Context, found: Inventory, notes: Mapping[str, str], *, last: bool) -> None:
    """Unless this is the `last` part of the work, the anchor goes on saying that it is unfinished."""
    anchor, unmarked = anchor_of(ctx), [each for each in found.taken if not mark_of(each.kind, each.record)]
    _refuse_what_is_not_adopted(ctx, "adopted")
    if anchor and anchor.mark.note(Note.ADOPTING) == _UNDOING:
        ctx.plan.refuse("", f"The undoing of {ctx.cluster}'s adoption was stopped. Finish that first.")
    start = len(ctx.plan.steps)
    state: dict[str, str] = {Note.ADOPTED: "1", Note.ADOPTING: _ADOPTING if unmarked or not last else ""}
    plan_group(ctx, CONTROL_PLANE, anchor, {**notes, **state}, {})
    writer = _Writer(ctx, found.taken, ctx.plan.since(start))
    for each in unmarked:
        metadata = each.record.get("metadata", {}) | found.metadata.get(each.id, {}) | {MARK_KEY: str(each.mark)}
        text = each.record.get("description") or ""
        if KINDS[each.kind].mark == "description":
            text = marked.described(ctx, f"the {each.kind} {each.name}", each.mark, text)
        if anchor:
            writer.write(each, metadata, text, "adopted")
        else:  # a volume's mark holds the anchor's id
            ctx.plan.expect("update", each.kind, each.name, "adopted")


def plan_undo(ctx: Context, *, kubernetes_is_marked: bool) -> list[Resource]:
    """Returns what loses its mark. The marks in Kubernetes go first, while the servers' own still lead there."""
    held = _refuse_what_is_not_adopted(ctx, "given back")
    if not (anchor := anchor_of(ctx)):
        return []
    if anchor.mark.note(Note.PROTECTED):
        ctx.plan.refuse("", f"The cluster {ctx.cluster} is protected. First run it with protected: false.")
    start = len(ctx.plan.steps)
    notes: dict[str, str | None] = {Note.ADOPTING: _UNDOING, Note.INITIALISED: None if kubernetes_is_marked else ""}
    marked.update(ctx, anchor, notes=notes, reason="the adoption is being undone")
    if kubernetes_is_marked:
        return held
    writer = _Writer(ctx, held, ctx.plan.since(start))
    for each in sorted(held, key=lambda each: each.kind == "load_balancer"):  # last, so a resumed undo waits for it
        metadata = {key: text for key, text in each.record.get("metadata", {}).items() if not key.startswith("capo:")}
        text = text_before_mark(each.record["description"]) if KINDS[each.kind].mark == "description" else ""
        writer.write(each, metadata, text, "its mark is taken off")
    marked.delete(ctx, anchor, "the adoption is undone", ctx.plan.since(start))
    return held


def _refuse_what_is_not_adopted(ctx: Context, verb: str) -> list[Resource]:
    """Returns the adopted resources."""
    anchor = anchor_of(ctx)
    asks_octavia = anchor and (anchor.mark.note(Note.API_MODE) == BALANCED or anchor.mark.note(Note.HAS_BALANCERS))
    kinds = [each for each in _MARKED if each not in ("security_group_rule", "trunk")]
    kinds = [each for each in kinds if KINDS[each].service in ctx.snapshot.services]
    kinds = [each for each in kinds if asks_octavia or KINDS[each].service != BALANCER]
    if ctx.snapshot.has_extension("trunk"):
        kinds.append("trunk")
    ctx.owned.need(*kinds)
    held = [each for kind in kinds for each in ctx.owned.all(kind) if each.mark.part != LEASE]
    if built := [f"the {each.kind.replace('_', ' ')} {each.name}" for each in held if not each.adopted]:
        ctx.plan.refuse("", f"The collection has made {', '.join(built[:3])}, so {ctx.cluster} cannot be {verb}.")
    return [each for each in held if not (anchor and each.id == anchor.id)]


class _Writer:
    """One request for each resource, so that none is ever half marked."""

    def __init__(self, ctx: Context, resources: Iterable[Resource], after: list[int]) -> None:
        self.ctx, self.after = ctx, after
        self.balancer = next((Balancer(each) for each in resources if each.kind == "load_balancer"), None)

    def write(self, resource: Resource, metadata: Record, description: str, reason: str) -> None:
        kind, path = KINDS[resource.kind], f"{KINDS[resource.kind].path}/{resource.id}"
        send = Send("PUT", path, {kind.one: {"description": description}})
        if kind.mark == "metadata":
            send = Send("PUT", f"{path}/metadata", {"metadata": metadata})
        if kind.service == BALANCER and self.balancer:
            change(self.ctx, self.balancer, "update", resource.kind, resource.name, send, reason, after=self.after)
        else:
            self.ctx.plan.add("update", resource.kind, resource.name, send, reason, after=self.after)
