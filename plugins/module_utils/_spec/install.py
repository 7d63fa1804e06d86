# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What a definition says about installing Kubernetes, and about reaching its machines for that."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from .._model.rotation import ROTATABLE
from .fields import Fields
from .host import MOST_KEYS, read_keys
from .kubernetes import KubernetesSpec, to_version
from .options import FLAG, PATH, TEXT, Spec, Type, choice, integer, list_of, mapping, option, scalar
from .pool import to_user


@dataclass(frozen=True)
class InstallSpec(Spec):
    kubernetes: KubernetesSpec | None = option(
        mapping(KubernetesSpec),
        "Install Kubernetes on the pools, with kubeadm over SSH. If omitted, nothing connects to a machine.",
    )
    kubernetes_version: str | None = option(
        scalar(to_version), "Overrides C(version) in C(kubernetes), for surveys. Alone, it also installs Kubernetes."
    )
    kubeconfig_dest: str | None = option(
        PATH,
        "Where the admin's kubeconfig is written. By default C(~/.kube/capo/NAME.yaml), "
        "or a file beside it if that is another cluster's. Nothing depends on it.",
    )
    ssh_user: str | None = option(TEXT, "The login name on the machines. By default the bastion's C(ssh_user).")
    ssh_private_key_file: str | None = option(
        PATH,
        "The key with which Kubernetes is installed. The roles take it from C(--private-key) by default. The agent "
        "and C(~/.ssh) are tried too.",
        secret=False,
    )
    ssh_authorized_keys: tuple[str, ...] | None = option(
        Type("list", read_keys, "str", limits=f"It holds at most {MOST_KEYS}."),
        "OpenSSH public keys that admit C(ssh_user) on every machine, the bastion too. It needs C(kubernetes). They "
        "change in place, and a key that leaves the list is removed, unless the run could then no longer log in.",
        secret=False,
    )
    trust_first_host_key: bool = option(
        FLAG,
        "Trust the first host key that a machine offers, where neither the cloud, its console log nor C(known_hosts) "
        "has one. Whoever sits between the controller and the machine at that moment could get the cluster's keys.",
        default=False,
    )
    node_timeout: int = option(
        integer(1, 86400),
        "Seconds for which a drain, or the wait for a machine, a working node or an add-on, may last.",
        default=900,
    )
    drain_unmanaged_pods: bool = option(
        FLAG, "Whether a drain may delete pods that no controller would make again.", default=False
    )

    backup_path: str | None = option(
        PATH,
        "The archive that the playbook C(backup) writes and C(restore) reads. Replacing a lone control-plane machine "
        "writes it too.",
    )
    renew_certificates: bool = option(
        FLAG,
        "Makes a rolling update renew all certificates. Unasked, it does that once one has under 60 days left.",
        default=False,
    )
    rotate: tuple[str, ...] = option(
        list_of(choice(*ROTATABLE)),
        "Makes a rolling update replace these, so that the old ones stop working. Each run with it rotates them anew.",
        default=(),
    )
    reboot: bool = option(
        FLAG, "Makes the playbook C(patch) reboot every machine, and not only those that need it.", default=False
    )

    @property
    def archive_path(self) -> Path | None:
        return Path(self.backup_path).expanduser().absolute() if self.backup_path else None

    def checked(self, fields: Fields) -> Self:
        if not (self.kubernetes or fields.given("kubernetes_version")):
            if self.ssh_authorized_keys and not fields.given("kubernetes"):
                fields.refuse("ssh_authorized_keys", "needs kubernetes, without which nothing connects to a machine")
            if self.rotate and not fields.given("kubernetes"):
                fields.refuse("rotate", "needs kubernetes")
            return self
        kubernetes = self.kubernetes or KubernetesSpec()
        version = self.kubernetes_version or kubernetes.version
        if not (version or fields.is_faulty("kubernetes_version") or fields.is_faulty("kubernetes.version")):
            fields.refuse("kubernetes.version", "is required")
        kubernetes = replace(kubernetes, version=version)
        if version:
            kubernetes.check_release(fields)
        return replace(self, kubernetes=kubernetes, ssh_user=fields.value("ssh_user", to_user))
