# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The cloud controller's application credentials. They belong to the user, and only their name can be a mark."""

from __future__ import annotations

import hashlib

from ..._model.kinds import IDENTITY
from ..._model.snapshot import Record, Snapshot
from ..._model.steps import Delete
from ..common.context import Context

KIND = "application_credential"


def name_prefix(snapshot: Snapshot, cluster: str) -> str:
    """A stored format: see docs/stored-format.md."""
    return f"capo-{cluster}-{hashlib.sha256(f'{snapshot.location} {cluster}'.encode()).hexdigest()[:10]}-"


def own_credentials(snapshot: Snapshot, cluster: str) -> list[Record]:
    listed = snapshot.all(KIND) if IDENTITY in snapshot.services else ()
    return [each for each in listed if each["name"].startswith(name_prefix(snapshot, cluster))]


def remove_credentials(ctx: Context, reason: str) -> list[int]:
    steps = []
    for credential in own_credentials(ctx.snapshot, ctx.cluster):
        if ctx.snapshot.is_restricted:
            ctx.plan.refuse(
                "",
                f"This login is a restricted application credential, and so cannot delete {credential['name']}, which "
                "the cloud controller has. Use another login, or delete that credential first.",
            )
        steps.append(ctx.plan.add("delete", KIND, credential["name"], Delete(credential["id"]), reason))
    return steps
