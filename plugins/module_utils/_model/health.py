# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Whether a machine is well. The gate, the status, shrinking and rolling all ask here, and nothing else decides."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, StrEnum, auto

from .marks import Note
from .observation import NodeState, Observation
from .resources import CONTROL_PLANE, CurrentMachine

# In any other status but ACTIVE, Nova is at work on the server or cannot tell, and it may well be running.
_OFF = (
    *("MISSING", "SHUTOFF", "ERROR", "PAUSED", "SUSPENDED", "RESCUE"),
    *("SHELVED", "SHELVED_OFFLOADED", "SOFT_DELETED", "DELETED"),
)


class State(StrEnum):
    WORKING = "working"
    SICK = "sick"  # only such a machine goes before its turn
    HELD = "held"  # it runs its pods, and takes no new ones
    UNKNOWN = "unknown"  # neither healthy nor a reason to delete


class Cause(Enum):
    NONE = auto()
    OFF = auto()
    IN_TRANSITION = auto()
    UNREAD = auto()
    NO_NODE = auto()
    NO_VOTE = auto()
    NOT_READY = auto()
    TAINTED = auto()
    UNPROVEN = auto()
    PRESSURE = auto()
    CORDONED = auto()
    PAUSED = auto()


_STATES = {
    Cause.NONE: State.WORKING,
    Cause.IN_TRANSITION: State.UNKNOWN,
    Cause.UNREAD: State.UNKNOWN,
    Cause.PRESSURE: State.HELD,
    Cause.CORDONED: State.HELD,
    Cause.PAUSED: State.HELD,
}


@dataclass(frozen=True)
class Health:
    cause: Cause = Cause.NONE  # the gravest, where there are several
    reason: str = ""  # goes on from the machine's name, as in "is SHUTOFF"
    node: NodeState | None = None

    @property
    def state(self) -> State:
        return _STATES.get(self.cause, State.SICK)

    @property
    def is_working(self) -> bool:
        return self.state is State.WORKING

    @property
    def is_sick(self) -> bool:
        return self.state is State.SICK

    @property
    def is_off(self) -> bool:
        """Nothing runs on it, so taking it away costs nothing."""
        return self.cause is Cause.OFF

    @property
    def is_paused(self) -> bool:
        return bool(self.node and self.node.paused)


@dataclass(frozen=True)
class Server:
    """What the cloud says of one machine."""

    id: str
    name: str
    status: str
    proven: bool
    is_node: bool = True
    is_control_plane: bool = False

    @classmethod
    def of(cls, machine: CurrentMachine) -> Server:
        return cls(
            id=machine.server.id if machine.server else "",
            name=machine.name,
            status="DELETED" if machine.deleting else machine.status,
            proven=machine.proven,
            is_node=machine.slot.index is not None,
            is_control_plane=machine.note(Note.ROLE) == CONTROL_PLANE,
        )


def health_of(server: Server, seen: Observation) -> Health:
    node = seen.nodes.get(server.id)
    found = _of_the_server(server) or _of_its_node(server, node, seen) or _of_its_gate(server, node) or _hold_on(node)
    if found:
        return Health(*found, node)
    if server.is_control_plane and seen.etcd_unknown:
        return Health(Cause.UNREAD, "has an etcd member that could not be read", node)
    return Health(node=node)


def _of_the_server(server: Server) -> tuple[Cause, str] | None:
    if server.status in _OFF:
        return Cause.OFF, f"is {server.status}"
    if server.status != "ACTIVE":
        return Cause.IN_TRANSITION, f"is in the state {server.status}"
    return None


def _of_its_node(server: Server, node: NodeState | None, seen: Observation) -> tuple[Cause, str] | None:
    if not (server.is_node or node):
        return None
    if server.is_control_plane and seen.etcd:
        members = seen.etcd.of(server.name, None)
        if members and not any(each.healthy and not each.learner for each in members):
            return Cause.NO_VOTE, "has an etcd member that does not vote"
        if node and not members:
            return Cause.NO_NODE, "is no member of etcd"
    if seen.unknown:
        return Cause.UNREAD, "could not be seen in Kubernetes"
    if not node:
        return (Cause.NO_NODE, "has no Node") if seen.has_nodes else None
    if not node.ready:
        since = f" since {node.since}" if node.since else ""
        return Cause.NOT_READY, f"is not Ready{since} ({node.condition.rstrip('.')})"
    if node.blocking_taints:
        return Cause.TAINTED, f"takes no pods, since it has the taint {' and '.join(node.blocking_taints)}"
    return None


def _of_its_gate(server: Server, node: NodeState | None) -> tuple[Cause, str] | None:
    if not server.proven or (node and node.unchecked):
        return Cause.UNPROVEN, "is unproven"
    return None


def _hold_on(node: NodeState | None) -> tuple[Cause, str] | None:
    if not node:
        return None
    if node.pressure:
        return Cause.PRESSURE, f"is under {' and '.join(node.pressure)}"
    if node.cordoned:
        return Cause.CORDONED, "is cordoned"
    if node.paused:
        return Cause.PAUSED, "was taken out of service by a run that has not finished"
    return None
