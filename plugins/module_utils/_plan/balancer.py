# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The API's load balancer. Members and monitors cannot carry a mark; they are ours through their pool."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from .._model.kinds import BALANCER, NETWORK
from .._model.marks import Note
from .._model.steps import Await, Create, Delete, Operation, Send, is_later, later
from .._model.world import Query, Record
from .._spec.cluster import ApiSpec
from .._spec.problems import nearest
from .context import Context
from .estate import Part
from .ledger import Sources, settle
from .marked import described
from .shared import Balancer, Shared

DEFAULT_IDLE_TIMEOUT = 3600  # Octavia's 50 s would cut `kubectl logs -f` and `exec`
_MONITOR = {"type": "TCP", "delay": 10, "timeout": 5, "max_retries": 5, "max_retries_down": 3}


def plan_balancer(ctx: Context, api: ApiSpec, shared: Shared, always_allowed: list[str], tags: Sources) -> None:
    if not shared.api_subnet or not ctx.lookup.has_service(BALANCER, "api.load_balancer"):
        return
    allowed = None if api.allowed_cidrs is None else [*api.allowed_cidrs, *always_allowed] if api.allowed_cidrs else []
    held = ctx.estate.one("load_balancer", "balancer")
    if not held:
        allowed = _last_resort(ctx, shared, always_allowed) if allowed is None else allowed
        _create(ctx, api, shared, shared.api_subnet, allowed, tags)
        return
    balancer = shared.balancer = Balancer(held)
    if api.provider and api.provider != held.record["provider"]:
        ctx.plan.refuse("api.provider", f"the load balancer uses {held.record['provider']}, and that cannot change")
    if held.record["provisioning_status"] != "ACTIVE":
        _await_settled(ctx, balancer)
    ctx.world.need(ctx.world.listing(kind) for kind in ("listener", "balancer_pool"))
    _plan_tags(ctx, balancer, tags)
    listeners = _listeners(ctx, balancer)
    # A port added later is as closed as the others, even if the option is omitted this time.
    inherited = next((each.record.get("allowed_cidrs") for each in listeners.values()), None)
    for port in [port for port in listeners if port not in shared.api_ports]:
        _change(
            ctx, balancer, "delete", "listener", listeners[port].name, Delete(listeners[port].id), "no longer asked for"
        )
        del listeners[port]
    for pool in ctx.estate.all("balancer_pool"):
        if int(pool.label) not in shared.api_ports:
            _change(ctx, balancer, "delete", "balancer_pool", pool.name, Delete(pool.id), "no longer asked for")
    for port in shared.api_ports:
        sources = allowed
        if allowed is None and port not in listeners:
            sources = inherited or _last_resort(ctx, shared, always_allowed)
        _plan_listener(ctx, api, shared, balancer, port, sources)
    plan_members(ctx, shared)


def _last_resort(ctx: Context, shared: Shared, always_allowed: list[str]) -> list[str]:
    """The listeners were the only record of the user's sources. A restricted API must not come back open."""
    if not shared.note(Note.API_RESTRICTED):
        return []
    ctx.plan.warn("The API's listeners are made again, and admit only the cluster: give api.allowed_cidrs again.")
    return always_allowed


def _create(
    ctx: Context, api: ApiSpec, shared: Shared, subnet: Record, allowed: list[str] | None, tags: Sources
) -> None:
    if api.provider and api.provider not in (names := [each["name"] for each in ctx.world.all("provider")]):
        ctx.plan.refuse("api.provider", f"Octavia has no provider {api.provider!r}; {nearest(api.provider, names)}")
    name, change = f"{ctx.cluster}-api", settle((), tags, {})
    mark = ctx.mark("balancer").noting(change.notes)
    listeners = [
        _listener_body(ctx, api, port, allowed, api.provider)
        | {"default_pool": _pool_body(ctx, port, api.provider) | {"healthmonitor": _monitor_body(ctx, port)}}
        for port in shared.api_ports
    ]
    body = {"name": name, "description": described(ctx, name, mark), "vip_subnet_id": subnet["id"]}
    optional = {"vip_address": shared.note(Note.API_FIXED_IP), "provider": api.provider, "tags": change.add}
    body |= {"listeners": listeners} | {key: value for key, value in optional.items() if value}
    uses = {f"{BALANCER}:{each}": len(listeners) for each in ("listener", "pool", "healthmonitor")}
    uses |= {f"{BALANCER}:loadbalancer": 1, f"{NETWORK}:port": 1, f"addresses:{subnet['id']}": 1}
    ports = ", ".join(map(str, shared.api_ports))
    reason = f"missing; with a listener, a pool and a monitor for {ports}"
    # Amphorae learn their routes when they start, so the router comes first.
    after = ctx.routes[subnet["id"]].after if subnet["id"] in ctx.routes else ()
    key = ctx.plan.add("create", "load_balancer", name, Create(body), reason, uses=uses, after=after)
    made = {field: later(key, field) for field in ("id", "vip_address", "vip_port_id")}
    shared.balancer = Balancer(Part("load_balancer", mark, body | made), listeners={})
    _await_settled(ctx, shared.balancer)
    plan_members(ctx, shared)


def _listeners(ctx: Context, balancer: Balancer) -> dict[int, Part]:
    if balancer.listeners is None:
        balancer.listeners = {int(part.label): part for part in ctx.estate.all("listener")}
    return balancer.listeners


def _listener_body(ctx: Context, api: ApiSpec, port: int, allowed: list[str] | None, provider: str | None) -> Record:
    name = f"{ctx.cluster}-api-{port}"
    body: Record = {"name": name, "description": str(ctx.mark(f"listener:{port}"))}
    body |= {"protocol": "TCP", "protocol_port": port} | ({"allowed_cidrs": sorted(set(allowed))} if allowed else {})
    if provider != "ovn":  # which keeps no connections of its own
        body |= _timeouts(api.idle_timeout or DEFAULT_IDLE_TIMEOUT)
    return body


def _timeouts(seconds: int) -> Record:
    return dict.fromkeys(("timeout_client_data", "timeout_member_data"), seconds * 1000)


def _pool_body(ctx: Context, port: int, provider: str | None) -> Record:
    algorithm = "SOURCE_IP_PORT" if provider == "ovn" else "ROUND_ROBIN"
    name, description = f"{ctx.cluster}-api-{port}", str(ctx.mark(f"pool:{port}"))
    return {"name": name, "description": description, "protocol": "TCP", "lb_algorithm": algorithm}


def _monitor_body(ctx: Context, port: int) -> Record:
    return {"name": f"{ctx.cluster}-api-{port}", **_MONITOR}


def _plan_listener(
    ctx: Context, api: ApiSpec, shared: Shared, balancer: Balancer, port: int, allowed: list[str] | None
) -> None:
    name, provider = f"{ctx.cluster}-api-{port}", balancer.part.record["provider"]
    listeners = _listeners(ctx, balancer)
    pool = ctx.estate.one("balancer_pool", f"pool:{port}")
    if pool:
        pool_id = pool.id
    else:
        body = _pool_body(ctx, port, provider) | {"loadbalancer_id": balancer.part.id}
        pool_id = later(_change(ctx, balancer, "create", "balancer_pool", name, Create(body), uses="pool"))
    if not pool or not pool.record.get("healthmonitor_id"):
        monitor = Create(_monitor_body(ctx, port) | {"pool_id": pool_id})
        _change(ctx, balancer, "create", "monitor", name, monitor, uses="healthmonitor")
    if port not in listeners:
        body = _listener_body(ctx, api, port, allowed, provider)
        body |= {"loadbalancer_id": balancer.part.id, "default_pool_id": pool_id}
        key = _change(ctx, balancer, "create", "listener", name, Create(body), uses="listener")
        listeners[port] = Part(
            "listener", ctx.mark(f"listener:{port}"), {"allowed_cidrs": None, **body, "id": later(key)}
        )
        return
    values = {"default_pool_id": pool_id} | (_timeouts(api.idle_timeout) if api.idle_timeout else {})
    _update_listener(ctx, balancer, port, values, allowed)


def _update_listener(
    ctx: Context, balancer: Balancer, port: int, values: Record, allowed: Collection[str] | None
) -> None:
    listeners = _listeners(ctx, balancer)
    listener = listeners[port]
    body = {key: value for key, value in values.items() if listener.record.get(key) != value}
    if allowed is not None and set(allowed) != set(listener.record.get("allowed_cidrs") or ()):
        body["allowed_cidrs"] = sorted(set(allowed))
    if body:
        send = Send("PUT", f"/lbaas/listeners/{listener.id}", {"listener": body})
        _change(ctx, balancer, "update", "listener", listener.name, send, ", ".join(body))
        listeners[port] = Part("listener", listener.mark, listener.record | body)


def readmit(ctx: Context, shared: Shared, old: Collection[str], new: Collection[str]) -> list[int]:
    """Swap the bastion's address on the listeners that admit only some."""
    balancer, start = shared.balancer, len(ctx.plan.steps)
    if balancer and shared.note(Note.API_RESTRICTED):
        for port, listener in list(_listeners(ctx, balancer).items()):
            if cidrs := listener.record.get("allowed_cidrs"):
                _update_listener(ctx, balancer, port, {}, (set(cidrs) - set(old)) | set(new) or cidrs)
    return ctx.plan.since(start)


def plan_members(ctx: Context, shared: Shared) -> tuple[int, ...]:
    """Make the control plane the members of every pool. Returns the steps after which that holds."""
    balancer, start = shared.balancer, len(ctx.plan.steps)
    if not balancer or not shared.api_subnet:
        return ()
    wanted = {(slot.name, address) for slot, address in shared.backends.items()}
    if is_later(balancer.part.id):  # its pools' ids are known only in the next round
        pool = f"{ctx.cluster}-api-{shared.api_ports[0]}"
        for name, address in sorted(wanted - balancer.members.get("", set())):
            ctx.plan.foreseen.append(
                {"action": "create", "kind": "member", "name": name, "reason": f"missing in {pool}"}
            )
            balancer.members.setdefault("", set()).add((name, address))
        return ()
    pools = {port: each.record.get("default_pool_id") for port, each in _listeners(ctx, balancer).items()}
    queries = {pool: Query.of("member", pool=pool) for pool in pools.values() if pool and not is_later(pool)}
    ctx.world.need(queries.values())
    for port, pool_id in pools.items():
        found = ctx.world.read(queries[pool_id]) if pool_id in queries else []
        held = balancer.members.setdefault(pool_id or "", {(each["name"], each["address"]) for each in found})
        if pool_id and held != wanted:
            _replace_members(ctx, shared, balancer, port, pool_id, wanted)
    return tuple(ctx.plan.since(start))


def _replace_members(
    ctx: Context, shared: Shared, balancer: Balancer, port: int, pool_id: str, wanted: set[tuple[str, str]]
) -> None:
    held = balancer.members[pool_id]
    subnet_id = (shared.api_subnet or {})["id"]
    members = [
        {"name": name, "address": ip, "protocol_port": port, "subnet_id": subnet_id} for name, ip in sorted(wanted)
    ]
    changes: Mapping[str, set[tuple[str, str]]] = {"add": wanted - held, "remove": held - wanted}
    reason = "; ".join(
        f"{verb} {', '.join(sorted(name or ip for name, ip in who))}" for verb, who in changes.items() if who
    )
    send = Send("PUT", f"/lbaas/pools/{pool_id}/members", {"members": members})
    _change(
        ctx, balancer, "update", "member", f"{ctx.cluster}-api-{port}", send, reason, "member", len(wanted) - len(held)
    )
    balancer.members[pool_id] = wanted


def _plan_tags(ctx: Context, balancer: Balancer, tags: Sources) -> None:
    part = balancer.part
    current = part.record.get("tags") or []
    change = settle(current, tags, part.mark.notes)
    mark = part.mark.noting(change.notes)
    if change.add or change.remove or mark != part.mark:
        kept = [tag for tag in current if tag not in change.remove]
        body = {"loadbalancer": {"tags": kept + change.add, "description": described(ctx, part.name, mark)}}
        _change(
            ctx,
            balancer,
            "update",
            "load_balancer",
            part.name,
            Send("PUT", f"/lbaas/loadbalancers/{part.id}", body),
            "tags",
        )


def _change(
    ctx: Context,
    balancer: Balancer,
    action: str,
    kind: str,
    name: str,
    operation: Operation,
    reason: str = "missing",
    uses: str = "",
    amount: int = 1,
) -> int:
    with ctx.plan.about(None):
        if not balancer.ready and balancer.part.record["provisioning_status"] != "ACTIVE":
            _await_settled(ctx, balancer)
        quota = {f"{BALANCER}:{uses}": amount} if uses else {}
        key = ctx.plan.add(action, kind, name, operation, reason, after=balancer.ready, uses=quota)
        _await_settled(ctx, balancer, key)
    return key


def _await_settled(ctx: Context, balancer: Balancer, *after: int) -> None:
    part = balancer.part
    advice = "Fail it over with `openstack loadbalancer failover`, or delete it and run again."
    seen = part.record if not after and part.record.get("provisioning_status") == "ERROR" else None
    goal = Await(part.id, ("ACTIVE",), ("ERROR",), seen=seen)
    balancer.ready = (ctx.plan.wait("load_balancer", part.name, goal, after=after, advice=("ERROR", advice)),)
