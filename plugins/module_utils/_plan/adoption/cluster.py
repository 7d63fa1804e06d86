# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Finds a whole running cluster, and the definition that matches it."""

from __future__ import annotations

import ipaddress
import itertools
from dataclasses import dataclass

from ..._model.adoption import FoundKubernetes
from ..._model.marks import Note
from ..._model.resources import CONTROL_PLANE
from ..._model.snapshot import Record
from ..._spec.adoption import AdoptionSpec
from ..._spec.pool import BASTION
from ..common.context import Context
from ..common.infrastructure import (
    API_ADDRESS,
    BALANCED,
    BY_NAME,
    DEFAULT_API_PORT,
    EXTERNAL,
    FLOATING,
    ON_MACHINE,
    PRIVATE,
    group_part,
)
from ..machine.drift import ZONE
from .endpoint import FoundBalancer, find_balancer, take_balancer
from .inventory import FoundMachine, Inventory
from .links import follow_links, main_network
from .machines import take_machine
from .origins import CAPO, is_the_tools
from .pools import choose_machines
from .shared import take_network, take_security_groups, take_server_groups
from .templates import Template

_NOT_THE_TOOLS = "nothing shows that the cluster's tool made it"
_INHERITED = ("image", "flavor", "key_name")


@dataclass
class Adoption:
    found: Inventory
    machines: list[FoundMachine]
    tool: str | None
    network_id: str = ""
    balancer: FoundBalancer | None = None

    @property
    def plane(self) -> list[FoundMachine]:
        return [each for each in self.machines if each.role == CONTROL_PLANE]

    @property
    def may_be_kubeadms(self) -> bool:
        """Kubespray also runs kubeadm, but around an etcd and a proxy of its own."""
        return bool(self.plane) and self.tool in (CAPO, None)


def find_cluster(ctx: Context, spec: AdoptionSpec) -> Adoption:
    kinds = ("server", "port", "floating_ip", "security_group", "network", "subnet", "router", "server_group")
    ctx.snapshot.need(map(ctx.snapshot.listing, (*kinds, "flavor", "keypair")))
    found = Inventory(ctx)
    adoption = Adoption(found, *choose_machines(ctx, spec, found))
    nodes = [each for each in adoption.machines if each.role != BASTION]
    adoption.network_id = main_network(ctx, nodes)
    _refuse_two_clusters(ctx, nodes, adoption.network_id, proposed=not spec.pools)
    for machine in adoption.machines:
        follow_links(ctx, machine, adoption.network_id, found)
        address = machine.floating_ip
        if address and adoption.tool == CAPO and not is_the_tools(address):
            found.refer("floating_ip", address, _NOT_THE_TOOLS)
            machine.floating_ip, machine.users_address = None, address
    if adoption.plane:
        adoption.balancer = find_balancer(ctx, found, adoption.network_id, *map(_addresses, (adoption.plane, nodes)))
    return adoption


def _refuse_two_clusters(ctx: Context, nodes: list[FoundMachine], network_id: str, *, proposed: bool) -> None:
    """Two of one name, in two namespaces, may show nothing else."""
    for machine in nodes if proposed else ():
        ports = ctx.snapshot.by("port", "device_id").get(machine.server["id"], ())
        if ports and all(each["network_id"] != network_id for each in ports):
            ctx.plan.refuse(
                "name",
                f"the servers of that name stand on different networks, as {machine.server['name']} does, and may be "
                "two clusters; name the pools yourself",
            )
            return


def _addresses(machines: list[FoundMachine]) -> set[str]:
    return {fixed["ip_address"] for each in machines for port in each.ports for fixed in port["fixed_ips"]}


def describe(
    ctx: Context, spec: AdoptionSpec, adoption: Adoption, kubernetes: FoundKubernetes
) -> tuple[Record, dict[str, str]]:
    """Fills the inventory. Returns the definition, and the anchor's notes."""
    found, machines = adoption.found, adoption.machines
    anchor = ctx.owned.one("security_group", group_part(CONTROL_PLANE))
    api, notes = _endpoint(ctx, adoption, kubernetes)
    managed = bool(notes[Note.ENDPOINT])
    pools, bastion = [], None
    for pool, group in itertools.groupby(machines, key=lambda each: each.slot.pool):
        members = list(group)
        template = Template(ctx, found, members, adoption.network_id).options()
        zones = sorted({each.server[ZONE] for each in members if each.server.get(ZONE)})
        if pool == BASTION:
            user = spec.ssh_user or members[0].server["metadata"].get("ssh_user")
            template |= {"floating_ip": members[0].own_address or bool(members[0].floating_ip)} | (
                {"ssh_user": user} if user else {}
            )
            bastion = template
        else:
            entry = {"name": pool, "role": members[0].role, "size": len(members), "availability_zones": zones}
            pools.append(entry | (kubernetes.pools[pool] if managed else {}) | {"template": template})
        for machine in members:
            take_machine(ctx, found, machine, template, anchor.id[:8] if anchor else "")
    network, network_notes = take_network(ctx, found, machines, adoption.network_id, asked=spec.network)
    vip_ports = [adoption.balancer.record["vip_port_id"]] if adoption.balancer else []
    take_security_groups(ctx, found, machines, vip_ports, asked=spec.network)
    notes |= network_notes | {Note.SERVER_GROUPS: take_server_groups(found, machines), Note.UNMANAGED: "1"}
    templates = [*filter(None, [bastion]), *(each["template"] for each in pools)]
    definition = {
        "name": ctx.cluster,
        "ssh_user": spec.ssh_user,
        "machine_defaults": _hoisted(templates),
        "network": network,
        "api": api,
        "security": {"managed": False},
        "bastion": bastion,
        "kubernetes": kubernetes.settings if managed else None,
        "pools": pools,
    }
    return {key: value for key, value in definition.items() if value}, notes


def _hoisted(templates: list[Record]) -> Record:
    """Takes what all machines share out of their templates."""
    shared = [key for key in _INHERITED if len({each.get(key) for each in templates}) == 1 and key in templates[0]]
    return {key: template.pop(key) for key in shared for template in templates}


def _endpoint(ctx: Context, adoption: Adoption, kubernetes: FoundKubernetes) -> tuple[Record, dict[str, str]]:
    """The definition's `api`, and the anchor's notes on the API and on Kubernetes."""
    found, balancer, plane = adoption.found, adoption.balancer, adoption.plane
    api: Record = {}
    mode, ports, private, floating = EXTERNAL, [DEFAULT_API_PORT], None, None
    if balancer:
        take_balancer(ctx, found, balancer)
        mode, ports, private = BALANCED, list(balancer.listeners), balancer.record["vip_address"]
        floating = balancer.floating_ip
        api = {"load_balancer": True, "port": ports[0]} | ({"additional_ports": ports[1:]} if ports[1:] else {})
    elif len(plane) == 1 and kubernetes.host in _own_addresses(plane[0]):
        mode, ports, private = ON_MACHINE, [kubernetes.port], plane[0].ports[0]["ip"].get("4")
        floating = plane[0].floating_ip or plane[0].users_address
        plane[0].floating_ip = plane[0].users_address = None
        api = {"vip": False, "port": ports[0]}
    elif plane:
        found.notes.append("The API has no load balancer that could be adopted, so its address stays yours to keep.")
    notes: dict[str, str] = {Note.API_MODE: mode, Note.API_PORTS: ",".join(map(str, ports))}
    notes[Note.API_FLOATING] = str(int(bool(floating)))
    if floating and is_the_tools(floating):
        found.take("floating_ip", floating, API_ADDRESS)
    elif floating:
        found.refer("floating_ip", floating, _NOT_THE_TOOLS)
        api["floating_ip"] = notes[Note.API_FLOATING] = floating["floating_ip_address"]
    known = {private: PRIVATE, (floating or {}).get("floating_ip_address"): FLOATING}
    way = known.get(kubernetes.host) or BY_NAME * (not _is_address(kubernetes.host))
    is_straight = not balancer or balancer.targets[ports[0]] == ports[0]
    if not (obstacle := kubernetes.obstacle) and not (
        mode != EXTERNAL and way and kubernetes.port == ports[0] and is_straight
    ):
        obstacle = f"its endpoint, {kubernetes.host}:{kubernetes.port}, is no load balancer or machine that is adopted"
    notes |= _kubernetes_notes(found, kubernetes, way, obstacle)
    return api | ({"dns_name": kubernetes.host} if notes[Note.ENDPOINT] == BY_NAME else {}), notes


def _own_addresses(machine: FoundMachine) -> set[str]:
    floating = filter(None, (machine.floating_ip, machine.users_address))
    return _addresses([machine]) | {each["floating_ip_address"] for each in floating}


def _is_address(host: str) -> bool:
    try:
        return bool(ipaddress.ip_address(host))
    except ValueError:
        return False


def _kubernetes_notes(found: Inventory, kubernetes: FoundKubernetes, way: str, obstacle: str | None) -> dict[str, str]:
    if obstacle:
        found.notes += [
            f"Kubernetes itself is not adopted, since {obstacle}.",
            "FILL IN how a new machine joins Kubernetes: user_data in each template, which the cloud cannot show, or a "
            "hook in capo_cluster_after_create. Also set capo_cluster_kubeconfig, so that nodes are drained.",
        ]
        return {Note.ENDPOINT: ""}
    found.notes += [
        "New machines get no user_data, and the collection joins them. FILL IN whatever else yours did, such as "
        "mounting volumes or writing files, but leave kubeadm out.",
        "FILL IN kubernetes.download_url if the nodes cannot reach upstream, and any ignore_preflight_errors.",
    ]
    return {
        Note.ENDPOINT: way,
        Note.INITIALISED: "1",
        Note.POD_NETWORK: kubernetes.settings["network"],
        Note.POD_CIDR: kubernetes.settings["pod_cidr"],
        Note.SERVICE_CIDR: kubernetes.settings["service_cidr"],
    }
