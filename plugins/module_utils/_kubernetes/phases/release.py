# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Lets the pods and volumes of a server that is off or gone move at once. Kubernetes alone would wait six minutes."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from ..client.deadline import Deadline
from ..client.errors import Rejected
from ..client.objects import Node
from ..session import doing
from .call import PhaseCall
from .forget import stale_nodes

_OUT_OF_SERVICE = "node.kubernetes.io/out-of-service=nodeshutdown:NoExecute"
_DETACH_SECONDS = 90


def release(call: PhaseCall) -> None:
    control = call.control
    with doing(control.machine, "reading the nodes' volumes"):
        items = control.nodes()
        let_go(call, stale_nodes(call.session, items, call.names))
        # A cloud controller deletes the Node of a server that is gone, and then there is nothing to taint.
        nameless = {name.lower() for name in call.names} - {each["metadata"]["name"] for each in items}
        attached = control.patiently(control.api.attachments) if nameless else {}
        if names := [name for node in sorted(nameless) for name in attached.get(node, ())]:
            request = ("delete", "volumeattachments", "--ignore-not-found", "--wait=false", *names)
            control.patiently(partial(control.kubectl, *request))


def let_go(call: PhaseCall, nodes: Sequence[Node]) -> None:
    """Their servers must be certain not to run."""
    control, names = call.control, {each.name for each in nodes}
    if not names:
        return
    with doing(control.machine, "marking a node as out of service"):
        for name in sorted(names):
            with suppress(Rejected):  # it has been deleted meanwhile
                control.patiently(partial(control.kubectl, "taint", "node", name, _OUT_OF_SERVICE, "--overwrite"))
                call.session.record("update", "node", name, "out of service")
        for _attempt in Deadline(min(call.cluster.install.node_timeout, _DETACH_SECONDS), longest_pause=2).attempts():
            if not (holding := sorted(names.intersection(control.patiently(control.api.attachments)))):
                return
            call.session.log(f"still waiting for the volumes of {holding[0]} to detach")
    call.session.warn(f"Kubernetes still takes volumes to be attached to {holding[0]}, so its pods may wait for them.")
