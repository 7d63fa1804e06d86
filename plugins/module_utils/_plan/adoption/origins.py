# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Recognises the servers of CAPO, kOps and Kubespray's Terraform by what those tools put on them."""

from __future__ import annotations

import re
from dataclasses import dataclass

from ..._model.marks import mark_of
from ..._model.resources import CONTROL_PLANE
from ..._model.snapshot import Record
from ..._spec.pool import BASTION

CAPO, KOPS, KUBESPRAY = "CAPO", "kOps", "Kubespray"
CAPO_TEXT = re.compile(r"Created by cluster-api-provider-openstack cluster (\S+)")
_GENERATED = re.compile("(-[bcdfghjklmnpqrstvwxz2456789]{5,16})?-[a-z0-9]{5}$")  # Kubernetes' suffixes have no vowels
_KOPS_ROLES = {"controlplane": CONTROL_PLANE, "master": CONTROL_PLANE, "node": "worker", "bastion": BASTION}
_KUBESPRAY_NAME = re.compile("(.+?)-(?:k8s-)?((?:master|node|bastion|etcd|gfs-node)(?:-ne)?(?:-nf)?)-.+")
_KUBESPRAY_ROLES = {"kube_control_plane": CONTROL_PLANE, "kube_master": CONTROL_PLANE, "kube_node": "worker"}


@dataclass(frozen=True)
class Origin:
    tool: str
    cluster: str  # as that tool calls it
    pool: str
    role: str | None  # None: the collection has no such role
    bare_name: str | None = None  # without its namespace, where CAPO shows both
    by_groups: bool = False  # `cluster` is from the name of a managed group, and so has its namespace

    def is_of(self, name: str) -> bool:
        """CAPO puts a namespace before the name, and kOps a domain after it."""
        if self.bare_name:
            return name in (self.cluster, self.bare_name)
        with_namespace = self.tool == CAPO and self.cluster.endswith(f"-{name}")
        return self.cluster == name or with_namespace or (self.tool == KOPS and self.cluster.startswith(f"{name}."))


def origin_of(server: Record, ports: list[Record], groups: list[str]) -> Origin | None:
    """`groups` are the names of its ports' security groups."""
    return _of_kops(server) or _of_kubespray(server) or _of_capo(server, ports, groups)


def _of_kops(server: Record) -> Origin | None:
    metadata = server["metadata"]
    if not (metadata.get("k8s") and metadata.get("KopsInstanceGroup")):
        return None
    role = _KOPS_ROLES.get(metadata.get("KopsRole", "").lower())
    return Origin(KOPS, metadata["k8s"], metadata["KopsInstanceGroup"], role)


def _of_kubespray(server: Record) -> Origin | None:
    found, listed = _KUBESPRAY_NAME.fullmatch(server["name"]), server["metadata"].get("kubespray_groups")
    if not (found and listed):
        return None
    groups = [each.strip().replace("-", "_") for each in listed.split(",")]
    roles = (role for group, role in (_KUBESPRAY_ROLES | {BASTION: BASTION}).items() if group in groups)
    return Origin(KUBESPRAY, found[1], found[2], next(roles, None))


def _of_capo(server: Record, ports: list[Record], groups: list[str]) -> Origin | None:
    # A port may have the user's own description, and a cluster may have no managed groups.
    on_ports = [found[1] for port in ports if (found := CAPO_TEXT.match(port["description"]))]
    on_groups = [found[1] for name in groups if (found := re.fullmatch("k8s-cluster-(.+)-secgroup-[a-z]+", name))]
    # Since v0.11, only the groups have the namespace.
    if not (cluster := next(iter(on_groups + on_ports), None)):
        return None
    bare_name = next((each for each in on_ports if each != cluster), None)
    name, kinds = server["name"], {name.rpartition("-secgroup-")[2] for name in groups}
    if BASTION in kinds or name.endswith(f"-{BASTION}"):
        return Origin(CAPO, cluster, BASTION, BASTION, bare_name, bool(on_groups))
    is_plane = "controlplane" in kinds or ("worker" not in kinds and re.search("-(control-?plane|cp)-", name))
    role = CONTROL_PLANE if is_plane else "worker"
    return Origin(CAPO, cluster, _GENERATED.sub("", name), role, bare_name, bool(on_groups))


def is_the_tools(address: Record) -> bool:
    """Whether a tool made this floating IP, and would release it. Any other may be the user's own."""
    text = address.get("description") or ""
    return bool(mark_of("floating_ip", address) or CAPO_TEXT.match(text) or text.startswith("fip-"))
