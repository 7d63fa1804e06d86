# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The version and settings that the cluster has been given, which kubeadm passes on to each node."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from functools import partial

from .._kube.objects import Node
from .._model.marks import digest
from .._model.snapshot import Record
from .._model.versions import against_upgrade, oldest
from .._node import kubeadm
from .._spec.kubernetes import JOIN, OWN_ADDONS
from .._spec.problems import Failure
from .cluster import Cluster, Member
from .config import init_config
from .control import Control
from .machines import Machines, step
from .yaml_text import dump

# Stored formats: see docs/stored-format.md.
SETTINGS = "capo.infra/settings"
RECORD = "capo-infra"
_SYSTEM = "--namespace=kube-system"
_OWN_ADDONS = {"coredns": "deployment", "kube-proxy": "daemonset"}


def version_in(configuration: Record) -> str:
    return configuration["kubernetesVersion"].removeprefix("v")


def kubelet_version(node: Record) -> str:
    return node["status"]["nodeInfo"]["kubeletVersion"].removeprefix("v")


def image_version(pod_spec: Mapping[str, list[Record]]) -> str:
    return pod_spec["containers"][0]["image"].partition("@")[0].rpartition(":v")[2]


def control_plane_versions(cluster: Cluster, nodes: Iterable[Record]) -> list[str]:
    """Of its kubelets, which are the last part of a node to be upgraded."""
    servers = {each.id for each in cluster.members if each.is_control_plane}
    return [kubelet_version(each) for each in nodes if Node.parse(each).server in servers]


def check_upgrade(control: Control) -> None:
    cluster = control.cluster
    if why := against_upgrade(cluster.spec.version, control_plane_versions(cluster, control.nodes())):
        raise Failure(f"kubernetes.version: {why}")


def recorded(control: Control) -> dict[str, str]:
    """Empty until the first join after `kubeadm init`."""
    request = ("get", "configmap", RECORD, _SYSTEM, "--ignore-not-found", "--output=json")
    return json.loads(control.patiently(partial(control.kubectl, *request)) or "{}").get("data", {})


def to_record(cluster: Cluster, version: str) -> dict[str, str]:
    settings = {key: text for key, text in cluster.spec.settings.items() if key != JOIN}
    return settings | {OWN_ADDONS: digest([settings[OWN_ADDONS], version, cluster.endpoint])}


def record(control: Control, settings: dict[str, str]) -> dict[str, str]:
    body = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": RECORD}, "data": settings}
    request = ("apply", _SYSTEM, "--server-side", "--force-conflicts", "--validate=false", "--field-manager=capo.infra")
    control.patiently(partial(control.kubectl, *request, "--filename=-", body=body))
    return settings


def annotation(cluster: Cluster, member: Member, of_the_cluster: Mapping[str, str]) -> dict[str, str]:
    """For a node that has just been given the cluster's settings."""
    return {
        SETTINGS: json.dumps(cluster.spec.settings_of_a_node(of_the_cluster, control_plane=member.is_control_plane))
    }


def settings_of(node: Record) -> dict[str, str]:
    return json.loads(node["metadata"].get("annotations", {}).get(SETTINGS, "{}"))


def configure(machines: Machines, control: Control, version: str | None = None) -> None:
    """Changes no node. CoreDNS and kube-proxy follow only a version that the whole control plane runs."""
    cluster, member = machines.cluster, control.member
    with step(member, "reading the cluster"):
        # An upgrade that was announced and never begun can be called off.
        version = version or oldest([version_in(control.configuration()), cluster.spec.version])
        before, after = recorded(control), to_record(cluster, version)
        settled = set(control_plane_versions(cluster, control.nodes())) == {version}
        wanted = [f"{kind}/{name}" for name, kind in _OWN_ADDONS.items()]
        listed = control.patiently(
            partial(control.kubectl, "get", _SYSTEM, *wanted, "--ignore-not-found", "--output=name")
        )
    due = settled and before.get(OWN_ADDONS) != after[OWN_ADDONS]
    addons = [name for name in _OWN_ADDONS if due and f"/{name}" in listed]  # the user may run others in their place
    phases = [
        ["bootstrap-token", "--skip-token-print"],
        ["upload-config", "all"],
        *(["addon", name] for name in addons),
    ]
    config = init_config(cluster, member, version)
    machines.do(member, "uploading the cluster's settings", kubeadm.run_phases, config=config, phases=phases)
    with step(member, "noting the cluster's settings"):
        if "kube-proxy" in addons:  # it reads its settings only as it starts
            restart = {"spec": {"template": {"metadata": {"annotations": {SETTINGS: after[OWN_ADDONS]}}}}}
            request = ("patch", _SYSTEM, "daemonset/kube-proxy", "--type=merge", f"--patch={json.dumps(restart)}")
            control.patiently(partial(control.kubectl, *request))
        record(control, after if settled else after | {OWN_ADDONS: before.get(OWN_ADDONS, "")})
    machines.around.tell("update", "kubernetes", cluster.name, ", ".join(["its settings", *addons]))


def announce_upgrade(machines: Machines, control: Control) -> None:
    """What `kubeadm upgrade apply` would note, for a control plane whose machines are replaced instead."""
    version = machines.cluster.spec.version
    with step(control.member, "announcing the upgrade"):
        check_upgrade(control)
        if version_in(held := control.configuration()) != version:
            machines.around.say(f"new control-plane nodes get Kubernetes {version}")
            patch = {"data": {"ClusterConfiguration": dump(held | {"kubernetesVersion": f"v{version}"})}}
            request = ("patch", _SYSTEM, "configmap/kubeadm-config", "--type=merge", "--patch-file=/dev/stdin")
            control.patiently(partial(control.kubectl, *request, body=patch))
            machines.around.tell("update", "kubernetes", machines.cluster.name, f"its version is to be {version}")
