# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Clusters and pools as the modules return them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict
from datetime import datetime
from pathlib import Path

from .._model.health import State
from .._model.marks import Note, Slot, mark_of
from .._model.observation import BackupFacts, Observation
from .._model.resources import CONTROL_PLANE
from .._model.snapshot import Record
from .._model.versions import support_note
from .._plan.cluster.balancer_faults import balancer_faults
from .._plan.cluster.security import spelt
from .._plan.common.context import Context
from .._plan.common.infrastructure import BALANCED, EXTERNAL, ON_MACHINE, VIP, Infrastructure
from .._plan.machine.state import MachineDiff
from .._plan.orphans import orphans
from .._plan.pool.server_group import groups_of, per_host
from .._spec.backups import BackupsSpec
from .._spec.pool import BASTION, PoolSpec
from .._spec.problems import nearest
from .._spec.rules import Rule
from .balancers import describe_balancer
from .machines import describe_machine, describe_with_drift, kept_volumes, machine_faults, need_images
from .ssh import ssh_config

_API_MODES = {BALANCED: "load_balancer", VIP: "vip", ON_MACHINE: "machine", EXTERNAL: "external"}
_ROLE_ORDER = {BASTION: 0, CONTROL_PLANE: 1}


def describe_infrastructure(ctx: Context, infra: Infrastructure) -> Record:
    """`infra` must be the cluster as it stands, not as a plan would leave it."""
    router, noted = ctx.owned.one("router", "router"), infra.note(Note.ROUTER)
    users_router = (each["id"] for each in ctx.snapshot.all("router") if noted and each["id"].startswith(noted))
    return {
        "name": ctx.cluster,
        "location": ctx.snapshot.location,
        "api_mode": _API_MODES.get(infra.api_mode),
        "api_address": infra.api_address,
        "api_private_address": infra.private_api_address,
        "api_port": next(iter(infra.api_ports), None),
        "network_id": infra.network["id"] if infra.network else None,
        "subnet_ids": [subnet["id"] for subnet in infra.subnets],
        "router_id": router.id if router else next(users_router, None),
        "security_group_ids": {role: found for role in infra.groups if (found := infra.managed_group(role))},
        "load_balancer_id": infra.balancer.resource.id if infra.balancer else None,
        "load_balancers": [describe_balancer(ctx, each) for each in infra.balancers],
        "vip_port_id": infra.vip.id if infra.vip else None,
        "floating_ip_id": infra.floating_ip["id"] if infra.floating_ip else None,
        "tags": list(infra.tags or ()),
        "protected": bool(infra.note(Note.PROTECTED)),
        "kubernetes": _describe_kubernetes(infra) if infra.note(Note.POD_CIDR) else None,
    }


def _describe_kubernetes(infra: Infrastructure) -> Record:
    return {
        "network": infra.note(Note.POD_NETWORK),
        "pod_cidr": infra.note(Note.POD_CIDR),
        "service_cidr": infra.note(Note.SERVICE_CIDR),
        "initialised": bool(infra.note(Note.INITIALISED)),
    }


def with_kubernetes(
    cluster: Record, seen: Observation, kubeconfig: Path, lacks: list[str], backups: BackupsSpec | None
) -> Record:
    """Adds what only Kubernetes itself can tell."""
    nodes = {id_: {"name": each.name, "ready": each.ready, "version": each.version} for id_, each in seen.nodes.items()}
    facts = seen.machines.values()
    known = {
        "version": seen.version,
        "support": seen.version and support_note(seen.version, seen.time.date()),
        "lacks": lacks,
        "kubeconfig": str(kubeconfig),
        "unreadable": seen.unknown,
        "certificates_expire": _first(each.certificates_expire for each in facts),
        "authorities_expire": _first(each.authority_expires for each in facts),
        "kubelet_certificates_expire": _first(each.signed_until for each in seen.nodes.values()),
        "etcd": seen.etcd
        and {
            "members": list(map(asdict, seen.etcd.members)),
            "alarms": list(seen.etcd.alarms),
            "size": max((each.total for each in seen.etcd_sizes), default=None),
            "quota": seen.etcd_quota or None,
        },
        "backups": _describe_backups(seen.backup, backups),
    }
    return cluster | {
        "kubernetes": cluster["kubernetes"] and cluster["kubernetes"] | known,
        "machines": [machine | {"node": nodes.get(machine["id"])} for machine in cluster["machines"]],
    }


def _describe_backups(held: BackupFacts, spec: BackupsSpec | None) -> Record | None:
    if not (spec and held.is_listed) or held.unlisted:
        return None
    last, every = held.last, int(spec.every.total_seconds())
    return {"last": last and last.name, "created": last and last.created.isoformat(), "every": every}


def _first(times: Iterable[datetime | None]) -> str | None:
    return min((each.isoformat() for each in times if each), default=None)


def describe_pool(ctx: Context, name: str, machines: list[Record], spec: PoolSpec | None) -> Record:
    group = max(groups_of(ctx, name), key=lambda each: len(each["members"]), default={})
    hosts = defaultdict(list)
    for machine in machines if group.get("policy") == "soft-anti-affinity" else ():
        hosts[machine["host_id"]].append(machine["name"])
    return {
        "name": name,
        "id": group.get("id"),
        "policy": group.get("policy", "none"),
        "max_server_per_host": per_host(group) if group.get("policy") == "anti-affinity" else None,
        "role": next((machine["role"] for machine in machines), spec.role if spec else None),
        "size": sum(bool(machine["id"]) for machine in machines),
        "target_size": spec.size if spec and not spec.autoscale else None,
        "min_size": spec.min_size if spec else None,
        "max_size": spec.max_size if spec else None,
        "ready": sum(machine["healthy"] for machine in machines),
        "unproven": sum(machine["healthy"] and not machine["proven"] for machine in machines),
        "working": sum(machine["health"] == State.WORKING for machine in machines),
        "outdated": sum(machine["needs_update"] for machine in machines),
        "sharing_a_host": [names for host, names in hosts.items() if host and len(names) > 1],
    }


def describe_cluster(
    ctx: Context, infra: Infrastructure, diffs: Mapping[Slot, MachineDiff], specs: Mapping[str, PoolSpec]
) -> Record:
    """All of it. Drift is known only for the machines that a definition was compared with."""
    ctx.owned.need("server_group", "router")
    current = ctx.owned.machines()
    need_images(ctx, current)
    machines = [
        describe_with_drift(ctx, infra, diffs[each.slot]) if each.slot in diffs else describe_machine(ctx, infra, each)
        for each in current
        if each.server or each.being_replaced
    ]
    machines.sort(key=lambda machine: _ROLE_ORDER.get(machine["role"], len(_ROLE_ORDER)))
    names = [*(machine["pool"] for machine in machines), *specs, *(g["name"].partition("/")[2] for g in groups_of(ctx))]
    by_pool = defaultdict(list)
    for machine in machines:
        by_pool[machine["pool"]].append(machine)
    stray = [resource for resources in orphans(ctx, current, diffs).values() for resource in resources]
    return describe_infrastructure(ctx, infra) | {
        "pools": [
            describe_pool(ctx, name, by_pool[name], specs.get(name)) for name in dict.fromkeys(filter(None, names))
        ],
        "machines": machines,
        "bastion": next((machine for machine in machines if machine["role"] == BASTION), None),
        "kept_volumes": kept_volumes(ctx),
        "orphans": [
            {"kind": each.kind, "id": each.id, "name": each.name, "machine": each.mark.slot.name} for each in stray
        ],
        "faults": [
            *(fault for each in infra.balancers for fault in balancer_faults(ctx, each, with_health=True)),
            *machine_faults(ctx, current),
        ],
        "foreign_rules": list(_foreign_rules(ctx, infra)),
        "ssh_config": ssh_config(machines),
    }


def _foreign_rules(ctx: Context, infra: Infrastructure) -> Iterator[Record]:
    """Neutron itself gives each new group the two that let everything out."""
    names = {each["id"]: each["name"] for each in ctx.snapshot.all("security_group")}
    for group in infra.groups.values():
        unmarked = (each for each in group.record["security_group_rules"] if not mark_of("security_group_rule", each))
        rules = ((Rule.of(each), each) for each in unmarked)
        found = [
            {"group": group.name, "rule": spelt(names, rule), "id": record["id"]}
            for rule, record in rules
            if rule.body() != {"direction": "egress", "ethertype": rule.ether_type}
        ]
        yield from sorted(found, key=lambda each: each["rule"])


def no_such_cluster(ctx: Context) -> str:
    records = ((kind, each) for kind in ("security_group", "server") for each in ctx.snapshot.all(kind))
    names = {mark.slot.cluster for kind, record in records if (mark := mark_of(kind, record))} - {ctx.cluster}
    return f"There is no such cluster as {ctx.cluster} in this project; {nearest(ctx.cluster, names, 10)}."
