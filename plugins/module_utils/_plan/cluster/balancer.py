# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""One load balancer, with a listener, a pool and a monitor for each port. A monitor is ours through its pool."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from ..._model.kinds import BALANCER, NETWORK
from ..._model.marks import Mark, Note, text_beside_mark
from ..._model.resources import Resource
from ..._model.snapshot import Record
from ..._model.steps import Create, Delete, Send, later
from ..._spec.balancers import OctaviaSpec
from ..._spec.problems import nearest
from ..common.context import Context
from ..common.infrastructure import Balancer
from ..common.ledger import Sources, settle
from ..common.marked import await_gone, described
from .octavia import OVN, await_settled, change, listeners_of, part_of, pools_of

DEFAULT_IDLE_TIMEOUT = 3600  # Octavia's 50 s would cut `kubectl logs -f`, `exec` and WebSockets
_MONITOR = {"type": "TCP", "delay": 10, "timeout": 5, "max_retries": 5, "max_retries_down": 3}
_QUICK_MONITOR = {"delay": 3, "timeout": 3, "max_retries": 1}
# An API server opens its port long before it serves. It answers 401 where anonymous requests are turned off.
_READYZ_MONITOR = {"type": "HTTPS", "http_method": "GET", "url_path": "/readyz", "expected_codes": "200,401"}
_UNWANTED = "no longer asked for"


@dataclass(frozen=True)
class DesiredBalancer:
    spec: OctaviaSpec
    label: str  # empty for the API's
    subnet: Record
    targets: Mapping[int, int]  # the members' port, by the listener's
    allowed: list[str] | None  # None: the listeners keep theirs, and a new one gets `allowed_anew`
    tags: Sources
    allowed_anew: list[str] = field(default_factory=list)
    address: str = ""
    protocol: str = "TCP"  # towards the members
    readyz_port: int | None = None  # on which we install an API server
    notes: Mapping[str, str | None] = field(default_factory=dict)
    after: tuple[int, ...] = ()  # the steps that its own record waits for

    def name(self, ctx: Context, port: int | None = None) -> str:
        return f"{ctx.cluster}-{self.label or 'api'}" + (f"-{port}" if port else "")


def plan_balancer(ctx: Context, desired: DesiredBalancer) -> Balancer:
    """Returns it as it will be. Its members are left to the caller."""
    current = ctx.owned.one("load_balancer", part_of("balancer", desired.label))
    if not current:
        return _create(ctx, desired)
    if current.deleting:
        successor = _create(ctx, replace(desired, after=(*desired.after, await_gone(ctx, current))))
        return replace(successor, earlier_ports=(current.record["vip_port_id"],))
    balancer = Balancer(current)
    _refuse_changes(ctx, desired.spec, current.record)
    if current.record["provisioning_status"] not in ("ACTIVE", "ERROR"):
        await_settled(ctx, balancer)
    listeners, pools = listeners_of(ctx, balancer), pools_of(ctx, balancer)
    _plan_own_record(ctx, balancer, desired)
    for port in [port for port in listeners if port not in desired.targets]:
        listener = listeners.pop(port)
        change(ctx, balancer, "delete", "listener", listener.name, Delete(listener.id), _UNWANTED)
    for port, pool in list(pools.items()):
        if port not in desired.targets or (desired.label and pool.record["protocol"] != desired.protocol):
            reason = "proxy_protocol" if port in desired.targets else _UNWANTED
            change(ctx, balancer, "delete", "balancer_pool", pool.name, Delete(pools.pop(port).id), reason)
    for port in desired.targets:
        _plan_listener(ctx, desired, balancer, port, _plan_pool(ctx, desired, balancer, port))
    return balancer


def provider_for(ctx: Context, spec: OctaviaSpec) -> tuple[str | None, bool]:
    """The one that a new balancer gets, as far as it matters, and whether that is known. Octavia hides its default."""
    names = [each["name"] for each in ctx.snapshot.all("provider")]
    if spec.provider and spec.provider not in names:
        hint = nearest(spec.provider, names)
        ctx.plan.refuse(f"{spec.where}.provider", f"Octavia has no provider {spec.provider!r}; {hint}")
    if spec.provider or OVN not in names:
        return spec.provider, True
    return (OVN, True) if names == [OVN] else (None, False)


def _flavor_id(ctx: Context, spec: OctaviaSpec) -> str | None:
    found = ctx.lookup.one("balancer_flavor", spec.flavor, lambda each: each["enabled"]) if spec.flavor else None
    return found["id"] if found else None


def _zone(ctx: Context, spec: OctaviaSpec) -> str | None:
    if zone := spec.availability_zone:
        zones = [each["name"] for each in ctx.snapshot.all("balancer_zone") if each["enabled"]]
        if zone not in zones:
            ctx.plan.refuse(f"{spec.where}.availability_zone", f"Octavia has no zone {zone!r}; {nearest(zone, zones)}")
    return zone


def _refuse_changes(ctx: Context, spec: OctaviaSpec, record: Record) -> None:
    for key in ("provider", "availability_zone"):
        if getattr(spec, key) not in (None, record.get(key)):
            ctx.plan.refuse(
                f"{spec.where}.{key}", f"the load balancer uses {record.get(key) or 'none'}, and that cannot change"
            )
    if spec.flavor:
        held = ctx.snapshot.by("balancer_flavor", "id").get(record["flavor_id"], [{"id": record["flavor_id"]}])[0]
        if not spec.flavor.matches(held):
            name = held.get("name") or held["id"] or "none"
            ctx.plan.refuse(spec.flavor.where, f"the load balancer uses {name}, and that cannot change")


def _create(ctx: Context, desired: DesiredBalancer) -> Balancer:
    spec, subnet_id, name = desired.spec, desired.subnet["id"], desired.name(ctx)
    provider, known = provider_for(ctx, spec)
    tags = settle((), desired.tags, {})
    mark = ctx.mark(part_of("balancer", desired.label)).noting({**desired.notes, **tags.notes})
    pools = {port: _pool_body(ctx, desired, port, provider) for port in desired.targets}
    listeners = [
        _listener_body(ctx, desired, port, provider)
        | {"default_pool": pool | {"healthmonitor": _monitor_body(ctx, desired, port, provider)}}
        for port, pool in pools.items()
    ]
    body = {"name": name, "description": described(ctx, name, mark), "vip_subnet_id": subnet_id}
    optional: Record = {"vip_address": desired.address, "provider": provider, "tags": tags.add}
    optional |= {"flavor_id": _flavor_id(ctx, spec), "availability_zone": _zone(ctx, spec)}
    optional["listeners"] = listeners if known else None  # else the next round sees which provider it got
    body |= {key: value for key, value in optional.items() if value}
    uses = {f"{BALANCER}:{each}": len(listeners) for each in ("listener", "pool", "healthmonitor")}
    uses |= {f"{NETWORK}:port": 1, f"addresses:{subnet_id}": 1}
    reason = f"missing; with a listener, a pool and a monitor for {', '.join(map(str, desired.targets))}"
    # Amphorae learn their routes when they start, so the router comes first.
    after = (*desired.after, *(ctx.routes[subnet_id].after if subnet_id in ctx.routes else ()))
    key = ctx.plan.add("create", "load_balancer", name, Create(body), reason, uses=uses, after=after)
    made = {each: later(key, each) for each in ("id", "vip_address", "vip_port_id")}
    planned = {
        port: Resource("balancer_pool", _pool_mark(ctx, desired, port), pool | {"id": later(key)})
        for port, pool in pools.items()
    }
    balancer = Balancer(Resource("load_balancer", mark, body | made), listeners={}, pools=planned)
    await_settled(ctx, balancer)
    return balancer


def _listener_body(ctx: Context, desired: DesiredBalancer, port: int, provider: str | None) -> Record:
    mark = ctx.mark(part_of("listener", desired.label, port))
    body: Record = {"name": desired.name(ctx, port), "description": str(mark), "protocol": "TCP", "protocol_port": port}
    if provider == OVN:  # which keeps neither a list nor connections of its own
        return body
    allowed = desired.allowed_anew if desired.allowed is None else desired.allowed
    body |= {"allowed_cidrs": sorted(set(allowed))} if allowed else {}
    return body | _timeouts(desired.spec.idle_timeout or DEFAULT_IDLE_TIMEOUT)


def _timeouts(seconds: int) -> Record:
    return dict.fromkeys(("timeout_client_data", "timeout_member_data"), seconds * 1000)


def _pool_notes(desired: DesiredBalancer, port: int) -> dict[str, str]:
    return {Note.TARGET_PORT: "" if desired.targets[port] == port else str(desired.targets[port])}


def _pool_mark(ctx: Context, desired: DesiredBalancer, port: int) -> Mark:
    return ctx.mark(part_of("pool", desired.label, port)).noting(_pool_notes(desired, port))


def _pool_body(ctx: Context, desired: DesiredBalancer, port: int, provider: str | None) -> Record:
    return {
        "name": desired.name(ctx, port),
        "description": str(_pool_mark(ctx, desired, port)),
        "protocol": desired.protocol,
        "lb_algorithm": "SOURCE_IP_PORT" if provider == OVN else "ROUND_ROBIN",
    }


def _monitor_body(ctx: Context, desired: DesiredBalancer, port: int, provider: str | None) -> Record:
    body = {"name": desired.name(ctx, port), **_MONITOR}
    if desired.label or port == desired.readyz_port:
        body |= _QUICK_MONITOR
    return body | (_READYZ_MONITOR if port == desired.readyz_port and provider != OVN else {})


def _plan_pool(ctx: Context, desired: DesiredBalancer, balancer: Balancer, port: int) -> str:
    name, provider, pools = desired.name(ctx, port), balancer.resource.record["provider"], pools_of(ctx, balancer)
    if not (pool := pools.get(port)):
        body = _pool_body(ctx, desired, port, provider) | {"loadbalancer_id": balancer.resource.id}
        made = change(ctx, balancer, "create", "balancer_pool", name, Create(body))
        pool = pools[port] = Resource("balancer_pool", _pool_mark(ctx, desired, port), body | {"id": later(made)})
    elif (mark := pool.mark.noting(_pool_notes(desired, port))) != pool.mark:
        send = Send("PUT", f"/lbaas/pools/{pool.id}", {"pool": {"description": _redescribed(ctx, pool, mark)}})
        change(ctx, balancer, "update", "balancer_pool", pool.name, send, "target_port")
        pools[port] = Resource(pool.kind, mark, pool.record)
    if not (pool.record.get("healthmonitor_id") or pool.adopted):
        monitor = Create(_monitor_body(ctx, desired, port, provider) | {"pool_id": pool.id})
        change(ctx, balancer, "create", "monitor", name, monitor)
    return pool.id


def _plan_listener(ctx: Context, desired: DesiredBalancer, balancer: Balancer, port: int, pool_id: str) -> None:
    provider, listeners = balancer.resource.record["provider"], listeners_of(ctx, balancer)
    if port in listeners:
        seconds = desired.spec.idle_timeout
        values = {"default_pool_id": pool_id} | (_timeouts(seconds) if seconds and provider != OVN else {})
        update_listener(ctx, balancer, port, values, None if provider == OVN else desired.allowed)
        return
    body = _listener_body(ctx, desired, port, provider)
    body |= {"loadbalancer_id": balancer.resource.id, "default_pool_id": pool_id}
    key = change(ctx, balancer, "create", "listener", body["name"], Create(body))
    mark = ctx.mark(part_of("listener", desired.label, port))
    listeners[port] = Resource("listener", mark, {"allowed_cidrs": None, **body, "id": later(key)})


def update_listener(
    ctx: Context, balancer: Balancer, port: int, values: Record, allowed: Collection[str] | None
) -> None:
    listeners = listeners_of(ctx, balancer)
    listener = listeners[port]
    body = {key: value for key, value in values.items() if listener.record.get(key) != value}
    if allowed is not None and set(allowed) != set(listener.record.get("allowed_cidrs") or ()):
        body["allowed_cidrs"] = sorted(set(allowed))
    if body:
        send = Send("PUT", f"/lbaas/listeners/{listener.id}", {"listener": body})
        change(ctx, balancer, "update", "listener", listener.name, send, ", ".join(body))
        listeners[port] = Resource("listener", listener.mark, listener.record | body)


def _redescribed(ctx: Context, resource: Resource, mark: Mark) -> str:
    return described(ctx, resource.name, mark, text_beside_mark(resource.record["description"]))


def _plan_own_record(ctx: Context, balancer: Balancer, desired: DesiredBalancer) -> None:
    resource = balancer.resource
    current = resource.record.get("tags") or []
    tags = settle(current, desired.tags, resource.mark.notes)
    mark = resource.mark.noting({**desired.notes, **tags.notes})
    if tags.add or tags.remove or mark != resource.mark:
        kept = [tag for tag in current if tag not in tags.remove]
        body = {"tags": kept + tags.add, "description": _redescribed(ctx, resource, mark)}
        send = Send("PUT", f"/lbaas/loadbalancers/{resource.id}", {"loadbalancer": body})
        reason = "tags" if tags.add or tags.remove else "settings"
        change(ctx, balancer, "update", "load_balancer", resource.name, send, reason, after=desired.after)
        balancer.resource = Resource(resource.kind, mark, resource.record | body)
