# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The Kubernetes that the collection installs."""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from .._model.hardening import (
    ADMISSION,
    AUDIT,
    AUTHENTICATION,
    ENCRYPTED,
    ENCRYPTION,
    FLAGS,
    NONE,
    POLICIES,
    POLICY_FILES,
    RESERVE,
    Hardening,
)
from .._model.marks import digest
from .._model.resources import CONTROL_PLANE
from .._model.rotation import ROTATABLE
from .._model.versions import END_OF_SUPPORT, REMOVED_KUBELET_FLAGS, kubeadms_etcd, numbers, refuses_cgroup_v1
from .addons import AddonSpec
from .cloud_controller import CloudControllerSpec
from .fields import Fields, repeated, to_cidr, to_text, to_url
from .hardening import HardeningSpec
from .host import MOST_KEYS, HostSpec, read_keys
from .kubeadm import read_documents
from .nodes import NodeSettings
from .options import FLAG, PATH, TEXT, Spec, Type, choice, integer, list_of, mapping, mappings, option, or_false, scalar
from .pool import to_user

ROUTED = "routed"
KUBELET, JOIN, OWN_ADDONS = "kubelet", "join", "addons"
_KNOWN = f"from 1.{min(END_OF_SUPPORT)} to 1.{max(END_OF_SUPPORT)}"
MOST_ADDONS = 100
# The flags with which the user gives the API server a file of their own, in place of ours.
OWN_FILE_FLAGS = {
    ENCRYPTION: ("encryption-provider-config",),
    AUDIT: ("audit-policy-file",),
    ADMISSION: ("admission-control-config-file",),
    AUTHENTICATION: ("authentication-config", "oidc-issuer-url"),
}


def to_version(value: Any) -> str:
    found = re.fullmatch(r"[vV]?(1\.([1-9][0-9]?)\.(0|[1-9][0-9]?))", to_text(value))
    if not found:
        raise ValueError(f"{value!r} is not an exact release, such as 1.36.4")
    if int(found[2]) < min(END_OF_SUPPORT):
        raise ValueError(f"{found[1]} is not supported; the releases {_KNOWN} are")
    return found[1]


def _to_ipv4_cidr(value: Any, prefixes: range) -> str:
    network = ipaddress.ip_network(to_cidr(value))
    if network.version != 4 or network.prefixlen not in prefixes:
        raise ValueError(f"{network} is not an IPv4 CIDR from /{prefixes[0]} to /{prefixes[-1]}")
    return str(network)


def _to_repository(value: Any) -> str:
    repository = to_text(value).rstrip("/")
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9.:-]*(/[a-z0-9._-]+)*", repository):
        raise ValueError("must be a registry with an optional path and no scheme, such as registry.example.org/k8s")
    return repository


def value_at(document: Any, path: str) -> Any:
    for key in path.split("."):
        document = document.get(key) if isinstance(document, Mapping) else None
    return document


@dataclass(frozen=True)
class PodNetworkSpec(Spec):
    """The part that the cloud's side has to know."""

    network: str | None = option(
        choice(ROUTED, "none"),
        "V(routed), the default, is a pod network that needs no add-on. With V(none), an add-on brings one. It "
        "cannot change later.",
    )
    pod_cidr: str | None = option(
        scalar(lambda value: _to_ipv4_cidr(value, range(8, 25))),
        "The pods' addresses. The default fits the nodes' subnet. It cannot change later.",
    )
    service_cidr: str | None = option(
        scalar(lambda value: _to_ipv4_cidr(value, range(12, 29))),
        "The Services' addresses. The default fits the nodes' subnet. It cannot change later.",
    )


@dataclass(frozen=True)
class KubernetesSpec(HardeningSpec, HostSpec, PodNetworkSpec):
    version: str = option(
        scalar(to_version, limits=f"The releases {_KNOWN} are supported."),
        "An exact release, such as V(1.36.4). It is required, here or as C(kubernetes_version).",
        default="",
    )
    allow_untested_version: bool = option(
        FLAG, "Try a release that is newer than any that the collection knows.", default=False
    )
    download_url: str = option(
        scalar(to_url),
        "Where nodes get the Kubernetes programs that their image lacks, in upstream's layout.",
        default="https://dl.k8s.io/release",
    )
    image_repository: str = option(
        scalar(_to_repository),
        "Where nodes get the images of the control plane and the built-in add-ons.",
        default="registry.k8s.io",
    )
    kubeadm_config: tuple[dict[str, Any], ...] = option(
        Type("list", read_documents, "dict"),
        "kubeadm, kubelet and kube-proxy documents, each merged over the collection's own of the same C(kind).",
        default=(),
    )
    ignore_preflight_errors: tuple[str, ...] = option(
        list_of(TEXT), "The names of kubeadm's checks that may fail.", default=()
    )
    addons: tuple[AddonSpec, ...] = option(
        mappings(AddonSpec, MOST_ADDONS), "Manifests and Helm charts, applied in order.", default=()
    )
    cloud_controller: CloudControllerSpec | None = option(
        or_false(mapping(CloudControllerSpec)),
        "Install OpenStack's cloud controller, Cinder CSI and a default StorageClass; an empty mapping is enough. Once "
        "set, it takes V(false) to do without.",
    )

    @property
    def settings(self) -> dict[str, str]:
        """Digests of the user's settings alone, so that new defaults of ours outdate no node. A stored format."""

        def documents(kind: str) -> list[dict[str, Any]]:
            return [each for each in self.kubeadm_config if each["kind"] == kind]

        shared = documents("ClusterConfiguration")
        return {
            CONTROL_PLANE: digest([shared, self.image_repository]),
            KUBELET: digest(documents("KubeletConfiguration")),
            JOIN: digest([documents("JoinConfiguration"), bool(self.cloud_controller)]),
            OWN_ADDONS: digest(
                [
                    documents("KubeProxyConfiguration"),
                    [each["dns"] for each in shared if "dns" in each],
                    self.image_repository,
                ]
            ),
        }

    @property
    def ignored_checks(self) -> frozenset[str]:
        """In lower case, as kubeadm compares them."""
        listed = (value_at(each, "nodeRegistration.ignorePreflightErrors") or () for each in self.kubeadm_config)
        return frozenset(str(name).lower() for names in (self.ignore_preflight_errors, *listed) for name in names)

    def _last(self, kind: str, path: str) -> Any:
        values = (value_at(each, path) for each in reversed(self.kubeadm_config) if each["kind"] == kind)
        return next((each for each in values if each is not None), None)

    def flag_names(self, path: str) -> set[str]:
        """Of those that any document has at that path."""
        lists = (value_at(each, path) or () for each in self.kubeadm_config)
        return {each["name"] if isinstance(each, Mapping) else each for flags in lists for each in flags}

    def _own_flag(self, file: str) -> str | None:
        return next(iter(self.flag_names("apiServer.extraArgs").intersection(OWN_FILE_FLAGS[file])), None)

    def policy_files(self, hardening: Hardening) -> list[str]:
        """Ours that the API servers read. One that is off stays, so that turning it on takes only a restart."""
        decided = (each for each in POLICY_FILES if hardening.cis or getattr(hardening, each) is not None)
        return [each for each in decided if not self._own_flag(each)]

    def hardening_notes(self, hardening: Hardening) -> dict[str, str]:
        """As the cluster's record has them once all is in force. A stored format."""
        files = self.policy_files(hardening)
        flags = [*(each for each in ("cis", "own_signer") if getattr(hardening, each)), *files]
        return {
            FLAGS: ",".join(flags) or NONE,
            RESERVE: "yes" if hardening.reserve else NONE,
            POLICIES: digest({each: getattr(hardening, each) for each in files}) if files else NONE,
        }

    def against_losing_the_key(self, record: Mapping[str, str], hardening: Hardening) -> str | None:
        if record.get(ENCRYPTED, NONE) == NONE or ENCRYPTION in self.policy_files(hardening):
            return None
        return (
            "has its own encryption-provider-config, with which the Secrets that the collection encrypted could not be "
            "read. First run rolling_update with encrypt_secrets: false, and without that flag"
        )

    @property
    def has_own_kubelet_certificates(self) -> bool:
        """Then the API servers cannot check them against the cluster's authority."""
        flags = self.flag_names("nodeRegistration.kubeletExtraArgs")
        return bool(self._last("KubeletConfiguration", "tlsCertFile")) or "tls-cert-file" in flags

    def kubelet_setting(self, key: str, pool: NodeSettings | None) -> Any:
        own = (pool and pool.kubelet) or {}
        return own.get(key, self._last("KubeletConfiguration", key))

    def against_cgroup_v1(self, version: str, pool: NodeSettings | None) -> str | None:
        if not refuses_cgroup_v1(version) or self.kubelet_setting("failCgroupV1", pool) is False:
            return None
        return (
            f"has cgroup v1, which the kubelet {version} refuses. Give its pool an image with cgroup v2, or set "
            "failCgroupV1: false in a KubeletConfiguration"
        )

    @property
    def etcd_version(self) -> str:
        return self._last("ClusterConfiguration", "etcd.local.imageTag") or kubeadms_etcd(self.version)

    def check_release(self, fields: Fields) -> None:
        """`fields` are those around `kubernetes`, where the version may have been given."""
        minor = numbers(self.version)[1]
        if minor not in END_OF_SUPPORT and not self.allow_untested_version:
            fields.refuse(
                "kubernetes_version" if fields.given("kubernetes_version") else "kubernetes.version",
                f"{self.version} is newer than the releases that this collection knows, which are {_KNOWN}. Upgrade "
                "the collection, or set kubernetes.allow_untested_version to try it",
            )
        if minor >= 36 and (0,) < numbers(self.etcd_version) < (3, 6):
            fields.refuse("kubernetes.kubeadm_config", f"Kubernetes 1.{minor} needs etcd 3.6; raise or drop imageTag")
        for name in sorted(self.flag_names("nodeRegistration.kubeletExtraArgs")):
            if any(minor >= end and each.fullmatch(name) for end, each in REMOVED_KUBELET_FLAGS.items()):
                fields.refuse("kubernetes.kubeadm_config", f"the kubelet 1.{minor} exits on --{name}; leave it out")

    def settings_of_a_node(self, of_the_cluster: Mapping[str, str], *, control_plane: bool) -> dict[str, str]:
        """A node takes its flags from the definition, and all else from the cluster."""
        shared = (CONTROL_PLANE, KUBELET) if control_plane else (KUBELET,)
        own = {
            key: of_the_cluster.get(key, text) if key in shared else text
            for key, text in self.settings.items()
            if key in (*shared, JOIN)
        }
        return own | {key: of_the_cluster.get(key, NONE) for key in ((FLAGS, RESERVE) if control_plane else (RESERVE,))}

    def checked(self, fields: Fields) -> Self:
        for twice in repeated(addon.name for addon in self.addons if addon.name):
            fields.refuse("addons", f"two have the name {twice!r}; each needs its own")
        for file in POLICY_FILES:
            if getattr(self, file) and (flag := self._own_flag(file)):
                fields.refuse(file, f"cannot go with the API server's flag {flag} in kubeadm_config: give only one")
        if self.network_policy and self.network == "none":
            fields.refuse("network_policy", "is for the routed pod network; with network: none, your add-on does that")
        self.check_host(fields)
        return replace(self, given=frozenset(fields.raw))


@dataclass(frozen=True)
class InstallSpec(Spec):
    """What a definition says about installing Kubernetes, and about reaching its machines for that."""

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
