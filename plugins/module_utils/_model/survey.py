# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What Kubernetes shows of itself."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime

from .etcd import Etcd

CLOUD_CONFIG = "kube-system/cloud-config"  # applied like an add-on, before the user's


@dataclass(frozen=True)
class SeenNode:
    name: str
    ready: bool
    version: str
    joined: bool  # kubeadm has finished on it, and we have labelled it
    changes: list[str] = field(default_factory=list)  # to its labels and taints
    settings: Mapping[str, str] = field(default_factory=dict)  # digests of those that it runs with
    paused: bool = False  # a run took it out of service, and has not put it back


@dataclass(frozen=True)
class SeenMachine:
    """What only a visit shows."""

    certificates_expire: datetime | None = None  # the first of them, on a control-plane machine
    authority_expires: datetime | None = None
    must_renew: bool = False  # a renewal was stopped, or its kubelet can no longer log in
    stopped: bool = False  # a run stopped its API server, and then stopped itself
    silent: bool = False  # SSH gets no answer


@dataclass(frozen=True)
class SeenBackup:
    """What is at `backup_path`, where the plan has a use for it."""

    version: str | None = None
    handover: str = ""  # the server that made it as the last thing it did
    obstacle: str | None = None  # why no backup can be written there


@dataclass(frozen=True)
class Survey:
    """Left empty, it says that there is no Kubernetes yet."""

    version: str | None = None  # the one that kubeadm gives a new control-plane node
    api_versions: frozenset[str] = frozenset()  # those that the API servers run, where they were read
    nodes: dict[str, SeenNode] = field(default_factory=dict)  # by server id
    machines: dict[str, SeenMachine] = field(default_factory=dict)  # by server id, of those that were visited
    etcd: Etcd | None = None
    stale_nodes: list[str] = field(default_factory=list)  # ours, whose server is gone
    current_addons: frozenset[str] = frozenset()  # of those that were compared
    settings: Mapping[str, str] = field(default_factory=dict)  # digests of those that the cluster has been given
    own_addons_are_due: bool = False  # CoreDNS and kube-proxy
    uncertified_names: list[str] = field(default_factory=list)  # the API's, which its certificate lacks
    moved: bool = False  # the API's private address is not the one that the nodes know
    unknown: str | None = None  # why it could not be read
    lost: str | None = None  # what shows that etcd has no quorum
    refusal: str | None = None  # why it must be left alone
    backup: SeenBackup = field(default_factory=SeenBackup)
    time: datetime = field(default_factory=lambda: datetime.now(UTC))
