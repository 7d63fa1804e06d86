# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Finds the objects among a file's documents, and says which kinds an importer may convert."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from .tree import Node, children

CORE = "cluster.x-k8s.io"
INFRASTRUCTURE = f"infrastructure.{CORE}"
CONTROL_PLANE = f"controlplane.{CORE}"
BOOTSTRAP = f"bootstrap.{CORE}"
GARDENER = "machine.sapcloud.io"
KOPS = "kops.k8s.io"

KINDS = {
    CORE: ("Cluster", "MachineDeployment", "Machine"),
    INFRASTRUCTURE: ("OpenStackCluster", "OpenStackMachineTemplate", "OpenStackMachine"),
    GARDENER: ("MachineClass", "OpenStackMachineClass", "MachineDeployment"),
    KOPS: ("Cluster", "InstanceGroup", "SSHCredential"),
}


def objects(nodes: Iterable[Node]) -> Iterator[Node]:
    """With every List opened."""
    for node in nodes:
        items = node.at("items")
        if isinstance(node.value, list):
            yield from objects(children(node))
        elif node.text_at("kind").endswith("List") and isinstance(items.value, list):
            yield from objects(children(items))
        elif node.value:
            yield node


def group_of(node: Node) -> str:
    group = node.text_at("apiVersion").rpartition("/")[0]
    return KOPS if group == "kops" else group  # its name before kOps 1.15


def is_control_plane(group: str, kind: str) -> bool:
    """Of any provider."""
    return group == CONTROL_PLANE and not kind.endswith("Template")


def may_be_converted(group: str, kind: str) -> bool:
    return kind in KINDS.get(group, ()) or is_control_plane(group, kind)
