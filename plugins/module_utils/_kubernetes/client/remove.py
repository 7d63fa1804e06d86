# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Deleting the Node objects of servers."""

from __future__ import annotations

from functools import partial

from .errors import KubeError
from .node_call import NodeCall


def remove(call: NodeCall) -> None:
    call.deadline.retry(call.look)
    doomed = call.our_nodes()
    if not doomed:
        return
    if call.check_mode:
        call.changed = True
        call.nodes = [node for node in call.nodes if node not in doomed]
        return

    for node in doomed:
        call.deadline.retry(partial(call.api.delete, node))
        call.changed = True
    # A finalizer can keep the object, and with it the name that the successor needs.
    uids = {node.uid for node in doomed}
    for _attempt in call.deadline.attempts():
        call.deadline.retry(call.look)
        left = [node.name for node in call.nodes if node.uid in uids]
        if not left:
            return
    raise KubeError(f"Deleted, but still held by finalizers after {call.deadline.seconds} s: {', '.join(left)}.")
