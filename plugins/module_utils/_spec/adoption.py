# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Which servers are adopted."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any, Self

from .definition import MOST_POOLS
from .fields import Fields, repeated, to_text
from .options import FLAG, PATH, TEXT, Spec, choice, mappings, option, scalar
from .pool import PoolName, to_user
from .rules import NODE_ROLES


def _to_pattern(value: Any) -> re.Pattern[str]:
    try:
        return re.compile(to_text(value))
    except re.error as error:
        raise ValueError(f"{value!r} is not a regular expression: {error}") from None


@dataclass(frozen=True)
class AdoptedPool(PoolName):
    role: str = option(choice(*NODE_ROLES), "The role of its machines.", default="worker")
    servers: re.Pattern[str] | None = option(
        scalar(_to_pattern), "A regular expression that is searched for in each server's name.", required=True
    )

    def is_usable(self) -> bool:
        return bool(self.name and self.servers)


@dataclass(frozen=True)
class AdoptionSpec(Spec):
    dest: str | None = option(
        PATH, "Where the definition is written, on the controller. It is required unless C(undo) is set."
    )
    pools: tuple[AdoptedPool, ...] = option(
        mappings(AdoptedPool, MOST_POOLS),
        "The pools. If omitted, they are proposed from what CAPO, kOps or Kubespray's Terraform put on the servers of "
        "a cluster with this name.",
        default=(),
    )
    bastion: str | None = option(TEXT, "The name or id of the bastion's server.")
    network: bool = option(
        FLAG,
        "Also adopt the network, the router and the security groups, unless others use them. They then go with a "
        "destroy.",
        default=False,
    )
    undo: bool = option(FLAG, "Take the marks off again.", default=False)
    ssh_user: str | None = option(
        scalar(to_user),
        "The login name on the machines. With it, a kubeadm cluster is read over SSH, and its Kubernetes is adopted "
        "too.",
    )
    ssh_private_key_file: str | None = option(PATH, "The key for that login, beside those of the agent.", secret=False)
    trust_first_host_key: bool = option(
        FLAG, "Trust the first host key of a machine whose console log no longer shows one.", default=False
    )

    def checked(self, fields: Fields) -> Self:
        if not self.undo:
            fields.require("dest")
        if fields.raw.get("pools") == []:
            fields.refuse("pools", "is empty, which selects no server; leave it out to have the pools proposed")
        for twice in repeated(pool.name for pool in self.pools):
            fields.refuse("pools", f"two pools have the name {twice!r}; each needs its own")
        return self
