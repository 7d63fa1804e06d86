# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""What a definition says about installing Kubernetes, and about reaching its machines for that."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Self

from .._model.rotation import ROTATABLE
from .backups import BackupsSpec, to_backup_name
from .fields import Fields
from .healing import HealingSpec
from .host import MOST_KEYS, read_keys
from .kubernetes import KubernetesSpec, to_version
from .options import FLAG, PATH, TEXT, Spec, Type, choice, integer, list_of, mapping, option, scalar, switch_or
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
    backups: BackupsSpec | None = option(
        mapping(BackupsSpec),
        "Encrypted backups in a store. The playbooks C(backup) and C(maintain) write them, and so does "
        "C(rolling_update) before an upgrade or a rotation.",
    )
    restore_from: str | None = option(
        scalar(to_backup_name),
        "The backup in that store which C(restore) and C(rehearse) read: its name, or V(latest). Unset, they read "
        "C(backup_path), or with none the latest.",
    )
    backup_identity_file: str | None = option(
        PATH, "The file with the private key that opens those backups, as C(age-keygen) writes it.", secret=False
    )
    healing: HealingSpec | Literal[False] | None = option(
        switch_or(HealingSpec), "How the playbook C(maintain) heals sick machines. It does, unless this is V(false)."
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

    @property
    def restores_from_the_store(self) -> bool:
        return bool(self.backups and (self.restore_from or not self.backup_path))

    @property
    def backup_option(self) -> str:
        """The one that names the backup to restore."""
        return "restore_from" if self.restores_from_the_store else "backup_path"

    def checked(self, fields: Fields) -> Self:
        if not (self.kubernetes or fields.given("kubernetes_version")):
            if self.ssh_authorized_keys and not fields.given("kubernetes"):
                fields.refuse("ssh_authorized_keys", "needs kubernetes, without which nothing connects to a machine")
            for key in ("rotate", "backups"):
                if getattr(self, key) and not fields.given("kubernetes"):
                    fields.refuse(key, "needs kubernetes")
            return self
        if self.restore_from and not fields.given("backups"):
            fields.refuse("restore_from", "needs backups, which says where they are kept")
        kubernetes = self.kubernetes or KubernetesSpec()
        version = self.kubernetes_version or kubernetes.version
        if not (version or fields.is_faulty("kubernetes_version") or fields.is_faulty("kubernetes.version")):
            fields.refuse("kubernetes.version", "is required")
        kubernetes = replace(kubernetes, version=version)
        if version:
            kubernetes.check_release(fields)
        return replace(self, kubernetes=kubernetes, ssh_user=fields.value("ssh_user", to_user))
