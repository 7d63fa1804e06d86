# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Whether nodes hold data that would go with their servers."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence


def against_discarding(nodes: Iterable[str], claims: Mapping[str, Sequence[str]]) -> str | None:
    """`claims` has, by node, those whose volume only that node can use."""
    held = [f"{node} holds the data of {', '.join(claims[node])}" for node in nodes if node in claims]
    if not held:
        return None
    return (
        f"{'; '.join(held)}. That would go with the server. Move the data and delete the volume, or set "
        "capo_cluster_discard_local_volumes=true."
    )
