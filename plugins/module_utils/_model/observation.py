# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What Kubernetes shows of itself, before anything is planned for the pools."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from .backups import StoredBackup
from .etcd import Etcd, EtcdSize
from .hardening import Hardening
from .scheduling import Demand


@dataclass(frozen=True)
class NodeState:
    name: str
    ready: bool
    version: str
    joined: bool  # kubeadm has finished on it, and we have labelled it
    condition: str = ""  # what it says of its readiness
    since: str = ""  # when that last changed
    blocking_taints: Sequence[str] = ()
    pressure: Sequence[str] = ()
    cordoned: bool = False  # by someone else than a run of ours
    paused: bool = False  # a run took it out of service, and has not put it back
    unchecked: bool = False  # a run has changed it, and has not seen it work since
    own_labels: Sequence[str] = ()  # those that we gave it
    own_taints: Sequence[str] | None = None
    changes: Sequence[str] = ()  # that its labels and taints need
    settings: Mapping[str, str] = field(default_factory=dict)  # digests of those that it runs with

    host: Mapping[str, str] = field(default_factory=dict)  # the notes of its machine's settings
    containerd: str = ""  # its version

    signed_until: datetime | None = None  # when its kubelet's serving certificate ends, if we made that
    rotated: str = ""  # the last rotation for which its pods started anew

    may_be_healed: bool = True


@dataclass(frozen=True)
class MachineFacts:
    """What only a connection to the machine shows."""

    certificates_expire: datetime | None = None  # the first of them, on a control-plane machine
    authority_expires: datetime | None = None
    must_renew: bool = False  # a renewal was stopped, or its kubelet can no longer log in
    stopped: bool = False  # a run stopped its API server or began to update it, and then stopped itself
    unguarded_disks: Sequence[str] = ()  # mounts for which its kubelet does not wait
    silent: bool = False  # SSH gets no answer
    refuses: bool = False  # it or the bastion answers, and does not let this controller in
    unread: str | None = None  # why there are no facts
    cgroup_v1: bool = False


@dataclass(frozen=True)
class Patches:
    """What a machine's distribution has for it."""

    packages: Sequence[str] | None = None  # None: they could not be listed
    why_reboot: str | None = None


@dataclass(frozen=True)
class BackupFacts:
    """Of the archive to restore and of the store, where the plan has a use for them."""

    version: str | None = None
    handover: str = ""  # the server that made it as the last thing it did
    obstacle: str | None = None  # why no backup can be written there

    place: str = ""
    name: str = ""  # in the store
    is_listed: bool = False  # the store was asked
    last: StoredBackup | None = None  # its last good one
    unlisted: str | None = None  # why it could not be listed


@dataclass(frozen=True)
class Fault:
    """Something in Kubernetes that does not work, or not yet."""

    subject: str  # a machine, a component or an add-on
    text: str  # goes on from the subject, as in "is not Ready"
    advice: str = ""
    lasting: bool = False  # waiting is unlikely to mend it
    to_roll: int = 0  # the pods that its rollout has yet to replace

    def __str__(self) -> str:
        return f"{self.subject} {self.text.rstrip('.')}. {self.advice}".strip()


@dataclass(frozen=True)
class Observation:
    """Left empty, it says that there is no Kubernetes to look at."""

    nodes: dict[str, NodeState] = field(default_factory=dict)  # by server id
    has_nodes: bool = False  # they were listed, so a machine that is not among them is no node
    unknown: str | None = None  # why they could not be listed
    local_volumes: Mapping[str, Sequence[str]] = field(default_factory=dict)  # the claims that each node's disks hold
    volumes_unknown: str | None = None  # why those could not be listed

    # The rest is read only where we manage Kubernetes.
    version: str | None = None  # the one that kubeadm gives a new control-plane node
    api_versions: frozenset[str] = frozenset()  # those that the API servers run
    machines: dict[str, MachineFacts] = field(default_factory=dict)  # by server id, of those that were connected to
    etcd: Etcd | None = None
    etcd_unknown: str | None = None  # why it could not be read, although the API could
    etcd_sizes: Sequence[EtcdSize] = ()
    etcd_quota: int = 0
    demand: Demand = field(default_factory=Demand)
    etcd_images: Mapping[str, str] = field(default_factory=dict)  # by node
    patches: Mapping[str, Patches] = field(default_factory=dict)  # by server id
    useless_keys: Sequence[str] = ()  # new servers boot with these, and would not admit this controller
    faults: Sequence[Fault] = ()  # of the control plane's components, kube-proxy and DNS
    crowded_dns: Fault | None = None  # all of DNS stands on one node, and need not
    stale_nodes: Sequence[str] = ()  # ours, whose server is gone
    outdated_addons: Sequence[str] | None = None  # None: they were not compared
    unread_addons: Sequence[str] = ()  # why their sources are out of reach
    addon_faults: Sequence[Fault] = ()
    outdated_builtins: Sequence[str] = ()
    unlisted_addons: Sequence[str] = ()  # they have left the definition, and stand
    undecided_builtins: Sequence[str] = ()  # the keys of those that are off since nobody has set them
    ignored_policies: Sequence[str] = ()  # the NetworkPolicies that nothing enforces
    needs_credential: bool = False  # the cloud controller has none that works
    hardening: Hardening = field(default_factory=Hardening)
    settings: Mapping[str, str] = field(default_factory=dict)  # digests of those that the cluster has been given
    image_repository: str | None = None
    moved_data: str | None = None  # how the definition's settings would lose sight of etcd's data
    unrecorded: Sequence[str] = ()  # what an adopted control plane runs with, and kubeadm would drop
    unstored_keys: Sequence[str] = ()  # the machines whose host key the cloud lacks, and could be given
    keyless: Sequence[str] = ()  # those whose host key nothing shows
    own_addons_are_due: bool = False  # CoreDNS and kube-proxy
    own_addons_were_set: bool = False  # by a kubeadm_config
    uncertified_names: Sequence[str] = ()  # the API's, which its certificate lacks
    moved: bool = False  # the API's private address is not the one that the nodes know
    lost: str | None = None  # what shows that etcd has no quorum
    refusal: str | None = None  # why it must be left alone
    blank: Sequence[str] = ()  # before it is initialised, the control-plane servers that hold no other cluster
    backup: BackupFacts = field(default_factory=BackupFacts)
    time: datetime = field(default_factory=lambda: datetime.now(UTC))
