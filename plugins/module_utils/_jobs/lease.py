# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The work of os_capo_lease, and of the process that keeps its lease alive."""

from __future__ import annotations

import math
import time
from collections.abc import Callable

from .._apply.engine import Engine
from .._model.marks import Slot
from .._model.snapshot import Record
from .._spec.fields import Fields
from .._spec.modules import OS_CAPO_LEASE, InCluster
from .._spec.problems import Failure
from .._spec.run import Run
from .call import Module


def _prepare_lease(fields: Fields, run: Run) -> Callable[[Engine], Record]:
    given = InCluster.read(fields)
    fields.require("run_id")
    fields.problems.raise_any()

    def work(engine: Engine) -> Record:
        lease, groups = engine.lease(Slot(given.cluster)), engine.groups()
        own, rivals = map(bool, lease.among(groups))
        result = {"changed": own != run.present, "waited": False, "run_id": run.run_id}
        if engine.host.check_mode:
            return result
        if not run.present:
            lease.release(groups)
            if not own:
                lease.outlast(groups, only_if_dead=True)
        elif not lease.resume(groups):
            engine.acquire(lease)
        lease.stop_renewing()
        return result | {"changed": own != lease.held, "waited": rivals or lease.met_a_rival}

    return work


def _prepare_keeper(fields: Fields, run: Run) -> Callable[[Engine], Record]:
    name = InCluster.read(fields).cluster

    def work(engine: Engine) -> Record:
        """Renews a lease until it is gone or nobody needs it. Never takes one."""
        lease = engine.lease(Slot(name))
        # A rival that shows up now is about to step back.
        if not lease.resume(engine.groups(), despite_rivals=True):
            raise Failure("The lease is gone.")
        engine.cloud.http.deadline = math.inf
        while not lease.lost and not engine.host.abandoned():
            time.sleep(0.1)
        lease.stop_renewing()
        return {}

    return work


LEASE = Module(OS_CAPO_LEASE, _prepare_lease, writes=False)
KEEPER = Module(OS_CAPO_LEASE, _prepare_keeper, writes=False)
