# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The names and ids of what CAPO makes for a cluster."""

from __future__ import annotations

import re

from .definition import Definition
from .generated import Generated, Known
from .manifest import Resource
from .tree import children

_GROUPS = {
    "control_plane": ("controlplane", "controlPlaneSecurityGroup"),
    "worker": ("worker", "workerSecurityGroup"),
    "bastion": ("bastion", "bastionSecurityGroup"),
}


def generated(definition: Definition, cluster: Resource | None, infrastructure: Resource) -> Generated:
    namespace = infrastructure.peek("metadata", "namespace") or (cluster and cluster.peek("metadata", "namespace"))
    # A file with no namespace may have been applied to any.
    owner = f"{re.escape(namespace) if namespace else '.+'}-{re.escape(definition.name)}"
    status = infrastructure.body.node.at("status")
    old = Generated()
    if definition.cidrs:
        name, tags = f"k8s-clusterapi-cluster-{owner}", tuple(definition.tags)
        description = f"Created by cluster-api-provider-openstack cluster {owner}"
        old.network = Known(name, (status.text_at("network", "id"),), description, tags)
        subnets = [status.at("network", "subnet"), *children(status.at("network", "subnets"))]
        for cidr in definition.cidrs:
            ids = tuple(each.text_at("id") for each in subnets if each.text_at("cidr") in (cidr, ""))
            old.subnets.append(Known(name, ids, description, tags, cidr))
        old.router = Known(name, description=description)  # the status may show a router of the user's
    if definition.security.get("managed", True):
        for role, (suffix, key) in _GROUPS.items():
            old.groups[role] = Known(f"k8s-cluster-{owner}-secgroup-{suffix}", (status.text_at(key, "id"),))
    return old
