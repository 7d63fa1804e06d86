# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""A pool of machines, and the bastion."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import Any, Self

from .fields import Fields, to_cidr, to_label, to_text
from .machine import MachineSpec
from .options import DURATION, TEXT, Spec, choice, integer, list_of, mapping, option, scalar
from .rules import NODE_ROLES

BASTION = "bastion"
LARGEST_POOL = 1000
LONGEST_NAME = 63  # a host name, and a Kubernetes label


@dataclass(frozen=True)
class Share:
    """A number of machines, or a percentage of the pool."""

    amount: int
    percent: bool

    def __str__(self) -> str:
        return f"{self.amount}{'%' * self.percent}"

    def of(self, size: int) -> int:
        """Rounded down."""
        return size * self.amount // 100 if self.percent else self.amount


def check_name_length(fields: Fields, machine: str) -> None:
    if len(machine) > LONGEST_NAME:
        fields.refuse(
            "name",
            f"the machine name {machine!r} has {len(machine)} characters, and a host name holds {LONGEST_NAME}; "
            "shorten the cluster's or the pool's name",
        )


def to_generation(value: Any) -> tuple[int, ...]:
    """The roles join the cluster's number and the pool's with a dot, so that raising either counts."""
    text = to_text(value)
    if not re.fullmatch(r"[0-9]{1,14}(\.[0-9]{1,14})?", text):
        raise ValueError(f"{value!r} is not a whole number")
    return tuple(int(number) for number in text.split("."))


def to_share(value: Any) -> Share:
    found = re.fullmatch(r"([0-9]{1,4}) ?(%?)", to_text(value))
    if not found or (found[2] and int(found[1]) > 100):
        raise ValueError(f"{value!r} is not a number of machines or a percentage, such as 2 or 25%")
    return Share(int(found[1]), bool(found[2]))


def to_user(value: Any) -> str:
    user = to_text(value, 32)
    if not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9._-]*", user):
        raise ValueError(f"{user!r} is not a login name: use letters, digits, '.', '_' and '-'")
    return user


def _to_pool_name(value: Any) -> str:
    name = to_label(value)
    if name == BASTION:
        raise ValueError("'bastion' is kept for the bastion; choose another")
    return name


_GENERATION = scalar(to_generation)
_TWO_GENERATIONS = "Two numbers joined by a dot count separately."


def _to_percentage(value: Any) -> int:
    found = re.fullmatch(r"([1-9][0-9]?|100) ?%", to_text(value))
    if not found:
        raise ValueError(f"{value!r} is not a percentage, such as 50%")
    return int(found[1])


@dataclass(frozen=True)
class AutoscaleSpec(Spec):
    idle_after: timedelta = option(
        DURATION,
        "A node goes once it has been idle for this long, and as long has passed since its pool grew.",
        default=timedelta(minutes=10),
    )
    utilization: int | None = option(
        scalar(_to_percentage),
        "A node may be idle while its pods request less than this of both its CPU and its memory; V(50%) by default.",
    )

    @property
    def idle_below(self) -> float:
        return (self.utilization or 50) / 100


@dataclass(frozen=True)
class PoolName(Spec):
    """All that is needed to remove a pool."""

    where: str
    name: str = option(
        scalar(_to_pool_name),
        "The pool's name, of letters, digits, dots, dashes and underscores. V(bastion) is refused.",
        default="",
        required=True,
    )


@dataclass(frozen=True)
class PoolSpec(PoolName):
    autoscale: AutoscaleSpec | None = None  # only a definition's pool has this
    role: str | None = option(
        choice(*NODE_ROLES), "By default the role that the members have, or else V(worker). It cannot change later."
    )
    policy: str | None = option(
        choice("affinity", "anti-affinity", "soft-affinity", "soft-anti-affinity", "none"),
        "The policy of the pool's Nova server group, or V(none) for no group.",
        "If omitted, an existing pool stays as it is. A new one gets V(soft-anti-affinity), but V(none) if its role "
        "is given as V(worker) or its template names a group.",
        "Nova cannot change a group, so a new policy outdates the members and holds for each once it is replaced.",
    )
    max_server_per_host: int | None = option(
        integer(1, LARGEST_POOL),
        "How many members may share a host; V(1) for a new group. It needs the policy V(anti-affinity), and above 1 "
        "Nova's microversion 2.64.",
    )
    size: int | None = option(
        integer(0, LARGEST_POOL),
        "The number of machines. If omitted, the pool keeps its size, and a new pool is only the Nova group.",
        "Growing fills the lowest free indexes. Shrinking takes members with no server first, then the highest "
        "indexes. The roles take unproven members before the highest.",
    )
    min_size: int | None = option(integer(0, LARGEST_POOL), "A C(size) below it is refused.")
    max_size: int | None = option(integer(0, 10**6), "A C(size) above it is refused.")
    availability_zones: tuple[str, ...] = option(
        list_of(TEXT),
        "Nova zones. A new member goes where there are fewest; a member outside the list is outdated.",
        default=(),
    )
    template: MachineSpec | None = option(
        mapping(MachineSpec),
        "The machine options of each member.",
        "A literal fixed IP, MAC address or floating address needs a pool of one with no C(max_surge).",
    )
    generation: tuple[int, ...] = option(
        _GENERATION,
        "A number, V(0) by default. Raise it to outdate every member built with a lower one.",
        _TWO_GENERATIONS,
        default=(),
    )
    max_unavailable: Share | None = option(
        scalar(to_share),
        "How many workers may be down during a roll, as a number or a percentage such as V(25%), which is rounded "
        "down but not below 1. By default V(1), or V(0) with C(max_surge).",
        "The control plane always rolls one machine at a time.",
    )
    max_surge: Share | None = option(
        scalar(to_share),
        "How many extra workers may stand during a roll, as a number or a percentage, which is rounded up. V(0) by "
        "default.",
    )

    def checked(self, fields: Fields) -> Self:
        _check_sizes(self, fields)
        _check_placement(self, fields)
        return self

    def at(self, key: str) -> str:
        return f"{self.where}.{key}" if self.where else key

    def roll_limits(self, size: int) -> tuple[int, int]:
        """How many machines may be down, and how many added, during a roll."""
        surge = 0
        if self.max_surge:
            surge = math.ceil(size * self.max_surge.amount / 100) if self.max_surge.percent else self.max_surge.amount
        if self.max_unavailable is None:
            return (0 if surge else 1), surge
        return self.max_unavailable.amount and max(1, self.max_unavailable.of(size)), surge


@dataclass(frozen=True)
class BastionSpec(Spec):
    machine: MachineSpec = field(default_factory=MachineSpec)  # its options stand beside those below
    allowed_cidrs: tuple[str, ...] | None = option(
        list_of(scalar(to_cidr)),
        "CIDRs from which SSH is admitted; an empty list admits nobody. If omitted, the sources stay as they are, "
        "and a bastion that was never given any is open to V(0.0.0.0/0).",
    )
    ssh_user: str | None = option(
        scalar(to_user), "The login name to put in the SSH config, for the bastion and the nodes. No account is made."
    )
    generation: tuple[int, ...] = option(
        _GENERATION,
        "A number, V(0) by default. Raise it to outdate a bastion built with a lower one.",
        _TWO_GENERATIONS,
        default=(),
    )

    def checked(self, fields: Fields) -> Self:
        return replace(self, machine=MachineSpec.read(fields))


BASTION_OPTIONS = MachineSpec.options() | BastionSpec.options()


def read_pool(fields: Fields, cluster: str, autoscale: AutoscaleSpec | None = None) -> PoolSpec:
    pool = replace(PoolSpec.read(fields), autoscale=autoscale)
    if autoscale and (pool.max_size or 0) > LARGEST_POOL:
        fields.refuse("max_size", f"is {pool.max_size}, and a pool holds at most {LARGEST_POOL} machines")
    elif autoscale and pool.max_size:
        check_name_length(fields, f"{cluster}-{pool.name}-{pool.max_size - 1}")
        _check_sizes(replace(pool, size=pool.max_size), fields)
    if pool.size:
        check_name_length(fields, f"{cluster}-{pool.name}-{pool.size - 1}")
    return pool


def read_bastion(fields: Fields, cluster: str) -> BastionSpec:
    check_name_length(fields, f"{cluster}-{BASTION}")
    return BastionSpec.read(fields)


def _check_sizes(pool: PoolSpec, fields: Fields) -> None:
    if pool.min_size is not None and pool.max_size is not None and pool.min_size > pool.max_size:
        fields.refuse("min_size", f"{pool.min_size} is above max_size, {pool.max_size}")
    if pool.size is not None and pool.size < (pool.min_size or 0):
        fields.refuse("size", f"{pool.size} is below min_size, {pool.min_size}")
    if pool.size is not None and pool.max_size is not None and pool.size > pool.max_size:
        fields.refuse("size", f"{pool.size} is above max_size, {pool.max_size}")
    if pool.roll_limits(LARGEST_POOL) == (0, 0):
        fields.refuse("max_unavailable", "is 0 with no max_surge, so no machine could be replaced; raise one of them")
    if pool.template and ((pool.size or 0) > 1 or pool.roll_limits(1)[1]):
        for where in pool.template.literal_addresses():
            fields.problems.add(where, "only one machine can hold it, so it needs a pool of one with no max_surge")


def _check_placement(pool: PoolSpec, fields: Fields) -> None:
    if pool.max_server_per_host and pool.policy != "anti-affinity":
        fields.refuse("max_server_per_host", "needs policy: anti-affinity")
    if pool.policy == "affinity" and len(pool.availability_zones) > 1:
        fields.refuse("availability_zones", "policy affinity puts all machines on one host, so give one zone")
    if pool.template and pool.template.server_group and pool.policy not in (None, "none"):
        fields.refuse("template.server_group", "cannot go with a policy: a server joins one group")
    if pool.template and pool.template.availability_zone and pool.availability_zones:
        fields.refuse("template.availability_zone", "cannot go with availability_zones: give only one")
