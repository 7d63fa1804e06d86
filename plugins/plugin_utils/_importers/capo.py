# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Cluster API objects as a definition: which objects make the cluster, and which make pools."""

from __future__ import annotations

import ipaddress

from .capo_cluster import read_cluster
from .capo_machine import machine_options
from .definition import Definition, Options, rollout
from .errors import ManifestError
from .fields import Field, absent
from .manifest import Manifest, Resource

CORE = "cluster.x-k8s.io"
INFRASTRUCTURE = f"infrastructure.{CORE}"
_CONTROL_PLANE = f"controlplane.{CORE}"
_KINDS = ("OpenStackCluster", "OpenStackMachineTemplate", "OpenStackMachine")
_CORE_VERSIONS = ("v1beta1", "v1beta2")
_AUTOSCALER = f"{CORE}/cluster-api-autoscaler-node-group"
# These steer Cluster API's controllers or Kubernetes, and shape nothing in OpenStack.
_NODE_SETTINGS = (
    *("metadata", "deletion", "readinessGates", "minReadySeconds", "taints"),
    *("nodeDrainTimeout", "nodeVolumeDetachTimeout", "nodeDeletionTimeout"),
)
_MACHINE_SETTINGS = (*_NODE_SETTINGS, "clusterName", "version", "bootstrap", "providerID")
_DEPLOYMENT_SETTINGS = ("selector", "paused", "minReadySeconds", "progressDeadlineSeconds", "revisionHistoryLimit")


def read(manifest: Manifest) -> Definition:
    _refuse_unsupported(manifest)
    cluster = manifest.one(CORE, "Cluster")
    infrastructure = manifest.one(INFRASTRUCTURE, "OpenStackCluster")
    definition = Definition(manifest, _cluster_name(manifest, cluster, infrastructure))
    if cluster:
        if cluster.spec["infrastructureRef"]:
            manifest.follow(cluster.spec["infrastructureRef"], INFRASTRUCTURE, "OpenStackCluster")
        cluster.spec.skip("paused", "availabilityGates")
        cluster.spec["clusterNetwork"].skip("pods", "services", "serviceDomain")
        _endpoint(manifest, cluster)
    if infrastructure:
        read_cluster(definition, infrastructure)
        _endpoint(manifest, infrastructure)
    else:
        definition.security = {"managed": False}
        manifest.note("the file holds no OpenStackCluster, so the definition has no network or security groups")
    _control_plane(
        definition, cluster.spec if cluster else absent(), infrastructure.spec if infrastructure else absent()
    )
    for deployment in manifest.all(CORE, "MachineDeployment"):
        _deployment(definition, deployment.use())
    _single_machines(definition)
    for each in manifest.all(f"bootstrap.{CORE}", "KubeadmConfig", "KubeadmConfigTemplate"):
        each.discard()
    manifest.note(
        "kubeadm bootstrap sections (kubeadmConfigSpec, KubeadmConfigTemplate) are not carried out: "
        "install Kubernetes with user_data or Kubespray"
    )
    return definition


def _refuse_unsupported(manifest: Manifest) -> None:
    advice = "is not supported: convert the objects that Cluster API made from it, without spec.topology"
    for cluster in manifest.all(CORE, "Cluster"):
        if cluster.spec["topology"]:
            name = cluster.spec["topology"].first("class", "classRef.name").text()
            raise cluster.spec["topology"].refusal(f"the ClusterClass topology {name} {advice}")
    for each in manifest.all(CORE, "ClusterClass"):
        raise each.body.refusal(f"a ClusterClass {advice}")
    manifest.check_versions(INFRASTRUCTURE, ("v1alpha6", "v1alpha7", *_CORE_VERSIONS), *_KINDS)
    manifest.check_versions(CORE, _CORE_VERSIONS, "Cluster", "MachineDeployment", "Machine")
    manifest.check_versions(_CONTROL_PLANE, _CORE_VERSIONS, "KubeadmControlPlane")


def _cluster_name(manifest: Manifest, cluster: Resource | None, infrastructure: Resource | None) -> str:
    names = {each.label(f"{CORE}/cluster-name").text() for each in manifest.resources}
    names |= {each.spec["clusterName"].text() for each in manifest.all(CORE, "MachineDeployment", "Machine")}
    found = sorted(filter(None, names | {cluster.name if cluster else None}))
    if len(found) > 1:
        raise ManifestError(f"the file describes more than one cluster ({', '.join(found)}): convert one at a time")
    if found:
        return found[0]
    if infrastructure is None:
        raise ManifestError(f"nothing names the cluster: add its Cluster, or the label {CORE}/cluster-name")
    return infrastructure.name


def _endpoint(manifest: Manifest, holder: Resource) -> None:
    endpoint = holder.spec["controlPlaneEndpoint"]
    endpoint.skip()
    host = endpoint["host"].text()
    # In a live object, an address here is only what the controller found.
    if host and not (holder.body["status"] and _is_address(host)):
        manifest.warn(endpoint, "has no counterpart: the new cluster gets an API address of its own")


def _is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


def _template(definition: Definition, reference: Field) -> Options:
    template = definition.manifest.follow(reference, INFRASTRUCTURE, "OpenStackMachineTemplate").spec["template"]
    template.skip("metadata")
    return machine_options(definition, template["spec"])


def _control_plane(definition: Definition, cluster: Field, infrastructure: Field) -> None:
    manifest = definition.manifest
    control_plane = manifest.one(_CONTROL_PLANE, "KubeadmControlPlane")
    reference = cluster["controlPlaneRef"]
    if control_plane is None:
        if reference:
            named = f"{reference['kind'].text()} {reference['name'].text()}"
            manifest.warn(reference, f"{named} gives no pool: only a KubeadmControlPlane in the file does")
        return
    reference.skip()
    spec, machine = control_plane.spec, control_plane.spec["machineTemplate"]
    spec.skip("kubeadmConfigSpec", "version")
    machine.skip(*_NODE_SETTINGS, *(f"spec.{setting}" for setting in _NODE_SETTINGS))
    size = spec["replicas"].count(1)
    zones = infrastructure["controlPlaneAvailabilityZones"].texts()
    if infrastructure["controlPlaneOmitAvailabilityZone"].boolean():
        zones = []
    elif size > 1 and not zones:
        manifest.note("CAPO spreads the control plane over every zone: list them in its pool's availability_zones")
    template = _template(definition, machine.first("infrastructureRef", "spec.infrastructureRef"))
    definition.add_pool(spec, control_plane.name, "control_plane", size, template, availability_zones=zones)


def _deployment(definition: Definition, deployment: Resource) -> None:
    spec, machine = deployment.spec, deployment.spec["template.spec"]
    spec.skip(*_DEPLOYMENT_SETTINGS, "template.metadata")
    machine.skip(*_MACHINE_SETTINGS)
    min_size = deployment.annotation(f"{_AUTOSCALER}-min-size").integer()
    size = spec["replicas"].count(1 if min_size is None else min_size)
    strategy = spec.first("strategy", "rollout.strategy")
    if strategy["type"].node.value == "RollingUpdate":
        strategy.skip("type")
    definition.add_pool(
        spec,
        deployment.name,
        "worker",
        size,
        _template(definition, machine["infrastructureRef"]),
        min_size=min_size,
        max_size=deployment.annotation(f"{_AUTOSCALER}-max-size").integer(),
        availability_zones=machine["failureDomain"].texts(),
        **rollout(strategy["rollingUpdate.maxSurge"], strategy["rollingUpdate.maxUnavailable"]),
    )


def _single_machines(definition: Definition) -> None:
    """Each OpenStackMachine that no pool accounts for becomes a pool of one."""
    manifest = definition.manifest
    for each in manifest.all(CORE, "MachineSet", "Machine") + manifest.all(INFRASTRUCTURE, "OpenStackMachine"):
        if _has_pool(manifest, each):
            each.discard()
    owners = {each.spec["infrastructureRef.name"].text(): each for each in manifest.all(CORE, "Machine")}
    for machine in manifest.all(INFRASTRUCTURE, "OpenStackMachine"):
        owner = owners.get(machine.name)
        if machine.used or (owner and owner.used):
            machine.discard()
            continue
        placement = owner.use().spec if owner else absent()
        placement.skip(*_MACHINE_SETTINGS, "infrastructureRef")
        labels = [each.label(f"{CORE}/control-plane") for each in (machine, owner) if each]
        definition.add_pool(
            machine.use().spec,
            machine.name,
            "worker" if all(label.node.value is None for label in labels) else "control_plane",
            1,
            machine_options(definition, machine.spec),
            availability_zones=placement["failureDomain"].texts(),
        )


def _has_pool(manifest: Manifest, member: Resource) -> bool:
    cloned_from = member.annotation(f"{CORE}/cloned-from-name").text()
    template = manifest.find(INFRASTRUCTURE, "OpenStackMachineTemplate", cloned_from)
    return bool(
        (template and template.used)
        or manifest.find(CORE, "MachineDeployment", member.label(f"{CORE}/deployment-name").text())
        or manifest.find(_CONTROL_PLANE, "KubeadmControlPlane", member.label(f"{CORE}/control-plane-name").text())
    )
