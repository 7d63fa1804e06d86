# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Deleting the Node objects of servers."""

from __future__ import annotations

from functools import partial

from .errors import KubeError
from .job import Job


def remove(job: Job) -> None:
    job.deadline.retry(job.look)
    doomed = job.our_nodes()
    if not doomed:
        return
    if job.check_mode:
        job.changed = True
        job.nodes = [node for node in job.nodes if node not in doomed]
        return

    for node in doomed:
        job.deadline.retry(partial(job.api.delete, node))
        job.changed = True
    # A finalizer can keep the object, and with it the name that the successor needs.
    uids = {node.uid for node in doomed}
    for _attempt in job.deadline.attempts():
        job.deadline.retry(job.look)
        left = [node.name for node in job.nodes if node.uid in uids]
        if not left:
            return
    raise KubeError(f"Deleted, but still held by finalizers after {job.deadline.seconds} s: {', '.join(left)}.")
