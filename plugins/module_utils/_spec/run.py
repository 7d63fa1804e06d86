# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""How a run behaves, as opposed to what it builds."""

from __future__ import annotations

import dataclasses
import hashlib
import uuid
from dataclasses import dataclass
from typing import Self

from .fields import Fields
from .options import FLAG, TEXT, Spec, Type, choice, integer, option
from .stage import StageScope, read_stage


@dataclass(frozen=True)
class Run(Spec):
    id: str = ""  # as marks record it
    state: str = option(
        choice("present", "absent"), "With V(absent), the options that name the thing are enough.", default="present"
    )
    wait: bool = option(
        FLAG,
        "With V(false), the call takes every step that needs no waiting and returns the rest in C(pending). Call "
        "again to go on.",
        default=True,
    )
    wait_until: str = option(
        choice("ready", "requested"),
        "How long to wait. V(ready) waits until every step is done. V(requested) returns once the last resource is "
        "asked for, while servers may still be booting.",
        default="ready",
    )
    timeout: int = option(
        integer(1, 86400),
        "Seconds for each module call. A timeout undoes nothing; the next call goes on from there.",
        default=1800,
    )
    concurrency: int = option(integer(1, 64), "The most requests in flight at once.", default=10)
    run_id: str | None = option(
        TEXT,
        "Text, unique to one run, that lets several tasks share one lease. The lease then outlives the call; give it "
        "back with M(capo.infra.os_capo_lease).",
    )
    stage: StageScope | None = option(
        Type("dict", read_stage),
        "For the roles, which pass it on from the C(stages) of M(capo.infra.os_capo_plan). Its keys may change "
        "between releases.",
        "The call then needs the lease that its run took, works only on the machines of that stage, and fails before "
        "it deletes a booted server that the plan did not name.",
    )
    replace: bool = option(
        FLAG, "Replace the server if it is outdated or in ERROR. Nothing is drained first.", default=False
    )
    force: bool = option(FLAG, "Allow removing control-plane machines.", default=False)
    ignore_quorum: bool = option(
        FLAG,
        "Take a control-plane machine down although etcd would lose its quorum, or cannot be asked. It has no effect "
        "on a Kubernetes that the collection manages.",
        default=False,
    )
    on_failure: str = option(
        choice("rollback", "keep"),
        "What becomes of a machine that fails to come up. V(rollback) deletes what this run made for it. V(keep) "
        "leaves that for inspection, and the next run makes the server again.",
        default="rollback",
    )
    reuse_volumes: bool = option(
        FLAG,
        "Lets a machine take the data volumes kept from an earlier cluster of the same name. Otherwise the run is "
        "refused, so that old etcd data never returns unasked.",
        default=False,
    )
    purge_volumes: bool = option(
        FLAG, "When machines are removed, also delete the volumes that would be kept.", default=False
    )
    purge_services: bool = option(
        FLAG,
        "When the cluster is destroyed, also delete the load balancers that a cloud controller made under another "
        "cluster name, and their floating IPs. Those with the cluster's own name always go. One goes only if it is on "
        "the cluster's subnet and all its members are the cluster's machines.",
        default=False,
    )
    prune: bool = option(
        FLAG,
        "Delete orphans, which are the ports, floating IPs and volumes of machines that have no server. Kept volumes "
        "are not orphans.",
        default=False,
    )

    def checked(self, fields: Fields) -> Self:
        text = self.run_id or uuid.uuid4().hex
        return dataclasses.replace(self, id=hashlib.sha256(text.encode()).hexdigest()[:10])

    @property
    def shared(self) -> bool:
        """Whether other tasks belong to this run, so that its lease outlives the call."""
        return self.run_id is not None

    @property
    def present(self) -> bool:
        return self.state == "present"

    @property
    def until(self) -> str:
        return self.wait_until if self.wait else "blocked"

    @property
    def rollback(self) -> bool:
        return self.on_failure == "rollback"
