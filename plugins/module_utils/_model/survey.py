# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What Kubernetes shows of itself."""

from __future__ import annotations

from dataclasses import dataclass, field

CLOUD_CONFIG = "kube-system/cloud-config"  # applied like an add-on, before the user's


@dataclass(frozen=True)
class SeenNode:
    name: str
    ready: bool
    version: str
    joined: bool  # kubeadm has finished on it, and we have labelled it
    changes: list[str] = field(default_factory=list)  # to its labels and taints


@dataclass(frozen=True)
class Survey:
    """Left empty, it says that there is no Kubernetes yet."""

    version: str | None = None
    nodes: dict[str, SeenNode] = field(default_factory=dict)  # by server id
    stale_nodes: list[str] = field(default_factory=list)  # ours, whose server is gone
    current_addons: frozenset[str] = frozenset()  # of those that were compared
    certified_names: list[str] = field(default_factory=list)
    kubeconfig_is_current: bool = True
    unknown: str | None = None  # why it could not be read
    refusal: str | None = None  # why it must be left alone
