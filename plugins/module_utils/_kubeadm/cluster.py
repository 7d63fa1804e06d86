# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""One cluster as the work on its nodes needs it: what the cloud holds, joined with the definition."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from ipaddress import IPv4Network
from pathlib import Path

from .._model.marks import Note
from .._model.resources import CONTROL_PLANE
from .._model.snapshot import Record
from .._plan.common.context import Context
from .._plan.common.infrastructure import BY_NAME, FLOATING, PRIVATE, VIP, Infrastructure
from .._report.ssh import Route, routes
from .._spec.kubernetes import InstallSpec, KubernetesSpec
from .._spec.nodes import NodeSettings, Taint
from .._spec.pool import BASTION

_NO_RANGE = IPv4Network(0)
_CONTROL_PLANE_TAINT = Taint("node-role.kubernetes.io/control-plane", "", "NoSchedule")


@dataclass(frozen=True)
class Member:
    """A machine with a server, which is a node or is to be one."""

    route: Route
    settings: NodeSettings | None  # None: it is in no pool of the definition, and is left alone

    @property
    def machine(self) -> Record:
        return self.route.machine

    @property
    def name(self) -> str:
        return self.machine["slot"]

    @property
    def node_name(self) -> str:
        return self.machine["name"].lower()

    @property
    def id(self) -> str:
        return self.machine["id"]

    @property
    def address(self) -> str:
        return self.machine["private_ip"]

    @property
    def is_control_plane(self) -> bool:
        return self.machine["role"] == CONTROL_PLANE

    @property
    def programs(self) -> list[str]:
        return ["kubeadm", "kubelet", *["kubectl"] * self.is_control_plane]

    @property
    def labels(self) -> Mapping[str, str]:
        return (self.settings and self.settings.labels) or {}

    @property
    def taints(self) -> list[Taint]:
        given = self.settings.taints if self.settings else None
        usual = [_CONTROL_PLANE_TAINT] if self.is_control_plane and given != () else []
        return list({each.identity: each for each in (*usual, *(given or ()))}.values())


@dataclass(frozen=True)
class Cluster:
    """The defaults are for one that is yet to be adopted, and is only read."""

    name: str
    install: InstallSpec
    spec: KubernetesSpec
    members: list[Member]
    port: int  # the API's, as are the next three
    private_address: str = ""
    address: str = ""
    dns_name: str | None = None
    life: str = ""
    identity: str = ""  # of the Kubernetes in it, which a restore may bring from an earlier life
    initialised: bool = False
    force: bool = False
    control_plane: Sequence[str] = ()  # the names of its machines, also of those that have no server
    servers: frozenset[str] = frozenset()
    subnet: IPv4Network = _NO_RANGE
    pods: IPv4Network = _NO_RANGE
    services: IPv4Network = _NO_RANGE
    routed: bool = False
    mtu: int = 0
    has_vip: bool = False
    cloud_ids: Mapping[str, str | None] = field(default_factory=dict)  # for the cloud controller
    adopted_host: str | None = None  # of the endpoint that another tool gave the nodes

    @property
    def kubeconfig_path(self) -> Path:
        return self.install.kubeconfig_path(self.name)

    @property
    def has_public_way_in(self) -> bool:
        first_hops = (each.route.jump or each.route for each in self.members if each.is_control_plane)
        return all(hop.machine["floating_ip"] for hop in first_hops)

    @property
    def endpoint_host(self) -> str:
        return self.adopted_host or self.private_address

    @property
    def endpoint(self) -> str:
        return f"{self.endpoint_host}:{self.port}"

    def api_of(self, member: Member) -> str:
        return f"https://{member.address}:{self.port}"

    @property
    def unproven(self) -> set[str]:
        return {each.node_name for each in self.members if not each.machine["proven"]}

    @property
    def api_names(self) -> list[str]:
        addresses = (self.adopted_host,) if self.adopted_host else (self.private_address, self.address)
        return list(dict.fromkeys(filter(None, (*addresses, self.dns_name))))


def read_cluster(
    ctx: Context,
    infra: Infrastructure,
    machines: list[Record],
    install: InstallSpec,
    pools: Mapping[str, NodeSettings],
    dns_name: str | None,
) -> Cluster | None:
    """None until the cloud's side has an API address. `machines` are as the modules return them."""
    subnet, private = infra.api_subnet, infra.private_api_address
    if not (install.kubernetes and infra.network and subnet and private and infra.api_ports) or ":" in private:
        return None
    ways = (each for each in routes(machines, install.ssh_user) if each.machine["role"] != BASTION)
    # A cluster that has yet to get Kubernetes has no ranges, and nothing reads them.
    pods, services = (IPv4Network(infra.note(each) or 0) for each in (Note.POD_CIDR, Note.SERVICE_CIDR))
    return Cluster(
        name=ctx.cluster,
        life=infra.life,
        install=install,
        spec=install.kubernetes,
        identity=infra.identity,
        initialised=bool(infra.note(Note.INITIALISED)),
        force=ctx.run.force,
        members=[Member(each, pools.get(each.machine["pool"])) for each in ways],
        control_plane=[slot.name for slot in sorted(infra.backends, key=lambda slot: slot.order)],
        servers=frozenset(each["id"] for each in machines if each["id"]),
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
        cloud_ids={
            "subnet-id": subnet["id"],
            "floating-network-id": infra.floating_ip["floating_network_id"] if infra.floating_ip else None,
        },
    )
