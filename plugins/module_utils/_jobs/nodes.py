# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Joins the work on a cluster's nodes to the engine, which knows the cloud."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from ipaddress import IPv4Network

from .._apply.engine import Engine, Job
from .._cloud import reads
from .._kubernetes.callbacks import Callbacks
from .._kubernetes.cluster import Cluster, Machine
from .._kubernetes.session import Session
from .._kubernetes.ssh.connections import Connections
from .._kubernetes.store.store import Store
from .._model.health import Server
from .._model.host_keys import stored_key
from .._model.marks import Note, Slot
from .._model.snapshot import Query
from .._plan.cluster.members import plan_pool_members, plan_serving
from .._plan.common import marked
from .._plan.common.context import Context
from .._plan.common.infrastructure import BY_NAME, FLOATING, PRIVATE, VIP, Infrastructure, read_infrastructure
from .._plan.machine.drift import ZONE
from .._plan.machine.keys import keys_note, plan_keys_note
from .._plan.machine.server import plan_host_keys
from .._plan.machine.upkeep import plan_port_notes, plan_power
from .._report.machines import addresses_of, provider_id_of
from .._report.ssh import routes
from .._spec.install import InstallSpec
from .._spec.nodes import NodeSettings
from .._spec.pool import BASTION
from .._spec.problems import Failure, Problems
from .cloud_access import CloudAccess


def cluster_of(
    ctx: Context, install: InstallSpec, pools: Mapping[str, NodeSettings], dns_name: str | None
) -> Cluster | None:
    """None until the cloud's side has an API address."""
    infra = read_infrastructure(ctx)
    subnet, private = infra.api_subnet, infra.private_api_address
    if not (install.kubernetes and infra.network and subnet and private and infra.api_ports) or ":" in private:
        return None
    # A cluster that has yet to get Kubernetes has no ranges, and nothing reads them.
    pods, services = (IPv4Network(infra.note(each) or 0) for each in (Note.POD_CIDR, Note.SERVICE_CIDR))
    machines = _machines_of(ctx, infra, install.ssh_user, pools)
    return Cluster(
        name=ctx.cluster,
        location=ctx.snapshot.location,
        life=infra.life,
        install=install,
        spec=install.kubernetes,
        identity=infra.identity,
        initialised=bool(infra.note(Note.INITIALISED)),
        force=ctx.run.force,
        machines=[each for each in machines if each.role != BASTION],
        bastion=next((each for each in machines if each.role == BASTION), None),
        control_plane=[slot.name for slot in sorted(infra.backends, key=lambda slot: slot.order)],
        servers=frozenset(each.server.id for each in ctx.owned.machines() if each.server and not each.deleted),
        subnet=IPv4Network(subnet["cidr"]),
        pods=pods,
        services=services,
        routed=bool(infra.routed_pods),
        mtu=infra.network.get("mtu") or 1500,
        private_address=private,
        address=infra.api_address or private,
        port=infra.api_ports[0],
        dns_name=dns_name,
        has_vip=infra.api_mode == VIP,
        adopted_host={PRIVATE: private, FLOATING: infra.api_address, BY_NAME: dns_name}.get(infra.note(Note.ENDPOINT)),
        was_adopted=bool(infra.note(Note.ENDPOINT)),
        region=ctx.snapshot.region or "",
    )


def _machines_of(
    ctx: Context, infra: Infrastructure, user: str | None, pools: Mapping[str, NodeSettings]
) -> list[Machine]:
    standing = {each.server.id: each for each in ctx.owned.machines() if each.server and not each.deleted}
    addresses = {id_: addresses_of(ctx, infra, each) for id_, each in standing.items()}
    hosts = (
        {
            "id": id_,
            "name": each.name,
            "role": each.note(Note.ROLE),
            "ssh_user": each.note(Note.SSH_USER),
            "host_key": stored_key(each.servers[0].record),
            "private_ip": addresses[id_].main,
            "floating_ip": addresses[id_].floating_ip,
        }
        for id_, each in standing.items()
    )
    machines = []
    for route in routes(hosts, user):
        current, own = standing[route.server_id], addresses[route.server_id]
        if not current.server:
            continue
        pool = current.slot.pool if current.slot.index is not None else ""
        machine = Machine(
            name=current.slot.name,
            server_name=current.name,
            id=route.server_id,
            route=route,
            role=current.note(Note.ROLE),
            pool=pool,
            status=Server.of(current).status,
            proven=current.proven,
            adopted=current.server.adopted,
            address=own.main or "",
            addresses=frozenset(own.private + own.public),
            zone=current.server.record.get(ZONE) or "",
            provider_id=provider_id_of(ctx, current) or "",
            settings=pools.get(pool),
            keys_note=keys_note(current),
        )
        machines.append(machine)
    return machines


def store_of(engine: Engine, cluster: str, install: InstallSpec) -> Store | None:
    return Store(cluster, install.backups, engine.cloud.http.login.for_swift) if install.backups else None


def job_on(engine: Engine, cluster: str, add_steps: Callable[[Context], None]) -> Job[None]:
    return Job(Slot(cluster), Query("server"), False, replace(engine.run, stage=None), Problems(), add_steps)


def context_of(engine: Engine, cluster: str) -> Context:
    return engine.plan(job_on(engine, cluster, lambda ctx: None), capacity=False)[0]


def _plan_membership(ctx: Context, machines: list[Machine], *, serving: bool) -> None:
    infra = read_infrastructure(ctx)
    for machine in machines:
        if serving:
            plan_pool_members(ctx, infra, machine.pool, {machine.name: machine.address}, ())
        else:
            plan_pool_members(ctx, infra, machine.pool, {}, [machine.name])


@contextmanager
def open_session(engine: Engine, cluster: Cluster, *, stores_keys: bool = False) -> Iterator[Session]:
    """`stores_keys` needs the lease. The host keys that it learns then go to the cloud, also after a failure."""
    turn = threading.Lock()  # each machine has a thread, and the engine has one snapshot

    def carry_out(add_steps: Callable[[Context], None]) -> None:
        with turn:
            engine.carry_out(job_on(engine, cluster.name, add_steps))

    def status(server_id: str) -> str:
        server = reads.get(engine.cloud.http, "server", server_id)
        return str(server["status"]) if server else "DELETED"

    def balance(names: Collection[str], serving: bool) -> None:
        carry_out(lambda ctx: plan_serving(ctx, read_infrastructure(ctx), names, serving=serving))

    def offer(names: Collection[str], serving: bool) -> None:
        machines = [each for each in cluster.machines if each.name in names]
        carry_out(lambda ctx: _plan_membership(ctx, machines, serving=serving))

    def note_initialised(identity: str) -> None:
        def add_steps(ctx: Context) -> None:
            if anchor := read_infrastructure(ctx).anchor:
                notes: dict[str, str] = {Note.INITIALISED: "1" if identity == cluster.life else identity}
                marked.update(ctx, anchor, notes=notes, reason="Kubernetes is initialised")

        carry_out(add_steps)

    def record(action: str, kind: str, name: str, reason: str) -> None:
        now = datetime.now(UTC).isoformat(timespec="milliseconds")
        engine.journal.events.append({"action": action, "kind": kind, "name": name, "reason": reason, "time": now})

    callbacks = Callbacks(
        cloud=CloudAccess(engine, cluster.name, lambda: context_of(engine, cluster.name)),
        console=engine.cloud.console_log,
        is_gone=lambda server_id: status(server_id) in ("DELETED", "SOFT_DELETED"),
        status=status,
        power=lambda name, action: carry_out(lambda ctx: plan_power(ctx, name, action)),
        note_ports=lambda notes: carry_out(lambda ctx: plan_port_notes(ctx, notes)),
        balance=balance,
        offer=offer,
        note_initialised=note_initialised,
        note_keys=lambda servers, note: carry_out(lambda ctx: plan_keys_note(ctx, servers, note)),
        guard=engine.guard,
        record=record,
        log=engine.host.log,
        warn=engine.journal.warnings.append,
    )
    key_file, trusting = cluster.install.ssh_private_key_file, cluster.install.trust_first_host_key
    with Connections(callbacks, key_file, trust_first_host_key=trusting) as connections:

        def store_keys() -> None:
            if stores_keys and connections.host_keys.learned:
                carry_out(lambda ctx: plan_host_keys(ctx, connections.host_keys.learned))

        try:
            yield Session(cluster, connections, callbacks)
        except Failure:
            with suppress(Failure):  # the first failure is the one to report
                store_keys()
            raise
        store_keys()
