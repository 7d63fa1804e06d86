# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""One piece of work on some machines' nodes: what was asked, and what it has seen and done so far."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from .api import Api
from .deadline import Deadline
from .objects import MachineRef, Node


@dataclass
class NodeCall:
    api: Api
    machines: list[MachineRef]
    deadline: Deadline
    check_mode: bool
    warn: Callable[[str], None]
    changed: bool = False
    nodes: list[Node] = field(default_factory=list)  # the whole cluster's, as last seen

    def look(self) -> None:
        self.nodes = self.api.nodes()

    def our_nodes(self) -> list[Node]:
        return [node for node in self.nodes if any(machine.owns(node) for machine in self.machines)]

    def node_of(self, machine: MachineRef) -> Node | None:
        # A server that was renamed has registered twice, and only one of the two is alive.
        return max(filter(machine.owns, self.nodes), key=lambda node: node.ready, default=None)

    def result(self) -> dict[str, Any]:
        return {"changed": self.changed, "nodes": [self._describe(machine) for machine in self.machines]}

    def _describe(self, machine: MachineRef) -> dict[str, Any]:
        node = self.node_of(machine)
        if node is None:
            return {"machine": machine.name, "node": None, "ready": False, "schedulable": False}
        return {"machine": machine.name, "node": node.name, "ready": node.ready, "schedulable": node.schedulable}


def mismatch(node: Node) -> str:
    """Say why a node with a machine's name is not that machine's."""
    if not node.provider_id:
        return f"node {node.name} has no provider id"
    return f"node {node.name} has the provider id of another server, {node.provider_id}"
