# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Finds the load balancer in front of an adopted control plane."""

from __future__ import annotations

from dataclasses import dataclass

from ..._model.kinds import BALANCER
from ..._model.marks import Note
from ..._model.snapshot import Query, Record
from ..cluster.octavia import part_of
from ..common.context import Context
from ..common.infrastructure import DEFAULT_API_PORT
from .inventory import Inventory


@dataclass(frozen=True)
class FoundBalancer:
    record: Record
    listeners: dict[int, Record]  # by port, the API's first
    pools: dict[int, Record]
    targets: dict[int, int]
    floating_ip: Record | None
    addresses: frozenset[str]  # its members'


def find_balancer(
    ctx: Context, found: Inventory, network_id: str, plane: set[str], nodes: set[str]
) -> FoundBalancer | None:
    """`plane` and `nodes` are the addresses of the control plane, and of all machines."""
    if BALANCER not in ctx.snapshot.services:
        return None
    for outage in ctx.snapshot.read(Query("outage", id=BALANCER)):
        ctx.plan.warn(f"Octavia could not be asked, so no load balancer is adopted. {outage['cause']}")
        return None
    candidates = []
    for balancer in ctx.snapshot.by("load_balancer", "vip_network_id").get(network_id, ()):
        queries = {each["id"]: Query.of("member", pool=each["id"]) for each in balancer["pools"]}
        ctx.snapshot.need(queries.values())
        members = {pool: ctx.snapshot.read(query) for pool, query in queries.items()}
        addresses = {each["address"] for listed in members.values() for each in listed}
        if not addresses & nodes:
            continue
        if balancer["name"].startswith("kube_service_"):
            found.leave("load_balancer", balancer, "it serves a Service, and stays the cloud controller's")
        elif addresses <= plane and (candidate := _read(ctx, balancer, members)):
            candidates.append(candidate)
        else:
            why = "it has other members than the control plane" if addresses - plane else "it is no plain TCP balancer"
            found.leave("load_balancer", balancer, f"{why}; keep its members up to date yourself")
    candidates.sort(key=lambda each: _rank(next(iter(each.listeners))))
    for other in candidates[1:]:
        if other.addresses.isdisjoint(candidates[0].addresses):
            ctx.plan.refuse(
                "",
                f"The load balancers {candidates[0].record['name']} and {other.record['name']} each lead to a part of "
                "the control plane, so these servers may be two clusters. Name the pools of one.",
            )
        found.leave("load_balancer", other.record, "the API has another; keep its members up to date yourself")
    return next(iter(candidates), None)


def _rank(port: int) -> tuple[bool, bool, int]:
    return port != DEFAULT_API_PORT, port != 443, port


def _read(ctx: Context, balancer: Record, members: dict[str, list[Record]]) -> FoundBalancer | None:
    """None unless each listener has a pool of its own, whose members share a port."""
    held = [record for each in balancer["listeners"] for record in ctx.snapshot.by("listener", "id")[each["id"]]]
    listeners = {each["protocol_port"]: each for each in sorted(held, key=lambda each: _rank(each["protocol_port"]))}
    pool_ids = {port: each["default_pool_id"] for port, each in listeners.items()}
    if sorted(map(str, pool_ids.values())) != sorted(members) or any(each["protocol"] == "UDP" for each in held):
        return None
    ports = {port: {each["protocol_port"] for each in members[pool]} or {port} for port, pool in pool_ids.items()}
    if any(len(each) > 1 for each in ports.values()):
        return None
    pools = {port: ctx.snapshot.by("balancer_pool", "id")[pool][0] for port, pool in pool_ids.items()}
    address = next(iter(ctx.snapshot.by("floating_ip", "port_id").get(balancer["vip_port_id"], ())), None)
    targets = {port: min(each) for port, each in ports.items()}
    addresses = frozenset(each["address"] for listed in members.values() for each in listed)
    return FoundBalancer(balancer, listeners, pools, targets, address, addresses)


def take_balancer(ctx: Context, found: Inventory, balancer: FoundBalancer) -> None:
    if balancer.record["provisioning_status"] == "ERROR":
        ctx.plan.refuse("", f"The load balancer {balancer.record['name']} is in ERROR, so Octavia would take no mark.")
    found.take("load_balancer", balancer.record, part_of("balancer", ""))
    for port, listener in balancer.listeners.items():
        target: dict[str, str] = {Note.TARGET_PORT: str(balancer.targets[port]) * (balancer.targets[port] != port)}
        found.take("listener", listener, part_of("listener", "", port))
        found.take("balancer_pool", balancer.pools[port], part_of("pool", "", port), notes=target)
