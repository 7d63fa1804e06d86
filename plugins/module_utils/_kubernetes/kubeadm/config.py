# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""kubeadm's documents for one node, with the user's merged over ours."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any

from ..._model.pods import node_prefix, room_for_pods
from ..._model.snapshot import Record
from ..._node.control_plane import PKI
from ..._node.kubeadm import DISCOVERY
from ..._node.kubelet import POOL_FOLDER
from ..._spec.fields import value_at
from ..._spec.kubeadm import API_VERSIONS
from ..._spec.nodes import LABEL_WORD, Taint
from ..cluster import Cluster, Machine
from .hardening import api_server_volumes, component_flags, kubelet_settings

TOKEN_MINUTES = 20
_MOST_PODS = 110  # the kubelet's default
_ETCD_FOLDER, _ETCD_QUOTA = "/var/lib/etcd", 2 * 2**30  # the defaults
SECTIONS = {
    "etcd": "etcd.local",
    "kube-apiserver": "apiServer",
    "kube-controller-manager": "controllerManager",
    "kube-scheduler": "scheduler",
}
_DATA_FLAGS = (
    *(("etcd", "data-dir"), ("etcd", "wal-dir")),
    *(("kube-apiserver", name) for name in ("etcd-prefix", "etcd-servers", "etcd-servers-overrides")),
)
_BY_NAME = ("extraArgs", "kubeletExtraArgs", "extraVolumes", "extraEnvs")
_UNITED = ("certSANs", "ignorePreflightErrors")


def init_config(cluster: Cluster, machine: Machine, version: str, cgroup_driver: str = "systemd") -> str:
    """A joining node gets one too, to learn its images from."""
    init = {
        "bootstrapTokens": [{"ttl": "1m0s"}],  # kubeadm insists on one, which nothing uses
        "localAPIEndpoint": _endpoint(cluster, machine),
        **_for_any_node(cluster, machine, cgroup_driver),
    }
    hardening = cluster.hardening
    kubelet, flags = kubelet_settings(hardening), component_flags(cluster.spec, hardening)
    if cluster.routed:
        prefix = node_prefix(cluster.subnet, cluster.pods)
        kubelet["maxPods"] = min(_MOST_PODS, room_for_pods(cluster.subnet, cluster.pods))
        flags["controllerManager"] |= {"allocate-node-cidrs": "false", "node-cidr-mask-size": str(prefix)}
    shared: Record = {
        "clusterName": cluster.name,
        "kubernetesVersion": f"v{version}",
        "controlPlaneEndpoint": cluster.endpoint,
        "certificatesDir": PKI,
        "imageRepository": cluster.spec.image_repository,
        "networking": {"podSubnet": str(cluster.pods), "serviceSubnet": str(cluster.services)},
        **{section: {"extraArgs": _arguments(each)} for section, each in flags.items()},
    }
    shared["apiServer"] |= {"certSANs": cluster.api_names, "extraVolumes": api_server_volumes(cluster.spec, hardening)}
    ours = {"InitConfiguration": init, "ClusterConfiguration": shared, "KubeletConfiguration": kubelet}
    return _documents(cluster, ours | {"KubeProxyConfiguration": {}})


def join_config(cluster: Cluster, machine: Machine, cgroup_driver: str) -> str:
    return _documents(cluster, {"JoinConfiguration": _join(cluster, machine, cgroup_driver)})


def _join(cluster: Cluster, machine: Machine, cgroup_driver: str) -> Record:
    join = {"discovery": {"file": {"kubeConfigPath": DISCOVERY}}, **_for_any_node(cluster, machine, cgroup_driver)}
    if machine.is_control_plane:
        join["controlPlane"] = {"localAPIEndpoint": _endpoint(cluster, machine)}
    return join


def joined_with(cluster: Cluster, machine: Machine, cgroup_driver: str) -> Record:
    """The JoinConfiguration, which holds for every node from its first update on."""
    return _merged(cluster, "JoinConfiguration", _join(cluster, machine, cgroup_driver))


def kubelet_flags(joined: Record) -> list[str]:
    return [f"--{each['name']}={each['value']}" for each in joined["nodeRegistration"]["kubeletExtraArgs"]]


def certified_names(cluster: Cluster) -> list[str]:
    ours = {"apiServer": {"certSANs": cluster.api_names}}
    return value_at(_merged(cluster, "ClusterConfiguration", ours), "apiServer.certSANs") or []


def etcd_folder(cluster: Cluster) -> str:
    return value_at(_merged(cluster, "ClusterConfiguration", {}), "etcd.local.dataDir") or _ETCD_FOLDER


def shared_settings(cluster: Cluster, kind: str = "ClusterConfiguration") -> Record:
    """The user's part of a document."""
    return _merged(cluster, kind, {})


def extra_flags(configuration: Record, component: str) -> dict[str, str]:
    """From a ClusterConfiguration."""
    given = value_at(configuration, f"{SECTIONS[component]}.extraArgs") or ()
    if isinstance(given, Mapping):  # as kubeadm's older formats have them
        return dict(given)
    return {str(each.get("name")): each.get("value", "") for each in given if isinstance(each, Mapping)}


def etcd_quota(cluster: Cluster) -> int:
    return quota_in(extra_flags(shared_settings(cluster), "etcd").get("quota-backend-bytes", ""))


def quota_in(flag: str) -> int:
    return (int(flag) if flag.isdigit() else 0) or _ETCD_QUOTA


def against_moving_data(cluster: Cluster, held: Record) -> str | None:
    """`held` is the cluster's ClusterConfiguration. With another place for its data, it would start empty."""

    def places(configuration: Record) -> dict[str, str | None]:
        folder = PurePosixPath(value_at(configuration, "etcd.local.dataDir") or _ETCD_FOLDER)
        flags = {f"{name} of {each}": extra_flags(configuration, each).get(name) for each, name in _DATA_FLAGS}
        return {"etcd.local.dataDir": str(folder), **flags}

    old, new = places(held), places(shared_settings(cluster))
    if not (
        moved := [f"{key} from {old[key] or 'none'} to {new[key] or 'none'}" for key in old if old[key] != new[key]]
    ):
        return None
    return (
        f"changes {' and '.join(moved)}, so the cluster would come up empty. Put that back. To move etcd's folder, "
        "take a backup first, and restore it with the new setting"
    )


def own_destinations(cluster: Cluster) -> list[str]:
    """What lies inside the cluster, in the form of `no_proxy`."""
    ranges = [str(each) for each in (cluster.subnet, cluster.pods, cluster.services) if each.prefixlen]
    domain = value_at(shared_settings(cluster), "networking.dnsDomain") or "cluster.local"
    addresses = filter(None, (cluster.private_address, *cluster.api_names))
    return list(dict.fromkeys(["localhost", "127.0.0.1", "169.254.169.254", "svc", domain, *addresses, *ranges]))


def topology_labels(cluster: Cluster, machine: Machine) -> dict[str, str]:
    places = {"zone": machine.zone, "region": cluster.region}
    return {f"topology.kubernetes.io/{key}": name for key, name in places.items() if LABEL_WORD.fullmatch(name)}


def _endpoint(cluster: Cluster, machine: Machine) -> Record:
    return {"advertiseAddress": machine.address, "bindPort": cluster.port}


def _for_any_node(cluster: Cluster, machine: Machine, cgroup_driver: str) -> Record:
    flags = {"node-ip": machine.address, "provider-id": machine.provider_id}
    if labels := topology_labels(cluster, machine):
        flags["node-labels"] = ",".join(map("=".join, labels.items()))
    if machine.taints:  # kubeadm itself taints a control-plane node only after it is Ready, when pods may have come
        flags["register-with-taints"] = ",".join(map(str, _first_taints(cluster, machine)))
    if cluster.spec.cloud_controller:
        flags["cloud-provider"] = "external"
    if cgroup_driver != "systemd":
        flags["cgroup-driver"] = cgroup_driver
    if machine.settings and machine.settings.kubelet:
        flags["config-dir"] = POOL_FOLDER
    ignored = list(cluster.spec.ignore_preflight_errors)
    if cluster.spec.kubelet_setting("failCgroupV1", machine.settings) is False:  # or kubeadm refuses all the same
        ignored = list(dict.fromkeys([*ignored, "SystemVerification"]))
    return {
        "nodeRegistration": {
            "name": machine.node_name,
            "criSocket": "unix:///run/containerd/containerd.sock",
            "taints": [taint.body() for taint in machine.taints],
            "kubeletExtraArgs": _arguments(flags),
            "ignorePreflightErrors": ignored,
            "imagePullSerial": False,
        },
        "timeouts": {"kubernetesAPICall": "3m0s"},  # a balancer can take a minute to admit its first member
    }


def _first_taints(cluster: Cluster, machine: Machine) -> list[Taint]:
    """The flag takes the place of the kubelet's own setting, so it holds those too."""
    given = cluster.spec.kubelet_setting("registerWithTaints", machine.settings) or ()
    theirs = (Taint(*(each.get(key) or "" for key in ("key", "value", "effect"))) for each in given if each)
    return list({each.identity: each for each in (*theirs, *machine.taints)}.values())


def _arguments(flags: Mapping[str, Any]) -> list[Record]:
    return [{"name": name, "value": value} for name, value in flags.items()]


def _documents(cluster: Cluster, ours: Mapping[str, Record]) -> str:
    """JSON is YAML, and keeps the user's text as text."""
    return "".join(f"---\n{json.dumps(_merged(cluster, *each), indent=1, default=str)}\n" for each in ours.items())


def _merged(cluster: Cluster, kind: str, ours: Record) -> Record:
    document = {"apiVersion": API_VERSIONS[kind], "kind": kind, **ours}
    for theirs in (each for each in cluster.spec.kubeadm_config if each["kind"] == kind):
        document = merge(document, theirs)
    return document


def merge(ours: Any, theirs: Any, key: str = "") -> Any:
    """Mappings merge by key, and kubeadm's lists of named things by name. Any other value is taken whole."""
    if key.endswith("xtraArgs") and isinstance(theirs, Mapping):  # as kubeadm's older formats have them
        theirs = _arguments(theirs)
    if isinstance(theirs, Mapping):
        base = ours if isinstance(ours, Mapping) else {}
        return {**base, **{name: merge(base.get(name), value, str(name)) for name, value in theirs.items()}}
    if key in _BY_NAME and isinstance(theirs, list) and all(isinstance(each, Mapping) for each in theirs):
        names, places = ({each.get(field) for each in theirs} - {None} for field in ("name", "mountPath"))
        kept = (each for each in ours or () if each.get("name") not in names and each.get("mountPath") not in places)
        return [*kept, *map(_with_text_value, theirs)]
    if key in _UNITED and isinstance(theirs, list):
        return [*(ours or ()), *(each for each in theirs if each not in (ours or ()))]
    return theirs


def _with_text_value(entry: Mapping[str, Any]) -> Record:
    """kubeadm refuses a flag's value that YAML read as a number or a boolean."""
    value = entry.get("value", "")
    return dict(entry) if isinstance(value, str) else {**entry, "value": json.dumps(value)}
