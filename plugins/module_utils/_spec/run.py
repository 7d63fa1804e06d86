# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""How a run behaves, as opposed to what it builds."""

from __future__ import annotations

import hashlib
import uuid
from dataclasses import dataclass

from .fields import Fields
from .stage import StageScope, read_stage

RUN_OPTIONS = ("state", "wait", "wait_until", "timeout", "concurrency", "run_id", "purge_volumes")
MACHINE_RUN_OPTIONS = ("replace", "on_failure", "reuse_volumes")


@dataclass(frozen=True)
class Run:
    id: str
    shared: bool = False  # other tasks belong to this run, so its lease outlives the call
    stage: StageScope | None = None  # the call carries out a stage of a plan, whose quota is already checked
    present: bool = True
    until: str = "ready"  # or "requested", or "blocked" for `wait: false`
    timeout: int = 1800
    concurrency: int = 10
    replace: bool = False
    rollback: bool = True
    force: bool = False
    reuse_volumes: bool = False
    purge_volumes: bool = False


def read_run(fields: Fields) -> Run:
    given_id = fields.text("run_id")
    until = fields.choice("wait_until", ("ready", "requested")) or "ready"
    return Run(
        id=hashlib.sha256(given_id.encode()).hexdigest()[:10] if given_id else uuid.uuid4().hex[:10],
        shared=bool(given_id),
        stage=read_stage(fields),
        present=fields.choice("state", ("present", "absent")) != "absent",
        until="blocked" if fields.flag("wait") is False else until,
        timeout=fields.integer("timeout", 1, 86400) or Run.timeout,
        concurrency=fields.integer("concurrency", 1, 64) or Run.concurrency,
        replace=bool(fields.flag("replace")),
        rollback=fields.choice("on_failure", ("rollback", "keep")) != "keep",
        force=bool(fields.flag("force")),
        reuse_volumes=bool(fields.flag("reuse_volumes")),
        purge_volumes=bool(fields.flag("purge_volumes")),
    )
