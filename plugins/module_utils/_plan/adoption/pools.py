# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Which servers are adopted, and as which machines."""

from __future__ import annotations

import itertools
import re

from ..._model.marks import Slot, mark_of
from ..._model.resources import CONTROL_PLANE
from ..._model.snapshot import Record
from ..._spec.adoption import AdoptionSpec
from ..._spec.pool import BASTION
from ..._spec.problems import nearest
from ..common.context import Context
from .inventory import FoundMachine, Inventory
from .origins import CAPO, Origin, origin_of

_SETTLED = ("ACTIVE", "SHUTOFF", "PAUSED", "SUSPENDED")  # Nova takes metadata in no other state
Pools = dict[tuple[str, str], list[Record]]  # servers, by their pool's name and role


def choose_machines(ctx: Context, spec: AdoptionSpec, found: Inventory) -> tuple[list[FoundMachine], str | None]:
    """The bastion, the control plane and the workers, and the tool that made them if it shows."""
    servers = sorted(ctx.snapshot.all("server"), key=lambda each: (each["name"], each["id"]))
    origins = {each["id"]: origin for each in servers if (origin := _origin(ctx, each))}
    pools = _named(ctx, spec, servers) if spec.pools else _proposed(ctx, found, servers, origins)
    if spec.bastion:
        pools[BASTION, BASTION] = _bastion(ctx, spec.bastion, servers)
    _check(ctx, pools)
    order = sorted(pools, key=lambda each: ({BASTION: 0, CONTROL_PLANE: 1}.get(each[1], 2), each[0]))
    machines = [machine for pool, role in order for machine in _numbered(ctx, pool, role, pools[pool, role])]
    tools = (origins[each.server["id"]].tool for each in machines if each.server["id"] in origins)
    return machines, next(tools, None)


def _origin(ctx: Context, server: Record) -> Origin | None:
    ports, groups = ctx.snapshot.by("port", "device_id").get(server["id"], []), ctx.snapshot.by("security_group", "id")
    names = [
        group["name"] for port in ports for id_ in port.get("security_groups") or () for group in groups.get(id_, ())
    ]
    return origin_of(server, ports, names)


def _named(ctx: Context, spec: AdoptionSpec, servers: list[Record]) -> Pools:
    pools: Pools = {}
    for pool in spec.pools:
        pools[pool.name, pool.role] = [each for each in servers if pool.servers and pool.servers.search(each["name"])]
        if pool.servers and not pools[pool.name, pool.role]:
            hint = nearest(pool.servers.pattern, (each["name"] for each in servers))
            ctx.plan.refuse(f"{pool.where}.servers", f"{pool.servers.pattern!r} matches no server; {hint}")
    return pools


def _proposed(ctx: Context, found: Inventory, servers: list[Record], origins: dict[str, Origin]) -> Pools:
    def listed(chosen: list[Origin]) -> list[str]:
        return sorted({f"{each.cluster} ({each.tool})" for each in chosen})

    fitting = [each for each in origins.values() if each.is_of(ctx.cluster)]
    # CAPO's bare name may well be that of a cluster which older servers show with its namespace.
    if any(each.tool != CAPO for each in fitting):
        fitting = [each for each in fitting if each.cluster == ctx.cluster] or fitting
    if len(listed(fitting)) != 1:
        what = "Several clusters have" if fitting else "No cluster of CAPO, kOps or Kubespray has"
        known = ", ".join(listed(fitting or list(origins.values()))) or "none"
        ctx.plan.refuse(
            "name", f"{what} the name {ctx.cluster}; there are: {known}. Give one whole, or name the pools yourself"
        )
        return {}
    pools: Pools = {}
    whole = fitting[0].cluster
    if doubtful := [each for each in origins.values() if each.cluster != whole and _may_be_one(fitting[0], each)]:
        ctx.plan.refuse(
            "name",
            f"nothing shows whether the servers of {doubtful[0].cluster} belong to {whole}; name the pools yourself",
        )
    for server in (each for each in servers if each["id"] in origins):
        origin = origins[server["id"]]
        if (origin.tool, origin.cluster) != (fitting[0].tool, fitting[0].cluster):
            continue
        if not origin.role:
            found.leave("server", server, "it is no control-plane node, worker or bastion")
        elif origin.role != BASTION:
            pools.setdefault((_pool_name(ctx, origin), origin.role), []).append(server)
        elif pools.setdefault((BASTION, BASTION), [server]) != [server]:
            found.leave("server", server, "a cluster has one bastion")
    return pools


def _may_be_one(chosen: Origin, other: Origin) -> bool:
    """With no managed groups, a newer CAPO's servers show only the bare name."""
    return chosen.tool == other.tool == CAPO and not other.by_groups and chosen.cluster.endswith(f"-{other.cluster}")


def _pool_name(ctx: Context, origin: Origin) -> str:
    """Fit for a node's name, and without the cluster's, which a machine's name starts with anyway."""
    words = origin.cluster.split("-")
    prefixes = (f"{'-'.join(words[start:])}-" for start in range(len(words)))
    prefix = next((each for each in (*prefixes, f"{ctx.cluster}-") if origin.pool.startswith(each)), "")
    name = re.sub("[^a-z0-9]+", "-", origin.pool.removeprefix(prefix).lower()).strip("-")
    return name if name not in ("", BASTION) else str(origin.role).replace("_", "-")


def _bastion(ctx: Context, name: str, servers: list[Record]) -> list[Record]:
    found = [each for each in servers if name in (each["name"], each["id"])]
    if not found:
        ctx.plan.refuse("bastion", f"there is no server {name!r}; {nearest(name, (each['name'] for each in servers))}")
    elif len(found) > 1:
        ctx.plan.refuse("bastion", f"{len(found)} servers are called {name}; give the id of one")
    return found[:1]


def _check(ctx: Context, pools: Pools) -> None:
    homes: dict[str, str] = {}
    roles: dict[str, str] = {}
    for (pool, role), servers in pools.items():
        if roles.setdefault(pool, role) != role:
            ctx.plan.refuse("pools", f"the servers of {pool} have two roles, so name the pools yourself")
        for server in servers:
            if homes.setdefault(server["id"], pool) != pool:
                ctx.plan.refuse("pools", f"the server {server['name']} matches both {homes[server['id']]} and {pool}")
            if server["status"] not in _SETTLED or server.get("locked"):
                state = "locked" if server.get("locked") else server["status"]
                ctx.plan.refuse("", f"The server {server['name']} is {state}, so Nova would take no mark for it.")


def _numbered(ctx: Context, pool: str, role: str, servers: list[Record]) -> list[FoundMachine]:
    """A server keeps the index that a stopped run gave it, or that its name would take from another machine."""
    if role == BASTION:
        return [FoundMachine(Slot.in_pool(ctx.cluster, BASTION), role, each) for each in servers]
    indexes: dict[str, int] = {}
    for server in sorted(servers, key=lambda each: not mark_of("server", each)):
        mark = mark_of("server", server)
        own = re.fullmatch(rf"{re.escape(ctx.cluster)}-{re.escape(pool)}-(0|[1-9][0-9]{{0,3}})", server["name"])
        index = mark.slot.index if mark else int(own[1]) if own else None
        if index is not None and index not in indexes.values():
            indexes[server["id"]] = index
    free = (index for index in itertools.count() if index not in indexes.values())
    machines = [
        FoundMachine(
            Slot.in_pool(ctx.cluster, pool, indexes[each["id"]] if each["id"] in indexes else next(free)), role, each
        )
        for each in servers
    ]
    return sorted(machines, key=lambda each: each.slot.order)
