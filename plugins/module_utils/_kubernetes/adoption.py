# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Reads the settings of a kubeadm cluster that another tool built, and notes in it that they are ours."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import partial
from ipaddress import IPv4Network
from typing import Any

from .._model.adoption import FoundKubernetes
from .._model.host_settings import ALL
from .._model.snapshot import Record
from .._node import control_plane, kubelet
from .._spec.fields import value_at
from .._spec.kubernetes import KubernetesSpec, to_version
from .._spec.problems import Refused
from .addons.records import ALL_RECORDS
from .client.objects import Json, Node
from .cluster import Machine
from .control import Control
from .kubeadm.recorded_settings import RECORD, annotation, recorded, to_record, version_in, write_record
from .kubeadm.unrecorded import unrecorded_settings
from .labels import relabel
from .node_state import OURS, ROTATED, SETTINGS, SIGNED_UNTIL, host_annotations, is_ours
from .pausing import annotate, nodes_by_server
from .session import Session, doing
from .yaml_text import load, load_all

# The collection sets these itself.
_OWN_SETTINGS = (
    *("apiVersion", "kind", "kubernetesVersion", "controlPlaneEndpoint", "certificatesDir", "imageRepository"),
    *("podSubnet", "serviceSubnet", "timeoutForControlPlane"),
)
_OWN_FLAGS = (*kubelet.KUBEADMS_FLAGS, "node-ip", "provider-id", "node-labels")
_CONFIG_MAPS = {
    "KubeletConfiguration": ("kubelet-config", "kubelet"),
    "KubeProxyConfiguration": ("kube-proxy", "config.conf"),
}
# Kubernetes, its cloud controller and Cluster API keep these up themselves.
_NOT_THE_USERS = re.compile(
    r"(?!node-role\.kubernetes\.io/(?!control-plane|master))([^/]*\.)?(kubernetes\.io|k8s\.io|x-k8s\.io|openstack\.org)/.*"
)


_UNRECORDED = (
    "The control plane runs with settings that the ConfigMap kube-system/kubeadm-config lacks, and its first upgrade "
    "would drop them: {}. Add each to the extraArgs or extraVolumes there, and adopt again."
)


def read_kubernetes(session: Session) -> FoundKubernetes:
    """Raises a failure if SSH does not lead to the control plane."""
    machine = session.control_plane[0]
    connection = session.connect(machine)
    if not {"/etc/kubernetes/admin.conf", "/etc/kubernetes/manifests/etcd.yaml"} <= set(connection.facts.data):
        return FoundKubernetes(f"{machine.server_name} holds no kubeadm control plane with an etcd of its own")
    control = Control(session.cluster, machine, connection.remote)
    with doing(machine, "reading the cluster"):
        held, nodes = control.configuration(), nodes_by_server(control)
        if obstacle := _obstacle(session, held, nodes):
            return FoundKubernetes(obstacle)
        if unrecorded := unrecorded_settings(session, control):
            raise Refused([_UNRECORDED.format("; ".join(unrecorded))])
        defaults = {each["kind"]: each for each in load_all(connection.remote.ask(control_plane.kubeadm_defaults))}
        documents = {"ClusterConfiguration": held} | {
            kind: _component(control, *place) for kind, place in _CONFIG_MAPS.items()
        }
        is_marked = bool(recorded(control))
    config = [{"kind": kind, **own} for kind, each in documents.items() if (own := changed(each, defaults[kind]))]
    if flags := _kubelet_flags(session):
        config.append({"kind": "JoinConfiguration", "nodeRegistration": {"kubeletExtraArgs": flags}})
    settings = {"version": version_in(held), "network": "none", "pod_cidr": held["networking"]["podSubnet"]}
    settings["service_cidr"] = held["networking"]["serviceSubnet"]
    if held["imageRepository"] != KubernetesSpec().image_repository:
        settings["image_repository"] = held["imageRepository"]
    host, port = held["controlPlaneEndpoint"].partition(":")[::2]
    pools = {each.pool for each in session.cluster.machines}
    return FoundKubernetes(
        host=host,
        port=int(port or session.cluster.port),
        settings=settings | {"kubeadm_config": config},
        pools={pool: _node_settings([(each, nodes[each.id]) for each in _of(session, pool)]) for pool in pools},
        is_marked=is_marked and all(is_ours(nodes[each.id]) for each in session.cluster.machines),
    )


def _of(session: Session, pool: str) -> list[Machine]:
    return [each for each in session.cluster.machines if each.pool == pool]


def _obstacle(session: Session, held: Record, nodes: Mapping[str, Json]) -> str | None:
    if not held.get("controlPlaneEndpoint"):
        return "it has no controlPlaneEndpoint, so no control-plane node can join"
    try:
        to_version(version_in(held))
        for key in ("podSubnet", "serviceSubnet"):
            IPv4Network(value_at(held, f"networking.{key}") or "none")
    except ValueError as error:
        return f"it needs a supported version, and one IPv4 range each for pods and Services ({error})"
    for machine in session.cluster.machines:
        if machine.id not in nodes:
            return f"no Node has the provider id of {machine.server_name}"
        if Node.parse(nodes[machine.id]).name != machine.node_name:
            return f"the Node of {machine.server_name} has another name than its server"
    return None


def _component(control: Control, name: str, key: str) -> Record:
    """Empty where the cluster does without it, as with Cilium in the place of kube-proxy."""
    return load(control.config_map(name).get(key, "{}"))


def changed(held: Mapping[str, Any], defaults: Mapping[str, Any]) -> Record:
    """What differs from kubeadm's defaults."""
    own: Record = {}
    for key, value in held.items():
        default = defaults.get(key)
        if key in _OWN_SETTINGS and not (key == "imageRepository" and "kind" not in held):
            continue
        if isinstance(value, Mapping):
            if inner := changed(value, default or {}):
                own[key] = inner
        elif value != default:
            own[key] = value
    return own


def _kubelet_flags(session: Session) -> list[Record]:
    """Those that the first node of every pool has. A definition has one list for all."""
    firsts = {each.pool: each for each in reversed(session.cluster.machines)}
    held = {}
    for pool, machine in firsts.items():
        with doing(machine, "reading its kubelet's flags"):
            flags = (
                each.lstrip("-").partition("=") for each in session.connect(machine).remote.ask(kubelet.kubelet_flags)
            )
        held[pool] = {(name, value if equals else "true") for name, equals, value in flags if name not in _OWN_FLAGS}
    shared = set.intersection(*held.values())
    for pool, own in held.items():
        if lost := sorted(name for name, value in own - shared):
            raise Refused(
                [
                    f"Only the kubelets of {pool} have --{', --'.join(lost)}, and a definition has one list of flags "
                    "for all pools. Make them alike first, or adopt the servers alone, with no capo_cluster_ssh_user."
                ]
            )
    return [{"name": name, "value": value} for name, value in sorted(shared)]


def _node_settings(nodes: list[tuple[Machine, Json]]) -> Record:
    """The labels and taints that all of a pool's nodes have."""
    labels = set.intersection(*(set(node["metadata"].get("labels", {}).items()) for machine, node in nodes))
    held = [
        {(each["key"], each.get("value", ""), each["effect"]) for each in node["spec"].get("taints", ())}
        for machine, node in nodes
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
    settings = {key: value for key, value in settings.items() if value}
    if takes_pods:
        settings["taints"] = []
    return settings


def mark(session: Session, control: Control) -> None:
    cluster = session.cluster
    with doing(control.machine, "noting the cluster's settings"):
        settings = recorded(control) or write_record(control, to_record(cluster, cluster.spec.version))
    session.learn_host_keys()
    for machine in cluster.machines:
        relabel(session, control, machine, annotation(cluster, machine, settings))


def unmark(session: Session, control: Control) -> None:
    nodes = nodes_by_server(control)
    for machine in (each for each in session.cluster.machines if each.id in nodes):
        annotate(
            control,
            machine,
            dict.fromkeys((OURS, SETTINGS, SIGNED_UNTIL, ROTATED)) | host_annotations(dict.fromkeys(ALL)),
        )
    with doing(control.machine, "removing the note of the cluster's settings"):
        request = ("delete", "configmap", RECORD, "--namespace=kube-system", "--ignore-not-found")
        control.patiently(partial(control.kubectl, *request))
        control.patiently(partial(control.request, "delete", ALL_RECORDS))
