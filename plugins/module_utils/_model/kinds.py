# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""All that the engine knows about each kind of resource. A new kind is one entry of `KINDS`."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from graphlib import TopologicalSorter
from typing import Literal

COMPUTE, NETWORK, VOLUME, IMAGE, BALANCER = "compute", "network", "block-storage", "image", "load-balancer"
IDENTITY = "identity"
SERVICE_NAMES = {
    IDENTITY: "Keystone",
    COMPUTE: "Nova",
    NETWORK: "Neutron",
    VOLUME: "Cinder",
    IMAGE: "Glance",
    BALANCER: "Octavia",
}


@dataclass(frozen=True)
class Kind:
    # Where it lives.
    service: str
    path: str
    one: str  # the key around one record
    many: str  # the key around a list
    detail: str = ""  # added to the path to list whole records
    bulk: bool = False  # one request can make several
    list_by_project: bool = False  # an admin's list would otherwise span all projects

    # What makes one ours. None: a run only ever reads this kind.
    mark: Literal["description", "metadata", "name", "parent"] | None = None

    # Its states.
    status: str = "status"
    failed: tuple[str, ...] = ()
    deleting: tuple[str, ...] = ()
    changes_unasked: bool = False  # the cloud goes on changing it after a request has been answered
    also_changes: tuple[str, ...] = ()  # the kinds that a write to this one may change

    # How it goes.
    delete_after: tuple[str, ...] = ()  # the kinds that must be gone first
    delete_query: str = ""
    of_cluster: bool = False  # a cluster has its own, which a destroy deletes

    # What one counts against, by the service's name for the quota.
    quota: str = ""

    @property
    def uses(self) -> dict[str, int]:
        return {f"{self.service}:{self.quota}": 1}


_OCTAVIA = ("load_balancer", "listener", "balancer_pool", "port")

KINDS = {
    "server": Kind(
        COMPUTE,
        "/servers",
        "server",
        "servers",
        "/detail",
        mark="metadata",
        failed=("ERROR",),
        deleting=("DELETED",),
        changes_unasked=True,
        also_changes=("port", "volume", "server_group", "server_action"),
        quota="instances",
    ),
    "server_group": Kind(
        COMPUTE,
        "/os-server-groups",
        "server_group",
        "server_groups",
        mark="name",
        changes_unasked=True,
        delete_after=("server",),
        quota="server_groups",
    ),
    "keypair": Kind(
        COMPUTE,
        "/os-keypairs",
        "keypair",
        "keypairs",
        mark="name",
        delete_after=("server",),
        quota="key_pairs",
    ),
    "volume": Kind(
        VOLUME,
        "/volumes",
        "volume",
        "volumes",
        "/detail",
        mark="metadata",
        failed=("error", "error_deleting", "error_extending", "error_restoring", "error_managing"),
        deleting=("deleting",),
        changes_unasked=True,
        delete_after=("server",),
        quota="volumes",
    ),
    "floating_ip": Kind(
        NETWORK,
        "/floatingips",
        "floatingip",
        "floatingips",
        list_by_project=True,
        mark="description",
        of_cluster=True,
        quota="floatingip",
    ),
    "trunk": Kind(
        NETWORK,
        "/trunks",
        "trunk",
        "trunks",
        list_by_project=True,
        mark="description",
        also_changes=("port",),
        delete_after=("server",),
        quota="trunk",
    ),
    "port": Kind(
        NETWORK,
        "/ports",
        "port",
        "ports",
        bulk=True,
        list_by_project=True,
        mark="description",
        changes_unasked=True,
        delete_after=("trunk", "floating_ip"),
        of_cluster=True,
        quota="port",
    ),
    "router": Kind(
        NETWORK,
        "/routers",
        "router",
        "routers",
        list_by_project=True,
        mark="description",
        also_changes=("port",),
        delete_after=("port", "load_balancer"),
        of_cluster=True,
        quota="router",
    ),
    "subnet": Kind(
        NETWORK,
        "/subnets",
        "subnet",
        "subnets",
        mark="description",
        delete_after=("port", "load_balancer"),
        of_cluster=True,
        quota="subnet",
    ),
    "network": Kind(
        NETWORK,
        "/networks",
        "network",
        "networks",
        mark="description",
        delete_after=("subnet",),
        of_cluster=True,
        quota="network",
    ),
    "security_group": Kind(
        NETWORK,
        "/security-groups",
        "security_group",
        "security_groups",
        list_by_project=True,
        mark="description",
        changes_unasked=True,  # the lease is one
        delete_after=("port", "load_balancer"),
        of_cluster=True,
        quota="security_group",
    ),
    "security_group_rule": Kind(
        NETWORK,
        "/security-group-rules",
        "security_group_rule",
        "security_group_rules",
        bulk=True,
        mark="description",
        also_changes=("security_group",),
        quota="security_group_rule",
    ),
    "load_balancer": Kind(
        BALANCER,
        "/lbaas/loadbalancers",
        "loadbalancer",
        "loadbalancers",
        list_by_project=True,
        mark="description",
        status="provisioning_status",
        failed=("ERROR",),
        deleting=("PENDING_DELETE", "DELETED"),
        changes_unasked=True,
        also_changes=_OCTAVIA,
        delete_after=("floating_ip",),
        delete_query="?cascade=true",
        of_cluster=True,
        quota="loadbalancer",
    ),
    "listener": Kind(
        BALANCER,
        "/lbaas/listeners",
        "listener",
        "listeners",
        list_by_project=True,
        mark="description",
        changes_unasked=True,
        also_changes=_OCTAVIA,
        quota="listener",
    ),
    "balancer_pool": Kind(
        BALANCER,
        "/lbaas/pools",
        "pool",
        "pools",
        list_by_project=True,
        mark="description",
        changes_unasked=True,
        also_changes=_OCTAVIA,
        quota="pool",
    ),
    "monitor": Kind(
        BALANCER,
        "/lbaas/healthmonitors",
        "healthmonitor",
        "healthmonitors",
        mark="parent",
        changes_unasked=True,
        also_changes=_OCTAVIA,
        quota="healthmonitor",
    ),
    "member": Kind(
        BALANCER,
        "/lbaas/pools/{pool}/members",
        "member",
        "members",
        mark="parent",
        changes_unasked=True,
        also_changes=("load_balancer",),
        quota="member",
    ),
    "application_credential": Kind(
        IDENTITY, "/application_credentials", "application_credential", "application_credentials", mark="name"
    ),
    "flavor": Kind(COMPUTE, "/flavors", "flavor", "flavors", "/detail"),
    "compute_zone": Kind(COMPUTE, "/os-availability-zone", "", "availabilityZoneInfo"),
    "image": Kind(IMAGE, "/images", "", "images"),
    "extension": Kind(NETWORK, "/extensions", "extension", "extensions"),
    "snapshot": Kind(VOLUME, "/snapshots", "snapshot", "snapshots", changes_unasked=True),
    "volume_type": Kind(VOLUME, "/types", "volume_type", "volume_types"),
    "volume_zone": Kind(VOLUME, "/os-availability-zone", "", "availabilityZoneInfo"),
    "provider": Kind(BALANCER, "/lbaas/providers", "provider", "providers"),
    "balancer_flavor": Kind(BALANCER, "/lbaas/flavors", "flavor", "flavors"),
    "balancer_zone": Kind(BALANCER, "/lbaas/availabilityzones", "availability_zone", "availability_zones"),
}


def delete_order() -> list[str]:
    return list(TopologicalSorter({name: kind.delete_after for name, kind in KINDS.items()}).static_order())


@cache
def deleted_before(kind: str) -> frozenset[str]:
    """Every kind that must be gone first, directly or not."""
    direct = KINDS[kind].delete_after
    return frozenset(direct).union(*map(deleted_before, direct))
