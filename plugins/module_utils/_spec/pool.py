# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""A pool of machines, and the bastion."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from typing import Any

from .fields import Fields, to_cidr, to_label, to_text
from .machine import MACHINE_OPTIONS, MachineSpec, read_machine
from .rules import NODE_ROLES

POOL_OPTIONS = (
    *("role", "policy", "max_server_per_host", "size", "min_size", "max_size", "availability_zones", "template"),
    *("generation", "max_unavailable", "max_surge"),
)
BASTION_OPTIONS = (*MACHINE_OPTIONS, "allowed_cidrs", "ssh_user", "generation")
BASTION = "bastion"
POLICIES = ("affinity", "anti-affinity", "soft-affinity", "soft-anti-affinity", "none")
LARGEST_POOL = 1000
LONGEST_NAME = 63  # a host name, and a Kubernetes label


@dataclass(frozen=True)
class Share:
    """A number of machines, or a percentage of the pool."""

    amount: int
    percent: bool


@dataclass(frozen=True)
class PoolSpec:
    where: str
    name: str
    role: str | None = None
    policy: str | None = None
    max_server_per_host: int | None = None
    size: int | None = None
    min_size: int | None = None
    max_size: int | None = None
    availability_zones: tuple[str, ...] = ()
    template: MachineSpec | None = None
    generation: tuple[int, ...] = ()
    max_unavailable: Share | None = None
    max_surge: Share | None = None

    def at(self, key: str) -> str:
        return f"{self.where}.{key}" if self.where else key

    def roll_limits(self, size: int) -> tuple[int, int]:
        """How many machines may be down, and how many added, during a roll."""
        surge = 0
        if self.max_surge:
            surge = math.ceil(size * self.max_surge.amount / 100) if self.max_surge.percent else self.max_surge.amount
        if self.max_unavailable is None:
            return (0 if surge else 1), surge
        down = self.max_unavailable.amount
        return (max(1, size * down // 100) if self.max_unavailable.percent and down else down), surge


@dataclass(frozen=True)
class BastionSpec:
    machine: MachineSpec
    allowed_cidrs: tuple[str, ...] | None
    ssh_user: str | None
    generation: tuple[int, ...]


def read_pool(fields: Fields, cluster: str) -> PoolSpec:
    has_template = fields.given("template")
    pool = PoolSpec(
        where=fields.where,
        name=read_pool_name(fields),
        role=fields.choice("role", NODE_ROLES),
        policy=fields.choice("policy", POLICIES),
        max_server_per_host=fields.integer("max_server_per_host", 1, LARGEST_POOL),
        size=fields.integer("size", 0, LARGEST_POOL),
        min_size=fields.integer("min_size", 0, LARGEST_POOL),
        max_size=fields.integer("max_size", 0, 10**6),
        availability_zones=fields.values("availability_zones", to_text) or (),
        template=read_machine(fields.section("template", MACHINE_OPTIONS)) if has_template else None,
        generation=fields.value("generation", to_generation) or (),
        max_unavailable=fields.value("max_unavailable", _to_share),
        max_surge=fields.value("max_surge", _to_share),
    )
    _check_sizes(pool, fields)
    _check_placement(pool, fields)
    if pool.size:
        check_name_length(fields, f"{cluster}-{pool.name}-{pool.size - 1}")
    return pool


def read_pool_name(fields: Fields) -> str:
    fields.require("name")
    name = fields.value("name", to_label) or ""
    if name == BASTION:
        fields.refuse("name", "'bastion' is kept for the bastion; choose another")
        return ""
    return name


def read_bastion(fields: Fields, cluster: str) -> BastionSpec:
    check_name_length(fields, f"{cluster}-{BASTION}")
    return BastionSpec(
        machine=read_machine(fields),
        allowed_cidrs=fields.values("allowed_cidrs", to_cidr),
        ssh_user=fields.value("ssh_user", _to_user),
        generation=fields.value("generation", to_generation) or (),
    )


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


def _to_share(value: Any) -> Share:
    found = re.fullmatch(r"([0-9]{1,4}) ?(%?)", to_text(value))
    if not found or (found[2] and int(found[1]) > 100):
        raise ValueError(f"{value!r} is not a number of machines or a percentage, such as 2 or 25%")
    return Share(int(found[1]), bool(found[2]))


def _to_user(value: Any) -> str:
    user = to_text(value, 32)
    if not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9._-]*", user):
        raise ValueError(f"{user!r} is not a login name: use letters, digits, '.', '_' and '-'")
    return user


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
