# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The API's load balancer. Members and monitors cannot carry a mark; they are ours through their pool."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from ..._model.kinds import BALANCER, KINDS, NETWORK
from ..._model.marks import Note
from ..._model.resources import Resource
from ..._model.snapshot import Query, Record
from ..._model.steps import Await, Create, Delete, Operation, Send, is_later, later
from ..._spec.cluster import ApiSpec
from ..._spec.problems import nearest
from ..common.context import Context
from ..common.infrastructure import Balancer, Infrastructure
from ..common.ledger import Sources, settle
from ..common.marked import described
from .balancer_faults import FAIL_OVER, balancer_faults

OVN = "ovn"
DEFAULT_IDLE_TIMEOUT = 3600  # Octavia's 50 s would cut `kubectl logs -f` and `exec`
_MONITOR = {"type": "TCP", "delay": 10, "timeout": 5, "max_retries": 5, "max_retries_down": 3}
_QUICK_MONITOR = {"delay": 3, "timeout": 3, "max_retries": 1}
# An API server opens its port long before it serves. It answers 401 where anonymous requests are turned off.
_READYZ_MONITOR = {"type": "HTTPS", "http_method": "GET", "url_path": "/readyz", "expected_codes": "200,401"}


def plan_balancer(ctx: Context, api: ApiSpec, infra: Infrastructure, always_allowed: list[str], tags: Sources) -> None:
    if not infra.api_subnet or not ctx.lookup.has_service(BALANCER, "api.load_balancer"):
        return
    allowed = None if api.allowed_cidrs is None else [*api.allowed_cidrs, *always_allowed] if api.allowed_cidrs else []
    current = ctx.owned.one("load_balancer", "balancer")
    if not current:
        _create(ctx, api, infra, infra.api_subnet, allowed, always_allowed, tags)
        return
    balancer = infra.balancer = Balancer(current)
    if api.provider and api.provider != current.record["provider"]:
        ctx.plan.refuse("api.provider", f"the load balancer uses {current.record['provider']}, and that cannot change")
    if current.record["provider"] == OVN:
        allowed = []
    if current.record["provisioning_status"] not in ("ACTIVE", "ERROR"):
        _await_settled(ctx, balancer)
    ctx.snapshot.need(ctx.snapshot.listing(kind) for kind in ("listener", "balancer_pool"))
    _plan_tags(ctx, balancer, tags)
    listeners = _listeners(ctx, balancer)
    # A port added later is as closed as the others, even if the option is omitted this time.
    inherited = next((each.record.get("allowed_cidrs") for each in listeners.values()), None)
    for port in [port for port in listeners if port not in infra.api_ports]:
        _change(
            ctx, balancer, "delete", "listener", listeners[port].name, Delete(listeners[port].id), "no longer asked for"
        )
        del listeners[port]
    for pool in ctx.owned.all("balancer_pool"):
        if int(pool.label) not in infra.api_ports:
            _change(ctx, balancer, "delete", "balancer_pool", pool.name, Delete(pool.id), "no longer asked for")
    for port in infra.api_ports:
        sources = allowed
        if allowed is None and port not in listeners:
            sources = inherited or _last_resort(ctx, infra, always_allowed)
        _plan_listener(ctx, api, infra, balancer, port, sources)
    plan_members(ctx, infra)
    for fault in balancer_faults(ctx, infra, with_health=False):
        ctx.plan.warn(fault)


def listed_sources(ctx: Context, infra: Infrastructure) -> set[str]:
    listeners = _listeners(ctx, infra.balancer).values() if infra.balancer else ()
    return {cidr for each in listeners for cidr in each.record.get("allowed_cidrs") or ()}


def _last_resort(ctx: Context, infra: Infrastructure, always_allowed: list[str]) -> list[str]:
    """The listeners were the only record of the user's sources. A restricted API must not come back open."""
    if not infra.note(Note.API_RESTRICTED):
        return []
    ctx.plan.warn("The API's listeners are made again, and admit only the cluster: give api.allowed_cidrs again.")
    return always_allowed


def _provider(ctx: Context, api: ApiSpec) -> tuple[str | None, bool]:
    """The one that a new balancer gets, as far as it matters, and whether that is known. Octavia hides its default."""
    names = [each["name"] for each in ctx.snapshot.all("provider")]
    if api.provider and api.provider not in names:
        ctx.plan.refuse("api.provider", f"Octavia has no provider {api.provider!r}; {nearest(api.provider, names)}")
    if api.provider or OVN not in names:
        return api.provider, True
    return (OVN, True) if names == [OVN] else (None, False)


def _create(
    ctx: Context,
    api: ApiSpec,
    infra: Infrastructure,
    subnet: Record,
    allowed: list[str] | None,
    always_allowed: list[str],
    tags: Sources,
) -> None:
    provider, known = _provider(ctx, api)
    if provider == OVN:
        allowed = []
    elif allowed is None:
        allowed = _last_resort(ctx, infra, always_allowed)
    if not known and api.allowed_cidrs and infra.note(Note.UNMANAGED):
        ctx.plan.warn(
            "If this cloud's default provider is ovn, it refuses api.allowed_cidrs: name one in api.provider."
        )
    name, change = f"{ctx.cluster}-api", settle((), tags, {})
    mark = ctx.mark("balancer").noting(change.notes)
    listeners = [
        _listener_body(ctx, api, port, allowed, provider)
        | {
            "default_pool": _pool_body(ctx, port, provider)
            | {"healthmonitor": _monitor_body(ctx, infra, port, provider)}
        }
        for port in infra.api_ports
    ]
    body = {"name": name, "description": described(ctx, name, mark), "vip_subnet_id": subnet["id"]}
    optional = {"vip_address": infra.note(Note.API_FIXED_IP), "provider": provider, "tags": change.add}
    body |= {"listeners": listeners} if known else {}  # else the next round sees which provider it got
    body |= {key: value for key, value in optional.items() if value}
    uses = {f"{BALANCER}:{each}": len(listeners) for each in ("listener", "pool", "healthmonitor")}
    uses |= {f"{NETWORK}:port": 1, f"addresses:{subnet['id']}": 1}
    ports = ", ".join(map(str, infra.api_ports))
    reason = f"missing; with a listener, a pool and a monitor for {ports}"
    # Amphorae learn their routes when they start, so the router comes first.
    after = ctx.routes[subnet["id"]].after if subnet["id"] in ctx.routes else ()
    key = ctx.plan.add("create", "load_balancer", name, Create(body), reason, uses=uses, after=after)
    made = {field: later(key, field) for field in ("id", "vip_address", "vip_port_id")}
    infra.balancer = Balancer(Resource("load_balancer", mark, body | made), listeners={})
    _await_settled(ctx, infra.balancer)
    plan_members(ctx, infra)


def _listeners(ctx: Context, balancer: Balancer) -> dict[int, Resource]:
    if balancer.listeners is None:
        balancer.listeners = {int(resource.label): resource for resource in ctx.owned.all("listener")}
    return balancer.listeners


def _listener_body(ctx: Context, api: ApiSpec, port: int, allowed: list[str] | None, provider: str | None) -> Record:
    name = f"{ctx.cluster}-api-{port}"
    body: Record = {"name": name, "description": str(ctx.mark(f"listener:{port}"))}
    body |= {"protocol": "TCP", "protocol_port": port} | ({"allowed_cidrs": sorted(set(allowed))} if allowed else {})
    if provider != OVN:  # which keeps no connections of its own
        body |= _timeouts(api.idle_timeout or DEFAULT_IDLE_TIMEOUT)
    return body


def _timeouts(seconds: int) -> Record:
    return dict.fromkeys(("timeout_client_data", "timeout_member_data"), seconds * 1000)


def _pool_body(ctx: Context, port: int, provider: str | None) -> Record:
    algorithm = "SOURCE_IP_PORT" if provider == OVN else "ROUND_ROBIN"
    name, description = f"{ctx.cluster}-api-{port}", str(ctx.mark(f"pool:{port}"))
    return {"name": name, "description": description, "protocol": "TCP", "lb_algorithm": algorithm}


def _monitor_body(ctx: Context, infra: Infrastructure, port: int, provider: str | None) -> Record:
    body = {"name": f"{ctx.cluster}-api-{port}", **_MONITOR}
    if infra.note(Note.POD_CIDR) and port == infra.api_ports[0]:  # we install what listens there
        body |= _QUICK_MONITOR | ({} if provider == OVN else _READYZ_MONITOR)
    return body


def _plan_listener(
    ctx: Context, api: ApiSpec, infra: Infrastructure, balancer: Balancer, port: int, allowed: list[str] | None
) -> None:
    name, provider = f"{ctx.cluster}-api-{port}", balancer.resource.record["provider"]
    listeners = _listeners(ctx, balancer)
    pool = ctx.owned.one("balancer_pool", f"pool:{port}")
    if pool:
        pool_id = pool.id
    else:
        body = _pool_body(ctx, port, provider) | {"loadbalancer_id": balancer.resource.id}
        pool_id = later(_change(ctx, balancer, "create", "balancer_pool", name, Create(body)))
    if not pool or not pool.record.get("healthmonitor_id"):
        monitor = Create(_monitor_body(ctx, infra, port, provider) | {"pool_id": pool_id})
        _change(ctx, balancer, "create", "monitor", name, monitor)
    if port not in listeners:
        body = _listener_body(ctx, api, port, allowed, provider)
        body |= {"loadbalancer_id": balancer.resource.id, "default_pool_id": pool_id}
        key = _change(ctx, balancer, "create", "listener", name, Create(body))
        listeners[port] = Resource(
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
        listeners[port] = Resource("listener", listener.mark, listener.record | body)


def readmit(ctx: Context, infra: Infrastructure, old: Collection[str], new: Collection[str]) -> list[int]:
    """Swap the bastion's address on the listeners that admit only some."""
    balancer, start = infra.balancer, len(ctx.plan.steps)
    if balancer and infra.note(Note.API_RESTRICTED):
        for port, listener in list(_listeners(ctx, balancer).items()):
            if cidrs := listener.record.get("allowed_cidrs"):
                _update_listener(ctx, balancer, port, {}, (set(cidrs) - set(old)) | set(new) or cidrs)
    return ctx.plan.since(start)


def plan_members(ctx: Context, infra: Infrastructure) -> tuple[int, ...]:
    """Make the control plane the members of every pool. Returns the steps after which that holds."""
    balancer, start = infra.balancer, len(ctx.plan.steps)
    if not balancer or not infra.api_subnet:
        return ()
    desired = {(slot.name, address) for slot, address in infra.backends.items()}
    if is_later(balancer.resource.id):  # its pools' ids are known only in the next round
        pool = f"{ctx.cluster}-api-{infra.api_ports[0]}"
        for name, address in sorted(desired - balancer.members.get("", set())):
            ctx.plan.foresee("create", "member", name, f"missing in {pool}")
            balancer.members.setdefault("", set()).add((name, address))
        return ()
    pools = {port: each.record.get("default_pool_id") for port, each in _listeners(ctx, balancer).items()}
    queries = {pool: Query.of("member", pool=pool) for pool in pools.values() if pool and not is_later(pool)}
    ctx.snapshot.need(queries.values())
    for port, pool_id in pools.items():
        found = ctx.snapshot.read(queries[pool_id]) if pool_id in queries else []
        current = balancer.members.setdefault(pool_id or "", {(each["name"], each["address"]) for each in found})
        if pool_id and current != desired:
            _replace_members(ctx, infra, balancer, port, pool_id, desired)
    return tuple(ctx.plan.since(start))


def plan_serving(ctx: Context, infra: Infrastructure, machines: Collection[str], *, serving: bool) -> None:
    """Turns their members on or off, which the monitor would take several checks to do."""
    if not (balancer := infra.balancer):
        return
    for pool in filter(None, (each.record.get("default_pool_id") for each in _listeners(ctx, balancer).values())):
        for member in ctx.snapshot.read(Query.of("member", pool=pool)):
            if member["name"] in machines and member["admin_state_up"] != serving:
                send = Send(
                    "PUT", f"/lbaas/pools/{pool}/members/{member['id']}", {"member": {"admin_state_up": serving}}
                )
                _change(
                    ctx, balancer, "update", "member", member["name"], send, "turned on" if serving else "turned off"
                )


def _replace_members(
    ctx: Context, infra: Infrastructure, balancer: Balancer, port: int, pool_id: str, desired: set[tuple[str, str]]
) -> None:
    current = balancer.members[pool_id]
    subnet_id = (infra.api_subnet or {})["id"]
    members = [
        {"name": name, "address": ip, "protocol_port": port, "subnet_id": subnet_id} for name, ip in sorted(desired)
    ]
    changes: Mapping[str, set[tuple[str, str]]] = {"add": desired - current, "remove": current - desired}
    reason = "; ".join(
        f"{verb} {', '.join(sorted(name or ip for name, ip in who))}" for verb, who in changes.items() if who
    )
    send = Send("PUT", f"/lbaas/pools/{pool_id}/members", {"members": members})
    uses = dict.fromkeys(KINDS["member"].uses, len(desired) - len(current))
    _change(ctx, balancer, "update", "member", f"{ctx.cluster}-api-{port}", send, reason, uses)
    balancer.members[pool_id] = desired


def _plan_tags(ctx: Context, balancer: Balancer, tags: Sources) -> None:
    resource = balancer.resource
    current = resource.record.get("tags") or []
    change = settle(current, tags, resource.mark.notes)
    mark = resource.mark.noting(change.notes)
    if change.add or change.remove or mark != resource.mark:
        kept = [tag for tag in current if tag not in change.remove]
        body = {"loadbalancer": {"tags": kept + change.add, "description": described(ctx, resource.name, mark)}}
        _change(
            ctx,
            balancer,
            "update",
            "load_balancer",
            resource.name,
            Send("PUT", f"/lbaas/loadbalancers/{resource.id}", body),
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
    uses: Mapping[str, int] | None = None,
) -> int:
    resource = balancer.resource
    if resource.record.get("provisioning_status") == "ERROR":
        ctx.plan.refuse(
            "api.load_balancer",
            f"{resource.name} is in ERROR, so Octavia would refuse to {action} the {kind.replace('_', ' ')} {name} "
            f"({reason}). {FAIL_OVER}",
        )
    with ctx.plan.about(None):
        if not balancer.ready and resource.record["provisioning_status"] != "ACTIVE":
            _await_settled(ctx, balancer)
        key = ctx.plan.add(action, kind, name, operation, reason, after=balancer.ready, uses=uses)
        _await_settled(ctx, balancer, key)
    return key


def _await_settled(ctx: Context, balancer: Balancer, *after: int) -> None:
    resource = balancer.resource
    goal = Await(resource.id, ("ACTIVE",), KINDS["load_balancer"].failed)
    balancer.ready = (ctx.plan.wait("load_balancer", resource.name, goal, after=after, advice=("ERROR", FAIL_OVER)),)
