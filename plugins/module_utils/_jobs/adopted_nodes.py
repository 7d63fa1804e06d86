# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Joins an adoption to the work on the cluster's nodes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager

from .._apply.engine import Engine
from .._kubernetes import adoption as in_kubernetes
from .._kubernetes.cluster import Cluster, Machine
from .._kubernetes.control import Control
from .._kubernetes.session import NodeFailure, Session
from .._model.adoption import FoundKubernetes
from .._model.host_keys import stored_key
from .._model.marks import Slot
from .._plan.adoption.cluster import Adoption
from .._plan.common.infrastructure import DEFAULT_API_PORT
from .._plan.definition import Definition
from .._report.ssh import routes
from .._spec.adoption import AdoptionSpec
from .._spec.install import InstallSpec
from .._spec.kubernetes import KubernetesSpec
from .._spec.nodes import NodeSettings
from .._spec.pool import BASTION
from .._spec.problems import Failure
from .nodes import cluster_of, context_of, open_session

_PATIENCE = 30  # seconds; its machines have long been up
_NO_WAY_IN = (
    "The cluster has no bastion. If nothing else leads to its machines, have its tool make one before you pause that, "
    "as docs/migrating.md says."
)


def read_found_kubernetes(engine: Engine, name: str, spec: AdoptionSpec, adoption: Adoption) -> FoundKubernetes:
    if not adoption.may_be_kubeadms:
        return FoundKubernetes(
            f"{adoption.tool} set it up in its own way" if adoption.plane else "it has no control plane"
        )
    if not spec.ssh_user:
        return FoundKubernetes("no capo_cluster_ssh_user was given. With one, the playbook adopt takes it over too")
    with open_session(engine, _before_its_marks(name, spec, adoption)) as session:
        try:
            return in_kubernetes.read_kubernetes(session)
        except NodeFailure as failure:
            if any(each.role == BASTION for each in adoption.machines):
                raise
            raise Failure(f"{failure}\n{_NO_WAY_IN}") from None


def _before_its_marks(name: str, spec: AdoptionSpec, adoption: Adoption) -> Cluster:
    """Just enough to reach its machines and read it."""
    found = {each.server["id"]: each for each in adoption.machines}
    hosts = (
        {
            "id": id_,
            "name": each.server["name"],
            "role": each.role,
            "host_key": stored_key(each.server),
            "private_ip": each.ports[0]["ip"].get("4"),
            "floating_ip": (each.floating_ip or {}).get("floating_ip_address"),
        }
        for id_, each in found.items()
    )
    machines = []
    for route in routes(hosts, spec.ssh_user):
        each = found[route.server_id]
        if each.role != BASTION:
            known_as, address = each.server["name"], each.ports[0]["ip"].get("4") or ""
            state = {"status": each.server["status"], "adopted": True, "address": address}
            machines.append(Machine(known_as, known_as, route.server_id, route, each.role, each.slot.pool, **state))
    port = next(iter(adoption.balancer.targets.values())) if adoption.balancer else DEFAULT_API_PORT
    return Cluster(name=name, install=_login(spec), spec=KubernetesSpec(), machines=machines, port=port)


def _login(spec: AdoptionSpec) -> InstallSpec:
    return InstallSpec(
        KubernetesSpec(),
        ssh_user=spec.ssh_user,
        ssh_private_key_file=spec.ssh_private_key_file,
        trust_first_host_key=spec.trust_first_host_key,
        node_timeout=_PATIENCE,
    )


@contextmanager
def _through_the_marks(
    engine: Engine, name: str, install: InstallSpec, pools: Mapping[str, NodeSettings], dns_name: str | None
) -> Iterator[tuple[Session, Control]]:
    with engine.holding(Slot(name), needed=True), ExitStack() as stack:
        ctx = context_of(engine, name)
        if not (cluster := engine.reading(lambda: cluster_of(ctx, install, pools, dns_name))):
            raise Failure(f"The API of {name} has no address any more.")
        session = stack.enter_context(open_session(engine, cluster, stores_keys=True))
        yield session, session.await_control()


def mark_kubernetes(engine: Engine, name: str, definition: Definition) -> None:
    with _through_the_marks(engine, name, definition.install, definition.node_settings, definition.dns_name) as way:
        in_kubernetes.mark(*way)


def unmark_kubernetes(engine: Engine, name: str, spec: AdoptionSpec) -> None:
    with _through_the_marks(engine, name, _login(spec), {}, None) as way:
        in_kubernetes.unmark(*way)
