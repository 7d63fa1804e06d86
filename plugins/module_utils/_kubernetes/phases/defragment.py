# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Gives etcd's free space back, and lets a full one take writes again."""

from __future__ import annotations

from ..._model.etcd import against_joining
from ..._spec.problems import Failure
from ..outage import in_quorum
from ..session import Session, doing
from .call import PhaseCall


def defragment(call: PhaseCall) -> None:
    try:
        _defragment(call.session)
    except Failure as failure:
        if not call.staged:
            raise
        call.session.warn(str(failure))  # the pass's backup must not wait for this, and its last look will tell


def _defragment(session: Session) -> None:
    """It needs no API."""
    if not (control := in_quorum(session)):
        raise Failure(f"etcd cannot be defragmented. {session.why_no_api()}")
    session.log("defragmenting etcd")
    with doing(control.machine, "defragmenting etcd"):
        if (etcd := control.etcd.look()).is_full:
            control.etcd.forget_history()  # the API servers compact through a write, and so have stopped
        elif why := against_joining(etcd):
            raise Failure(f"etcd is defragmented only while it is whole: {why}.")
        else:
            control.etcd.defragment()
        size, quota = max(each.total for each in control.etcd.sizes(etcd)), control.etcd_quota
        session.record("update", "etcd", session.cluster.name, f"defragmented, to {size} of {quota} bytes")
        if etcd.is_full and size < quota:
            control.etcd.clear_alarms()
            control.etcd.await_consent(against_joining)
            session.record("update", "etcd", session.cluster.name, "it takes writes again")
