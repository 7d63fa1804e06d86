# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The version and settings that the cluster has been given, which kubeadm passes on to each node."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from functools import partial

from ..._model.hardening import ENCRYPTED, ENCRYPTION, FLAGS, NONE, POLICIES, RESERVE
from ..._model.marks import digest
from ..._model.snapshot import Record
from ..._model.versions import against_upgrade, numbers
from ..._spec.kubernetes import JOIN, OWN_ADDONS, KubernetesSpec
from ..._spec.problems import Failure
from ..client.objects import Json, Node
from ..cluster import Cluster, Machine
from ..control import Control
from ..node_state import SETTINGS, kubelet_version

RECORD = "capo-infra"  # a ConfigMap, and a stored format: see docs/stored-format.md
_SYSTEM = "--namespace=kube-system"


def version_in(configuration: Record) -> str:
    return configuration["kubernetesVersion"].removeprefix("v")


def image_version(pod_spec: Json) -> str:
    return pod_spec["containers"][0]["image"].partition("@")[0].rpartition(":v")[2]


def control_plane_versions(cluster: Cluster, nodes: Iterable[Json]) -> list[str]:
    """Of its kubelets, which are the last part of a node to be upgraded."""
    servers = {each.id for each in cluster.machines if each.is_control_plane}
    return [kubelet_version(each) for each in nodes if Node.parse(each).server in servers]


def check_upgrade(control: Control) -> None:
    cluster = control.cluster
    if why := against_upgrade(cluster.spec.version, control_plane_versions(cluster, control.nodes())):
        raise Failure(f"kubernetes.version: {why}")


def recorded(control: Control) -> dict[str, str]:
    """Empty until the first join after `kubeadm init`."""
    return control.config_map(RECORD)


def to_record(cluster: Cluster, version: str) -> dict[str, str]:
    settings = {key: text for key, text in cluster.spec.settings.items() if key != JOIN}
    notes = cluster.spec.hardening_notes(cluster.hardening)
    settings |= {key: notes[key] for key in (FLAGS, RESERVE)}
    return settings | {OWN_ADDONS: digest([settings[OWN_ADDONS], version, cluster.endpoint])}


def first_record(cluster: Cluster, version: str) -> dict[str, str]:
    """Of a cluster that has started with its policies in force."""
    return to_record(cluster, version) | policy_notes(cluster)


def policy_notes(cluster: Cluster) -> dict[str, str]:
    hardening = cluster.hardening
    encrypts = hardening.encrypt_secrets and ENCRYPTION in cluster.spec.policy_files(hardening)
    return {POLICIES: cluster.spec.hardening_notes(hardening)[POLICIES], ENCRYPTED: "yes" if encrypts else NONE}


def has_own_addon_settings(cluster: Cluster, record: Mapping[str, str], held: Record) -> bool:
    """Whether kube-proxy or CoreDNS was given any. `held` is the cluster's ClusterConfiguration."""
    plain = KubernetesSpec(image_repository=held.get("imageRepository", ""))
    endpoints = {cluster.endpoint, held.get("controlPlaneEndpoint")}
    are_plain = any(addons_were_given(plain, each, record, version_in(held)) for each in endpoints)
    return bool(record.get(OWN_ADDONS)) and not are_plain


def addons_were_given(spec: KubernetesSpec, endpoint: str | None, record: Mapping[str, str], version: str) -> bool:
    """Whether kube-proxy and CoreDNS have these settings. The record's digest also holds their last version."""
    settings, minor = spec.settings[OWN_ADDONS], numbers(version)[1]
    versions = (f"1.{each}.{patch}" for each in (minor, minor - 1) for patch in range(100))
    return record.get(OWN_ADDONS, "") in (digest([settings, each, endpoint]) for each in versions)


def write_record(control: Control, settings: dict[str, str], name: str = RECORD) -> dict[str, str]:
    body = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": settings}
    request = ("apply", _SYSTEM, "--server-side", "--force-conflicts", "--validate=false", "--field-manager=capo.infra")
    control.patiently(partial(control.kubectl, *request, "--filename=-", body=body))
    return settings


def note(control: Control, notes: Mapping[str, str | None]) -> None:
    """In the record, whose other keys stay. None removes one."""
    write_record(control, {key: text for key, text in (recorded(control) | dict(notes)).items() if text is not None})


def annotation(cluster: Cluster, machine: Machine, of_the_cluster: Mapping[str, str]) -> dict[str, str]:
    """For a node that has just been given the cluster's settings."""
    return {
        SETTINGS: json.dumps(cluster.spec.settings_of_a_node(of_the_cluster, control_plane=machine.is_control_plane))
    }
