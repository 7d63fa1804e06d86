# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""etcd's members as etcd itself lists them, and whether one of them may go, restart or come."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class EtcdMember:
    id: str
    name: str  # empty until it has started
    address: str
    healthy: bool
    learner: bool = False
    leader: bool = False

    def __str__(self) -> str:
        return self.name or f"the unstarted member at {self.address}"


@dataclass(frozen=True)
class EtcdSize:
    """Of one member's database, in bytes."""

    total: int
    in_use: int

    def is_worth_defragmenting(self, quota: int) -> bool:
        return self.total > quota / 2 and self.in_use < self.total * 3 / 4


@dataclass(frozen=True)
class Etcd:
    members: tuple[EtcdMember, ...]
    alarms: tuple[str, ...] = ()

    @property
    def voters(self) -> list[EtcdMember]:
        return [each for each in self.members if not each.learner]

    @property
    def is_full(self) -> bool:
        """And has no other fault, whose alarm would be cleared with this one."""
        return self.alarms == ("NOSPACE",)

    def of(self, machine: str, address: str | None) -> list[EtcdMember]:
        """A machine's members: its own, and any that its predecessor or an unfinished join left."""
        return [each for each in self.members if each.name == machine.lower() or each.address == address]

    def without(self, going: Collection[EtcdMember]) -> Etcd:
        return replace(self, members=tuple(each for each in self.members if each not in going))

    def joined_by(self, machine: str, address: str | None) -> Etcd:
        new = EtcdMember(machine, machine.lower(), address or "", healthy=True)
        return replace(self, members=(*self.without(self.of(machine, address)).members, new))


def quorum(size: int) -> int:
    return size // 2 + 1


def against_leaving(etcd: Etcd, going: Collection[EtcdMember], unproven: Collection[str] = ()) -> str | None:
    """Why these members may not be removed. The `unproven` count in etcd's size, and never as healthy."""
    if not going:
        return None
    if etcd.alarms:
        return _alarmed(etcd)
    if not (staying := etcd.without(going).voters):
        return "it is etcd's last member"
    # The removal itself needs the present quorum.
    return _short(etcd.voters, len(etcd.voters), ()) or _short(staying, len(staying), unproven)


def against_restart(etcd: Etcd, resting: Collection[EtcdMember], unproven: Collection[str] = ()) -> str | None:
    """Why these members may not be down for a while. One or two members cannot help pausing."""
    if etcd.alarms:
        return _alarmed(etcd)
    others, size = etcd.without(resting).voters, len(etcd.voters)
    return _short(others, size if size > 2 else len(others), unproven) if others else None


def against_joining(etcd: Etcd) -> str | None:
    """Why no member can be added. Both etcd and kubeadm want all the others to be healthy."""
    if etcd.alarms:
        return _alarmed(etcd)
    faults = _faults(etcd.members, ())
    return f"etcd takes no new member while {faults}" if faults else None


def next_leader(etcd: Etcd, going: Collection[EtcdMember]) -> EtcdMember | None:
    """None unless the leader goes. A roll goes by name, so the first is the likeliest to be done already."""
    if not any(each.leader for each in going):
        return None
    return min((each for each in etcd.without(going).voters if each.healthy), key=lambda each: each.name, default=None)


def abandoned(etcd: Etcd, cluster: str, machines: Iterable[tuple[str, str | None]]) -> list[EtcdMember]:
    """Our members that are down and have no server. `machines` are the names and addresses of those that have one."""
    held = {member for name, address in machines for member in etcd.of(name, address)}
    down = (each for each in etcd.members if not each.healthy and each not in held)
    return [each for each in down if each.name.startswith(f"{cluster.lower()}-") or not each.name]


def _alarmed(etcd: Etcd) -> str:
    return f"etcd has raised an alarm ({', '.join(etcd.alarms)}), which `etcdctl alarm disarm` clears once it is mended"


def _short(members: list[EtcdMember], size: int, unproven: Collection[str]) -> str | None:
    healthy = sum(each.healthy and each.name not in unproven for each in members)
    if healthy >= quorum(size):
        return None
    faults = _faults(members, unproven)
    return f"etcd would have {healthy} healthy of {size} members, and needs {quorum(size)}: {faults}"


def _faults(members: Iterable[EtcdMember], unproven: Collection[str]) -> str:
    def fault(member: EtcdMember) -> str:
        return "is a learner" if member.learner else "is unproven" if member.healthy else "is down"

    faulty = (each for each in members if each.learner or not each.healthy or each.name in unproven)
    return " and ".join(f"{each} {fault(each)}" for each in faulty)
