# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Compares a whole plan with the quotas and the free addresses, before its first write."""

from __future__ import annotations

from collections import Counter, defaultdict

from ..._model.kinds import BALANCER, COMPUTE, KINDS, NETWORK, SERVICE_NAMES, VOLUME
from ..._model.snapshot import Query, Record
from .addresses import free_addresses
from .context import Context
from .lookup import shown

# Limits on each single thing, which a step states as `<what>:<amount>`.
_EACH = {"largest": (VOLUME, "per_volume_gigabytes"), "metadata": (COMPUTE, "metadata_items")}
_WAYS_OUT = {
    **dict.fromkeys(("instances", "port"), "lower a pool's size or max_surge"),
    **dict.fromkeys(("cores", "ram"), "lower a pool's size or max_surge, or choose a smaller flavor"),
    **dict.fromkeys(("server_groups", "server_group_members"), "give the pool policy: none"),
    **dict.fromkeys(("volumes", "gigabytes", "per_volume_gigabytes"), "ask for less in root_volume and data_volumes"),
    **dict.fromkeys(("volumes_", "gigabytes_"), "name another type in root_volume and data_volumes"),
    **dict.fromkeys(("network", "subnet", "router"), "name your own in network.network or network.router"),
    **dict.fromkeys(
        ("loadbalancer", "listener", "pool", "member"),
        "use api.vip in place of api.load_balancer, or ask for less in load_balancers",
    ),
    "floatingip": "set floating_ip: false in api, bastion, load_balancers and the pools' templates",
    "security_group_rule": "give fewer security.rules and allowed_cidrs",
}
_LEASE = {f"{NETWORK}:security_group": 1, f"{NETWORK}:security_group_rule": 2}


def check_capacity(ctx: Context, *, lease_held: bool) -> None:
    needs = _peak_needs(ctx)
    for key, amount in _LEASE.items() if not lease_held else ():
        needs[key] += amount if needs[key] else 0
    quotas = []
    for key, needed in (+needs).items():
        family, name = key.split(":", 1)
        if family == "addresses":
            _check_addresses(ctx, name, needed)
        elif family == "members":
            group = next((each for each in ctx.snapshot.all("server_group") if each["id"] == name), {})
            where = f" in {group['name']}" if group else ""
            quotas.append((COMPUTE, "server_group_members", needed, len(group.get("members", ())), where))
        else:
            quotas.append((*_EACH[family], int(name), 0, "") if family in _EACH else (family, name, needed, -1, ""))
    ctx.snapshot.need(Query("quota", id=service) for service, *rest in quotas)
    for service, name, needed, used, where in quotas:
        quota = _quota(ctx, service, name)
        if quota and quota["limit"] >= 0:
            now = used if used >= 0 else _used(ctx, name, quota)
            if now + needed > quota["limit"]:
                figures = f"needed {needed}, used {now}, limit {quota['limit']}"
                ctx.plan.refuse(
                    "", f"{SERVICE_NAMES[service]}'s quota {name} is too low{where}: {figures}. {_way_out(name)}"
                )


def _way_out(quota: str) -> str:
    advice = _WAYS_OUT.get(quota) or _WAYS_OUT.get(quota.partition("_")[0] + "_")
    return f"Have it raised{f', or {advice}' if advice else ''}."


def _peak_needs(ctx: Context) -> Counter[str]:
    """A replacement frees before it takes; what another machine frees may come too late to count."""
    by_machine: dict[object, Counter[str]] = defaultdict(Counter)
    for step in ctx.plan.steps:
        by_machine[step.machine].update(step.uses)
    by_machine[None].update(ctx.plan.expected_uses)
    total: Counter[str] = Counter()
    for needs in by_machine.values():
        total.update(+needs)
    return total


def _quota(ctx: Context, service: str, name: str) -> Record | None:
    quotas = ctx.snapshot.read(Query("quota", id=service))
    if quotas and "unreadable" in quotas[0]:
        ctx.plan.warn(
            f"{SERVICE_NAMES[service]}'s quotas could not be read, so were not checked: {quotas[0]['unreadable']}"
        )
        return None
    return next((quota for quota in quotas if quota["name"] == name), None)


def _used(ctx: Context, name: str, quota: Record) -> int:
    if quota["used"] is not None:
        return int(quota["used"])
    if name not in ("member", "healthmonitor"):  # the service does not say, so count them
        kind = next(each for each, api in KINDS.items() if api.quota == name)
        return len(ctx.snapshot.all(kind))
    pools = ctx.snapshot.all("balancer_pool") if BALANCER in ctx.snapshot.services else []
    return sum(len(pool["members"]) if name == "member" else bool(pool["healthmonitor_id"]) for pool in pools)


def _check_addresses(ctx: Context, subnet_id: str, needed: int) -> None:
    subnet = ctx.subnets.get(subnet_id) or next(each for each in ctx.snapshot.all("subnet") if each["id"] == subnet_id)
    free = free_addresses(ctx, subnet)
    if needed > free:
        name = shown(subnet) if "allocation_pools" in subnet else subnet["name"]
        ctx.plan.refuse(
            "", f"The subnet {name}, {subnet['cidr']}, is too small: {needed} addresses are needed, {free} are free."
        )
