# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The kinds of resource, and where each lives in the OpenStack APIs."""

from __future__ import annotations

from dataclasses import dataclass

COMPUTE, NETWORK, VOLUME, IMAGE, BALANCER = "compute", "network", "block-storage", "image", "load-balancer"
SERVICE_NAMES = {COMPUTE: "Nova", NETWORK: "Neutron", VOLUME: "Cinder", IMAGE: "Glance", BALANCER: "Octavia"}


@dataclass(frozen=True)
class Kind:
    service: str
    path: str
    one: str  # the key around one record
    many: str  # the key around a list
    detail: str = ""  # added to the path to list whole records
    status: str = "status"
    bulk: bool = False
    static: bool = False  # a run never changes these, so it reads them once
    also_changes: tuple[str, ...] = ()


_OCTAVIA = ("load_balancer", "listener", "balancer_pool", "port")

KINDS = {
    "server": Kind(
        COMPUTE, "/servers", "server", "servers", "/detail", also_changes=("port", "volume", "server_group")
    ),
    "server_group": Kind(COMPUTE, "/os-server-groups", "server_group", "server_groups"),
    "keypair": Kind(COMPUTE, "/os-keypairs", "keypair", "keypairs"),
    "flavor": Kind(COMPUTE, "/flavors", "flavor", "flavors", "/detail", static=True),
    "compute_zone": Kind(COMPUTE, "/os-availability-zone", "", "availabilityZoneInfo", static=True),
    "image": Kind(IMAGE, "/images", "", "images", static=True),
    "network": Kind(NETWORK, "/networks", "network", "networks"),
    "subnet": Kind(NETWORK, "/subnets", "subnet", "subnets"),
    "router": Kind(NETWORK, "/routers", "router", "routers", also_changes=("port",)),
    "port": Kind(NETWORK, "/ports", "port", "ports", bulk=True),
    "trunk": Kind(NETWORK, "/trunks", "trunk", "trunks", also_changes=("port",)),
    "floating_ip": Kind(NETWORK, "/floatingips", "floatingip", "floatingips"),
    "security_group": Kind(NETWORK, "/security-groups", "security_group", "security_groups"),
    "security_group_rule": Kind(
        NETWORK,
        "/security-group-rules",
        "security_group_rule",
        "security_group_rules",
        bulk=True,
        also_changes=("security_group",),
    ),
    "extension": Kind(NETWORK, "/extensions", "extension", "extensions", static=True),
    "volume": Kind(VOLUME, "/volumes", "volume", "volumes", "/detail"),
    "snapshot": Kind(VOLUME, "/snapshots", "snapshot", "snapshots", static=True),
    "volume_type": Kind(VOLUME, "/types", "volume_type", "volume_types", static=True),
    "volume_zone": Kind(VOLUME, "/os-availability-zone", "", "availabilityZoneInfo", static=True),
    "load_balancer": Kind(
        BALANCER,
        "/lbaas/loadbalancers",
        "loadbalancer",
        "loadbalancers",
        status="provisioning_status",
        also_changes=_OCTAVIA,
    ),
    "listener": Kind(BALANCER, "/lbaas/listeners", "listener", "listeners", also_changes=_OCTAVIA),
    "balancer_pool": Kind(BALANCER, "/lbaas/pools", "pool", "pools", also_changes=_OCTAVIA),
    "monitor": Kind(BALANCER, "/lbaas/healthmonitors", "healthmonitor", "healthmonitors", also_changes=_OCTAVIA),
    "member": Kind(BALANCER, "/lbaas/pools/{pool}/members", "member", "members", also_changes=("load_balancer",)),
    "provider": Kind(BALANCER, "/lbaas/providers", "provider", "providers", static=True),
}
