# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""One cluster as the work on its nodes needs it: what the cloud holds, joined with the definition."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from ipaddress import IPv4Network
from typing import Any

from .._model.hardening import Hardening
from .._model.health import Server
from .._model.resources import CONTROL_PLANE
from .._report.ssh import Route
from .._spec.install import InstallSpec
from .._spec.kubernetes import KubernetesSpec
from .._spec.nodes import CONTROL_PLANE_TAINT, NodeSettings, Taint
from .kubeconfig import Kubeconfig

_NO_RANGE = IPv4Network(0)


@dataclass(frozen=True, eq=False)
class Machine:
    """A machine with a server, which is a node or is to be one."""

    name: str  # of its slot
    server_name: str  # an adopted server keeps its own
    id: str
    route: Route
    role: str | None
    pool: str
    status: str = "ACTIVE"  # Nova's
    proven: bool = True
    adopted: bool = False
    address: str = ""  # on the cluster's network
    addresses: frozenset[str] = frozenset()
    zone: str = ""
    provider_id: str = ""
    settings: NodeSettings | None = None  # None: it is in no pool of the definition, and is left alone
    keys_note: str = ""  # of the ssh_authorized_keys that it was last given

    @property
    def node_name(self) -> str:
        return self.server_name.lower()

    @property
    def running(self) -> bool:
        return self.status == "ACTIVE"

    @property
    def is_control_plane(self) -> bool:
        return self.role == CONTROL_PLANE

    @property
    def server(self) -> Server:
        return Server(self.id, self.server_name, self.status, self.proven, is_control_plane=self.is_control_plane)

    @property
    def programs(self) -> list[str]:
        return ["kubeadm", "kubelet", "kubectl"] if self.is_control_plane else ["kubeadm", "kubelet"]

    @property
    def kubelet_names(self) -> dict[str, Any]:
        """What its kubelet's certificate is for."""
        return {"node": self.node_name, "addresses": sorted({self.address, *self.addresses} - {""})}

    @property
    def labels(self) -> Mapping[str, str]:
        return (self.settings and self.settings.labels) or {}

    @property
    def taints(self) -> list[Taint]:
        given = self.settings.taints if self.settings else None
        usual = [CONTROL_PLANE_TAINT] if self.is_control_plane and given != () else []
        return list({each.identity: each for each in (*usual, *(given or ()))}.values())


@dataclass(frozen=True)
class Cluster:
    """The defaults are for one that is yet to be adopted, and is only read."""

    name: str
    install: InstallSpec
    spec: KubernetesSpec
    machines: list[Machine]
    port: int  # the API's, as are the next three
    private_address: str = ""
    address: str = ""
    dns_name: str | None = None
    bastion: Machine | None = None
    location: str = ""  # its project and region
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
    region: str = ""
    adopted_host: str | None = None  # of the endpoint that another tool gave the nodes

    was_adopted: bool = False
    read_hardening: Callable[[], Hardening] = Hardening  # a session asks the control plane, when that is first needed

    @property
    def hardening(self) -> Hardening:
        return self.read_hardening()

    @property
    def kubeconfig(self) -> Kubeconfig:
        hosts = (self.address, self.private_address, self.dns_name)
        return Kubeconfig(self.name, self.location, hosts, self.install.kubeconfig_dest)

    @property
    def has_worked(self) -> bool:
        return self.initialised and any(each.proven for each in self.machines)

    @property
    def has_public_way_in(self) -> bool:
        return all(each.route.starts_in_public for each in self.machines if each.is_control_plane)

    @property
    def endpoint_host(self) -> str:
        return self.adopted_host or self.private_address

    @property
    def endpoint(self) -> str:
        return f"{self.endpoint_host}:{self.port}"

    def api_of(self, machine: Machine) -> str:
        return f"https://{machine.address}:{self.port}"

    def host_settings(self, machine: Machine) -> dict[str, Any]:
        given = self.spec.host_settings(machine.pool, machine.settings, adopted=machine.adopted)
        return given | self.hardening.for_the_host()

    @property
    def routes(self) -> list[Route]:
        """To each machine that runs, the bastion included."""
        routes = (route for each in self.machines if each.running for route in (each.route.jump, each.route) if route)
        return list({each.server_id: each for each in routes}.values())

    @property
    def unproven(self) -> set[str]:
        return {each.node_name for each in self.machines if not each.proven}

    @property
    def api_names(self) -> list[str]:
        addresses = (self.adopted_host,) if self.adopted_host else (self.private_address, self.address)
        return list(dict.fromkeys(filter(None, (*addresses, self.dns_name))))
