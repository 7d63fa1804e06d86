# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Whether a cluster may be initialised, and what a node needs. Pure functions of what the machines show."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from ..._node.facts import INITIALISING, JOINED, JOINING, RESTORING


@dataclass(frozen=True)
class Facts:
    """What a node says of itself."""

    life: str = ""  # of the cluster for which we last worked on it
    progress: str = ""
    data: Sequence[str] = ()  # paths of Kubernetes' or etcd's data
    only_etcd: bool = False  # all of it is in etcd's folder, as on a kept volume
    unread_disks: Sequence[str] = ()
    interface: str | None = None
    cgroup_v1: bool = False
    hardening: str = ""  # the cluster's, on a control-plane node
    busy: bool = False  # with a call of another run, which may have been killed
    renewing: bool = False
    updating: bool = False  # an update in place has neither finished nor been undone
    stopped: bool = False  # a run stopped its kubelet and its API server


class Holds(Enum):
    NOTHING = auto()
    HALF_AN_INIT = auto()
    HALF_A_JOIN = auto()
    OUR_CLUSTER = auto()
    OLD_ETCD = auto()
    OTHER_DATA = auto()


def holds(facts: Facts, life: str, *, adopted: bool = False) -> Holds:
    """An `adopted` node has no note of ours until we work on it."""
    ours = {INITIALISING: Holds.HALF_AN_INIT, JOINED: Holds.OUR_CLUSTER}
    ours |= dict.fromkeys((JOINING, RESTORING), Holds.HALF_A_JOIN)
    if facts.life == life and facts.progress in ours:
        return ours[facts.progress]
    if facts.only_etcd and not facts.progress:
        return Holds.OLD_ETCD
    if adopted and facts.data and not facts.progress:
        return Holds.OUR_CLUSTER
    return Holds.OTHER_DATA if facts.data or facts.progress else Holds.NOTHING


def left_alone(name: str, facts: Facts) -> str:
    paths = ", ".join(facts.data[:3]) or "a note of another cluster"
    return (
        f"{name} holds Kubernetes or etcd data that the collection did not put there for this cluster ({paths}), and "
        "is left alone. If your user_data or another tool set the cluster up, leave capo_cluster_kubernetes out. "
        "If the data is of no use, remove it."
    )


def against_init(control_plane: Mapping[str, Facts | str], life: str, *, noted: bool) -> list[str]:
    """Why `kubeadm init` must not run. `control_plane` has every machine's facts, or why it gave none."""
    reasons = []
    if noted:
        reasons.append("The cluster was initialised before, and no control-plane machine that holds it answers.")
    if not control_plane:
        reasons.append("There is no control-plane machine.")
    for name, facts in control_plane.items():
        if isinstance(facts, str):
            reasons.append(facts)
        elif (held := holds(facts, life)) in (Holds.OTHER_DATA, Holds.OLD_ETCD):
            reasons.append(left_alone(name, facts))
        elif held in (Holds.HALF_A_JOIN, Holds.OUR_CLUSTER):  # a join proves that an init has finished
            reasons.append(f"{name} holds data of this cluster.")
        elif facts.unread_disks:
            disks = ", ".join(facts.unread_disks)
            reasons.append(f"{name} has a file system that is not mounted, and may hold etcd's data: {disks}.")
    return reasons
