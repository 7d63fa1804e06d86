# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The Kubernetes that the collection installs."""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from .._model.hardening import (
    FLAGS,
    NONE,
    RESERVE,
)
from .._model.marks import digest
from .._model.resources import CONTROL_PLANE
from .._model.versions import END_OF_SUPPORT, REMOVED_KUBELET_FLAGS, kubeadms_etcd, numbers, refuses_cgroup_v1
from .addons import AddonSpec
from .cloud_controller import CloudControllerSpec
from .fields import Fields, repeated, to_cidr, to_text, to_url, value_at
from .hardening import HardeningSpec
from .host import HostSpec
from .nodes import NodeSettings
from .options import FLAG, TEXT, Spec, choice, list_of, mapping, mappings, option, or_false, scalar

ROUTED = "routed"
KUBELET, JOIN, OWN_ADDONS = "kubelet", "join", "addons"
_KNOWN = f"from 1.{min(END_OF_SUPPORT)} to 1.{max(END_OF_SUPPORT)}"
MOST_ADDONS = 100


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

    def kubelet_setting(self, key: str, pool: NodeSettings | None) -> Any:
        own = (pool and pool.kubelet) or {}
        return own.get(key, self.last_value("KubeletConfiguration", key))

    def against_cgroup_v1(self, version: str, pool: NodeSettings | None) -> str | None:
        if not refuses_cgroup_v1(version) or self.kubelet_setting("failCgroupV1", pool) is False:
            return None
        return (
            f"has cgroup v1, which the kubelet {version} refuses. Give its pool an image with cgroup v2, or set "
            "failCgroupV1: false in a KubeletConfiguration"
        )

    @property
    def etcd_version(self) -> str:
        return self.last_value("ClusterConfiguration", "etcd.local.imageTag") or kubeadms_etcd(self.version)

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
        self.check_hardening(fields)
        if self.network_policy and self.network == "none":
            fields.refuse("network_policy", "is for the routed pod network; with network: none, your add-on does that")
        self.check_host(fields)
        return replace(self, given=frozenset(fields.raw))
