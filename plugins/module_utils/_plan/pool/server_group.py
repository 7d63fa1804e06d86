# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""A pool's Nova server group. It can carry no mark but its name, `<cluster>/<pool>`."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from ..._model.kinds import COMPUTE
from ..._model.marks import Note
from ..._model.resources import CONTROL_PLANE
from ..._model.snapshot import Record
from ..._model.steps import Create, Delete, later
from ..._spec.pool import PoolSpec
from ..common.context import Context
from ..common.infrastructure import group_part


@dataclass(frozen=True)
class GroupChoice:
    """A group's policy and members are fixed, so a new policy means a second group until the pool has rolled."""

    policy: str | None  # None: not asked for, and no group stands
    per_host: int
    current: Record | None
    outdated: list[Record]

    def misplaces(self, server_id: str) -> bool:
        if any(server_id in group["members"] for group in self.outdated):
            return True
        return self.policy not in (None, "none") and not (self.current and server_id in self.current["members"])


def groups_of(ctx: Context, pool: str | None = None) -> list[Record]:
    """With no pool, those of the whole cluster."""
    by_pool = ctx.owned.server_groups
    if pool is None:
        return [group for groups in by_pool.values() for group in groups]
    return by_pool.get(pool, [])


def per_host(group: Record) -> int:
    return int((group.get("rules") or {}).get("max_server_per_host") or 1)


def choose_group(ctx: Context, spec: PoolSpec, role: str | None, *, has_machines: bool) -> GroupChoice:
    groups = sorted(groups_of(ctx, spec.name), key=lambda group: -len(group["members"]))
    policy, limit = spec.policy, spec.max_server_per_host
    if policy is None and groups:
        return GroupChoice(groups[0]["policy"], per_host(groups[0]), groups[0], [])
    if policy is None and not has_machines and role != "worker" and not (spec.template and spec.template.server_group):
        policy = "soft-anti-affinity"
    same = [each for each in groups if each["policy"] == policy and limit in (None, per_host(each))]
    if len([each for each in same if each["members"] and per_host(each) == per_host(same[0])]) > 1:
        names = " and ".join(each["id"] for each in same)
        ctx.plan.refuse("", f"The server groups {names} are both named {ctx.cluster}/{spec.name}: delete one.")
    current = same[0] if same else None
    return GroupChoice(policy, limit or 1, current, [each for each in groups if each is not current])


def plan_group(ctx: Context, spec: PoolSpec, choice: GroupChoice, *, needed: bool) -> str | None:
    """The id for new servers to join. A second group is made only when one is about to."""
    if choice.current:
        return str(choice.current["id"])
    if choice.policy in (None, "none") or not needed:
        return None
    name = f"{ctx.cluster}/{spec.name}"
    create = Create({"name": name, "policies": [choice.policy]})
    if choice.per_host > 1:
        if not ctx.snapshot.supports(COMPUTE, (2, 64)):
            ctx.plan.refuse(spec.at("max_server_per_host"), "needs Nova's microversion 2.64, which this cloud lacks")
        body = {"name": name, "policy": choice.policy, "rules": {"max_server_per_host": choice.per_host}}
        create = Create(body, microversion="2.64")
    reason = f"missing; {choice.policy}"
    return later(ctx.plan.add("create", "server_group", name, create, reason))


def remove_group(ctx: Context, group: Record, leaving: Collection[str], reason: str) -> list[str]:
    """Returns the members that keep it from going."""
    staying = [member for member in group["members"] if member not in leaving]
    if not staying:
        ctx.plan.add("delete", "server_group", group["name"], Delete(group["id"]), reason)
    return staying


def remove_groups(ctx: Context, pool: str | None, leaving: Collection[str], reason: str) -> None:
    for group in [*groups_of(ctx, pool), *(() if pool else _adopted_groups(ctx))]:
        if staying := remove_group(ctx, group, leaving, reason):
            ctx.plan.leftovers.append(f"the server group {group['name']}, which holds the servers {', '.join(staying)}")


def _adopted_groups(ctx: Context) -> list[Record]:
    """A group cannot be renamed, so the anchor names these."""
    anchor = ctx.owned.one("security_group", group_part(CONTROL_PLANE))
    starts = tuple(filter(None, anchor.mark.note(Note.SERVER_GROUPS).split(","))) if anchor else ()
    return [each for each in ctx.snapshot.all("server_group") if each["id"].startswith(starts)]
