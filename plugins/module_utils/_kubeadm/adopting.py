# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Reads the settings of a kubeadm cluster that another tool built, and notes in it that they are ours."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from functools import partial
from ipaddress import IPv4Network
from typing import Any

from .._kube.objects import Node
from .._model.adoption import FoundKubernetes
from .._model.snapshot import Record
from .._node import control_plane, upgrade
from .._spec.kubernetes import KubernetesSpec, to_version, value_at
from .cluster import Member
from .control import Control
from .labels import OURS, is_ours, relabel
from .machines import Machines, step
from .service import annotate, nodes_by_server
from .settings import RECORD, SETTINGS, annotation, record, recorded, to_record, version_in
from .yaml_text import load, load_all

# The collection sets these itself.
_OWN_SETTINGS = (
    *("apiVersion", "kind", "kubernetesVersion", "controlPlaneEndpoint", "certificatesDir", "imageRepository"),
    *("podSubnet", "serviceSubnet", "timeoutForControlPlane"),
)
_OWN_FLAGS = (*upgrade.KUBEADMS_FLAGS, "node-ip", "provider-id", "node-labels")
_CONFIG_MAPS = {
    "KubeletConfiguration": ("kubelet-config", "kubelet"),
    "KubeProxyConfiguration": ("kube-proxy", "config.conf"),
}
# Kubernetes, its cloud controller and Cluster API keep these up themselves.
_NOT_THE_USERS = re.compile(
    r"(?!node-role\.kubernetes\.io/(?!control-plane|master))([^/]*\.)?(kubernetes\.io|k8s\.io|x-k8s\.io|openstack\.org)/.*"
)


def read_kubernetes(machines: Machines) -> FoundKubernetes:
    """Raises a failure if SSH does not lead to the control plane."""
    member = machines.control_plane[0]
    visit = machines.visit(member)
    if not {"/etc/kubernetes/admin.conf", "/etc/kubernetes/manifests/etcd.yaml"} <= set(visit.facts.data):
        return FoundKubernetes(f"{member.machine['name']} holds no kubeadm control plane with an etcd of its own")
    control = Control(machines.cluster, member, visit.remote)
    with step(member, "reading the cluster"):
        held, nodes = control.configuration(), nodes_by_server(control)
        if obstacle := _obstacle(machines, held, nodes):
            return FoundKubernetes(obstacle)
        defaults = {each["kind"]: each for each in load_all(visit.remote.ask(control_plane.kubeadm_defaults))}
        documents = {"ClusterConfiguration": held} | {
            kind: _component(control, *place) for kind, place in _CONFIG_MAPS.items()
        }
        is_marked = bool(recorded(control))
    config = [{"kind": kind, **own} for kind, each in documents.items() if (own := changed(each, defaults[kind]))]
    if flags := _kubelet_flags(machines):
        config.append({"kind": "JoinConfiguration", "nodeRegistration": {"kubeletExtraArgs": flags}})
    settings = {"version": version_in(held), "network": "none", "pod_cidr": held["networking"]["podSubnet"]}
    settings["service_cidr"] = held["networking"]["serviceSubnet"]
    if held["imageRepository"] != KubernetesSpec().image_repository:
        settings["image_repository"] = held["imageRepository"]
    host, port = held["controlPlaneEndpoint"].partition(":")[::2]
    pools = {each.machine["pool"] for each in machines.cluster.members}
    return FoundKubernetes(
        host=host,
        port=int(port or machines.cluster.port),
        settings=settings | {"kubeadm_config": config},
        pools={pool: _node_settings([(each, nodes[each.id]) for each in _of(machines, pool)]) for pool in pools},
        is_marked=is_marked and all(is_ours(nodes[each.id]) for each in machines.cluster.members),
    )


def _of(machines: Machines, pool: str) -> list[Member]:
    return [each for each in machines.cluster.members if each.machine["pool"] == pool]


def _obstacle(machines: Machines, held: Record, nodes: Mapping[str | None, Record]) -> str | None:
    if not held.get("controlPlaneEndpoint"):
        return "it has no controlPlaneEndpoint, so no control-plane node can join"
    try:
        to_version(version_in(held))
        for key in ("podSubnet", "serviceSubnet"):
            IPv4Network(value_at(held, f"networking.{key}") or "none")
    except ValueError as error:
        return f"it needs a supported version, and one IPv4 range each for pods and Services ({error})"
    for member in machines.cluster.members:
        if member.id not in nodes:
            return f"no Node has the provider id of {member.machine['name']}"
        if Node.parse(nodes[member.id]).name != member.node_name:
            return f"the Node of {member.machine['name']} has another name than its server"
    return None


def _component(control: Control, name: str, key: str) -> Record:
    """Empty where the cluster does without it, as with Cilium in the place of kube-proxy."""
    request = ("get", "configmap", name, "--namespace=kube-system", "--ignore-not-found", "--output=json")
    found = json.loads(control.patiently(partial(control.kubectl, *request)) or "{}")
    return load(found.get("data", {}).get(key, "{}"))


def changed(held: Mapping[str, Any], defaults: Mapping[str, Any]) -> Record:
    """What differs from kubeadm's defaults."""
    own: Record = {}
    for key, value in held.items():
        default = defaults.get(key)
        if key in _OWN_SETTINGS and not (key == "imageRepository" and "kind" not in held):
            continue
        if isinstance(value, Mapping):
            own |= {key: inner} if (inner := changed(value, default or {})) else {}
        elif value != default:
            own[key] = value
    return own


def _kubelet_flags(machines: Machines) -> list[Record]:
    """Those that the first node of every pool has. A definition has one list for all."""
    firsts = {each.machine["pool"]: each for each in reversed(machines.cluster.members)}
    held = {}
    for pool, member in firsts.items():
        with step(member, "reading its kubelet's flags"):
            flags = (
                each.lstrip("-").partition("=") for each in machines.visit(member).remote.ask(upgrade.kubelet_flags)
            )
        held[pool] = {(name, value if equals else "true") for name, equals, value in flags if name not in _OWN_FLAGS}
    shared = set.intersection(*held.values())
    for pool, own in held.items():
        if lost := sorted(name for name, value in own - shared):
            machines.around.warn(f"Only the kubelets of {pool} have --{', --'.join(lost)}, which new ones will lack.")
    return [{"name": name, "value": value} for name, value in sorted(shared)]


def _node_settings(nodes: list[tuple[Member, Record]]) -> Record:
    """The labels and taints that all of a pool's nodes have."""
    labels = set.intersection(*(set(node["metadata"].get("labels", {}).items()) for member, node in nodes))
    held = [
        {(each["key"], each.get("value", ""), each["effect"]) for each in node["spec"].get("taints", ())}
        for member, node in nodes
    ]
    taints = set.intersection(*held)
    own = [
        f"{key}{value and '='}{value}:{effect}"
        for key, value, effect in sorted(taints)
        if not _NOT_THE_USERS.fullmatch(key)
    ]
    settings: Record = {
        "labels": {key: text for key, text in sorted(labels) if not _NOT_THE_USERS.fullmatch(key)},
        "taints": own,
    }
    takes_pods = nodes[0][0].is_control_plane and not any(key.endswith("/control-plane") for key, *rest in taints)
    return {key: value for key, value in settings.items() if value} | ({"taints": []} if takes_pods else {})


def mark(machines: Machines, control: Control) -> None:
    cluster = machines.cluster
    with step(control.member, "noting the cluster's settings"):
        settings = recorded(control) or record(control, to_record(cluster, cluster.spec.version))
    for member in cluster.members:
        relabel(machines, control, member, annotation(cluster, member, settings))


def unmark(machines: Machines, control: Control) -> None:
    nodes = nodes_by_server(control)
    for member in (each for each in machines.cluster.members if each.id in nodes):
        annotate(control, member, {OURS: None, SETTINGS: None})
    with step(control.member, "removing the note of the cluster's settings"):
        request = ("delete", "configmap", RECORD, "--namespace=kube-system", "--ignore-not-found")
        control.patiently(partial(control.kubectl, *request))
