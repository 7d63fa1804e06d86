# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Cluster API objects as a definition: which objects make the cluster, and which make pools."""

from __future__ import annotations

import ipaddress

from .capo_cluster import read_cluster
from .capo_generated import generated
from .capo_kubernetes import read_kubernetes
from .capo_machine import machine_options
from .definition import Definition, Options, rollout
from .errors import ManifestError
from .exports import refuse_cluster_class
from .fields import Field, absent
from .generated import redirect
from .manifest import Manifest, Resource
from .objects import BOOTSTRAP, CONTROL_PLANE, CORE, INFRASTRUCTURE, KINDS, is_control_plane
from .tree import MASK

_KUBEADM = "KubeadmControlPlane"
# Where the control-plane providers, in their several versions, name their machine template.
_TEMPLATE_REFERENCES = (
    *("machineTemplate.infrastructureRef", "machineTemplate.spec.infrastructureRef"),
    *("machineTemplate.infrastructureTemplate", "infrastructureTemplate", "infrastructureRef"),
)
_CLUSTER_LABEL = f"{CORE}/cluster-name"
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
    refuse_cluster_class(manifest)
    manifest.limit_versions(INFRASTRUCTURE, ("v1alpha6", "v1alpha7", *_CORE_VERSIONS), *KINDS[INFRASTRUCTURE])
    manifest.limit_versions(CORE, _CORE_VERSIONS, *KINDS[CORE])
    manifest.limit_versions(CONTROL_PLANE, _CORE_VERSIONS, _KUBEADM)
    cluster = manifest.one(CORE, "Cluster")
    spec = cluster.spec if cluster else absent()
    spec.skip("paused", "availabilityGates", "topology")
    if spec["infrastructureRef"]:
        infrastructure: Resource | None = manifest.follow(spec["infrastructureRef"], INFRASTRUCTURE, "OpenStackCluster")
    else:
        infrastructure = manifest.one(INFRASTRUCTURE, "OpenStackCluster")
    control_plane = _find_control_plane(manifest, spec["controlPlaneRef"])
    definition = Definition(manifest, _cluster_name(manifest, cluster, infrastructure))
    for holder in filter(None, (cluster, infrastructure)):
        _endpoint(manifest, holder)
    if infrastructure:
        read_cluster(definition, infrastructure)
    else:
        definition.security = {"managed": False}
        manifest.note("the file holds no OpenStackCluster, so the definition has no network or security groups")
    if control_plane:
        _control_plane(definition, control_plane, infrastructure.spec if infrastructure else absent())
    installs = control_plane is not None and control_plane.kind == _KUBEADM and bool(definition.pools)
    workers = [_deployment(definition, each.use()) for each in manifest.all(CORE, "MachineDeployment")]
    _single_machines(definition)
    if infrastructure:
        redirect(definition, generated(definition, cluster, infrastructure))
    if control_plane and installs:
        read_kubernetes(definition, spec, control_plane, workers)
    if not definition.kubernetes:
        _drop_bootstrap(manifest, spec, control_plane)
    return definition


def _drop_bootstrap(manifest: Manifest, cluster: Field, control_plane: Resource | None) -> None:
    cluster["clusterNetwork"].skip("pods", "services", "serviceDomain")
    if control_plane:
        control_plane.spec.skip("kubeadmConfigSpec", "version")
    for each in manifest.all(BOOTSTRAP, "KubeadmConfig", "KubeadmConfigTemplate"):
        each.discard()
    tool = control_plane.kind.removesuffix("ControlPlane") if control_plane else "Kubeadm"
    manifest.note(
        f"{tool.replace('Kubeadm', 'kubeadm')} bootstrap sections are not carried out: "
        "install Kubernetes with capo_cluster_kubernetes, user_data or Kubespray"
    )


def _cluster_name(manifest: Manifest, cluster: Resource | None, infrastructure: Resource | None) -> str:
    deployments = [each.use() for each in manifest.all(CORE, "MachineDeployment")]
    names = {each.label(_CLUSTER_LABEL).text() for each in manifest.resources if each.used}
    names |= {each.spec["clusterName"].text() for each in deployments}
    machines = [each for each in manifest.all(INFRASTRUCTURE, "OpenStackMachine") if not _has_pool(manifest, each)]
    names |= {each.label(_CLUSTER_LABEL).text() for each in machines}
    found = sorted(filter(None, names | {cluster.name if cluster else None}))
    if len(found) > 1:
        raise ManifestError(f"the file describes more than one cluster ({', '.join(found)}): convert one at a time")
    if found:
        return found[0]
    # Failing those, any object may tell.
    hints = {each.peek("metadata", "labels", _CLUSTER_LABEL) for each in manifest.resources}
    hints |= {each.peek("spec", "clusterName") for each in manifest.all(CORE, "Machine")}
    hints = {hint for hint in hints if hint and not MASK.search(hint)}
    if len(hints) == 1:
        return hints.pop()
    if infrastructure is None:
        raise ManifestError(f"nothing names the cluster: add its Cluster, or the label {_CLUSTER_LABEL}")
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


def _find_control_plane(manifest: Manifest, reference: Field) -> Resource | None:
    kind, name = reference["kind"].text(), reference["name"].text()
    reference.skip()
    for each in manifest.resources:
        if (each.kind, each.name) == (kind, name):
            return each.use()
    kinds = sorted({each.kind for each in manifest.resources if is_control_plane(each.group, each.kind)})
    found = manifest.one(CONTROL_PLANE, *kinds)
    if reference and not found:
        manifest.warn(reference, f"{kind} {name} is not in the file, so there is no control-plane pool")
    return found


def _control_plane(definition: Definition, control_plane: Resource, infrastructure: Field) -> None:
    manifest, spec = definition.manifest, control_plane.spec
    reference = spec.first(*_TEMPLATE_REFERENCES)
    if not reference and control_plane.kind != _KUBEADM:
        manifest.warn(spec, "names no machine template, as where the control plane runs in pods, so it gives no pool")
        return
    spec["machineTemplate"].skip(*_NODE_SETTINGS, *(f"spec.{setting}" for setting in _NODE_SETTINGS))
    size = spec["replicas"].count(1)
    zones = infrastructure["controlPlaneAvailabilityZones"].texts()
    if not infrastructure["controlPlaneOmitAvailabilityZone"].boolean() and size > 1 and not zones:
        manifest.note("CAPO spreads the control plane over every zone: list them in its pool's availability_zones")
    template = _template(definition, reference)
    definition.add_pool(spec, control_plane.name, "control_plane", size, template, availability_zones=zones)


def _deployment(definition: Definition, deployment: Resource) -> tuple[Options, Field]:
    """Returns the pool, and the spec of its machines."""
    spec, machine = deployment.spec, deployment.spec["template.spec"]
    spec.skip(*_DEPLOYMENT_SETTINGS, "template.metadata")
    machine.skip(*_MACHINE_SETTINGS)
    min_size = deployment.annotation(f"{_AUTOSCALER}-min-size").integer()
    size = spec["replicas"].count(1 if min_size is None else min_size)
    strategy = spec.first("strategy", "rollout.strategy")
    if strategy["type"].node.value == "RollingUpdate":
        strategy.skip("type")
    pool = definition.add_pool(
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
    return pool, machine


def _single_machines(definition: Definition) -> None:
    """Each OpenStackMachine that no pool accounts for becomes a pool of one."""
    manifest = definition.manifest
    for each in manifest.all(CORE, "MachineSet", "Machine") + manifest.all(INFRASTRUCTURE, "OpenStackMachine"):
        if _has_pool(manifest, each):
            each.discard()
    owners = {each.peek("spec", "infrastructureRef", "name"): each for each in manifest.all(CORE, "Machine")}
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
    cloned_from = member.peek("metadata", "annotations", f"{CORE}/cloned-from-name")
    template = manifest.find(INFRASTRUCTURE, "OpenStackMachineTemplate", cloned_from)
    deployment = member.peek("metadata", "labels", f"{CORE}/deployment-name")
    control_plane = member.peek("metadata", "labels", f"{CORE}/control-plane-name")
    return bool(
        (template and template.used)
        or manifest.find(CORE, "MachineDeployment", deployment)
        or (control_plane and any(each.name == control_plane for each in _control_planes(manifest)))
    )


def _control_planes(manifest: Manifest) -> list[Resource]:
    return [each for each in manifest.resources if each.used and is_control_plane(each.group, each.kind)]
