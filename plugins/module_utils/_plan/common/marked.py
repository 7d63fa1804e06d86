# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Makes and keeps Neutron resources, whose mark is in the description and whose tags take more requests."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from urllib.parse import quote

from ..._model.kinds import KINDS
from ..._model.marks import LONGEST_TEXT, Mark, text_beside_mark
from ..._model.resources import Resource
from ..._model.snapshot import Record
from ..._model.steps import GONE, Amend, Await, Create, Delete, Send, later
from ..._spec.machine import MOST_TAGS
from .context import Context
from .ledger import Change, Sources, settle


def described(ctx: Context, name: str, mark: Mark, text: str = "") -> str:
    description = mark.beside(text)
    if len(description) > LONGEST_TEXT:
        ctx.plan.refuse(
            "",
            f"The description of {name} would have {len(description)} characters with its mark, and holds "
            f"{LONGEST_TEXT}: shorten the description or the names, or set fewer tags, groups and address pairs.",
        )
    return description


def create(
    ctx: Context,
    kind: str,
    name: str,
    mark: Mark,
    body: Record,
    *,
    tags: Sources,
    text: str = "",
    after: Iterable[int] = (),
    uses: Mapping[str, int] | None = None,
) -> Resource:
    """Returns the resource as it will be."""
    change = settle((), tags, {})
    mark = mark.noting(change.notes)
    body = ({} if kind == "floating_ip" else {"name": name}) | body | {"description": described(ctx, name, mark, text)}
    key = ctx.plan.add("create", kind, name, Create(body), after=after, uses=uses)
    if change.add and _may_tag(ctx, name, len(change.add)):
        tagging = Send("PUT", f"{KINDS[kind].path}/{later(key)}/tags", {"tags": change.add})
        ctx.plan.add("update", kind, name, tagging, "tags")
    addresses = {"ip": {"4": later(key, "ip.4"), "6": later(key, "ip.6")}}
    if kind == "floating_ip":
        return Resource(kind, mark, body | {"id": later(key), "floating_ip_address": later(key, "floating_ip_address")})
    return Resource(kind, mark, body | addresses | {"id": later(key)})


def update(
    ctx: Context,
    resource: Resource,
    values: Record | None = None,
    *,
    tags: Sources | None = None,
    notes: Mapping[str, str | None] | None = None,
    text: str | None = None,
    add: Mapping[str, list[object]] | None = None,
    remove: Mapping[str, list[object]] | None = None,
    after: Iterable[int] = (),
    reason: str = "",
) -> Resource:
    """Plan only what differs. A value of None is left alone. Returns the resource as it will be."""
    record, path = resource.record, f"{KINDS[resource.kind].path}/{resource.id}"
    change = settle(record.get("tags") or (), tags or {}, resource.mark.notes)
    if change.add:
        _may_tag(ctx, resource.name, len(record.get("tags") or ()) + len(change.add) - len(change.remove))
    # The record of what is ours changes last, so that a killed run still knows what to remove.
    tagged = plan_tags(ctx, resource.kind, resource.name, path, change, after)
    mark = resource.mark.noting({**change.notes, **(notes or {})})
    old_text = text_beside_mark(record["description"])
    body = {key: value for key, value in (values or {}).items() if value is not None and record.get(key) != value}
    lists = sorted({key for entries in (add or {}, remove or {}) for key, items in entries.items() if items})
    reason = reason or ", ".join([*body, *lists]) or ("mark" if text in (None, old_text) else "description")
    if mark != resource.mark or text not in (None, old_text):
        body["description"] = described(ctx, resource.name, mark, old_text if text is None else text)
    if lists:
        added, removed = ({key: (entries or {}).get(key, []) for key in lists} for entries in (add, remove))
        ctx.plan.add(
            "update",
            resource.kind,
            resource.name,
            Amend(resource.id, added, removed, body),
            reason,
            after=[*after, *tagged],
        )
    elif body:
        put = Send("PUT", path, {KINDS[resource.kind].one: body})
        ctx.plan.add("update", resource.kind, resource.name, put, reason, after=[*after, *tagged])
    return Resource(resource.kind, mark, record | body)


def plan_tags(ctx: Context, kind: str, name: str, path: str, change: Change, after: Iterable[int] = ()) -> list[int]:
    """One request a tag, so that those which others add meanwhile survive."""
    keys: list[int] = []
    for method, verb, tags in (("DELETE", "remove", change.remove), ("PUT", "add", change.add)):
        for tag in tags:
            send = Send(method, f"{path}/tags/{quote(tag, safe='')}")
            keys = [ctx.plan.add("update", kind, name, send, f"{verb} the tag {tag}", after=[*after, *keys])]
    return keys


def delete(ctx: Context, resource: Resource, reason: str, after: Iterable[int] = ()) -> int:
    """Returns the step after which it is gone."""
    if resource.deleting:
        return await_gone(ctx, resource, after)
    key = ctx.plan.add("delete", resource.kind, resource.name, Delete(resource.id), reason, after=after)
    return await_gone(ctx, resource, [key]) if KINDS[resource.kind].deleting else key


def await_gone(ctx: Context, resource: Resource, after: Iterable[int] = ()) -> int:
    goal = Await(resource.id, (GONE,), KINDS[resource.kind].failed)
    return ctx.plan.wait(resource.kind, resource.name, goal, after=after)


def _may_tag(ctx: Context, name: str, count: int) -> bool:
    if count > MOST_TAGS:
        ctx.plan.refuse("tags", f"{name} would have {count} tags; the most is {MOST_TAGS}")
    return ctx.lookup.has_extension("tags", "standard-attr-tag", "tag-ext")
