# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What a kubeadm cluster that another tool built shows of itself."""

from __future__ import annotations

from dataclasses import dataclass, field

from .snapshot import Record


@dataclass(frozen=True)
class FoundKubernetes:
    obstacle: str | None = None  # why the collection cannot manage it; the rest is then empty
    host: str = ""  # of the endpoint that its nodes know
    port: int = 0
    settings: Record = field(default_factory=dict)  # the definition's `kubernetes`
    pools: dict[str, Record] = field(default_factory=dict)  # the `labels` and `taints` of each
    is_marked: bool = False
