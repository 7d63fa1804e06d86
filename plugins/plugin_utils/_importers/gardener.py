# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Gardener's machine classes and deployments as a definition of pools on an existing network."""

from __future__ import annotations

import re

from .definition import Definition, Options, metadata, options, rollout
from .errors import ManifestError
from .exports import refuse_shoot
from .fields import Field
from .generated import Generated, Known, redirect
from .manifest import Manifest, Resource
from .objects import GARDENER as GROUP

_NODE_CIDR = "10.250.0.0/16"  # for a network whose range no machine class gives
_CLASSES = ("MachineClass", "OpenStackMachineClass")
_CLUSTER_TAG = "kubernetes.io-cluster-"
_ROLE_TAG = "kubernetes.io-role-"
_CONTROLLER_SETTINGS = (
    *("selector", "paused", "minReadySeconds", "progressDeadlineSeconds", "revisionHistoryLimit", "strategy.type"),
    *("template.metadata", "template.spec.nodeTemplate"),
)


def read(manifest: Manifest) -> Definition:
    manifest.limit_versions(GROUP, ("v1alpha1",), *_CLASSES, "MachineDeployment")
    classes = manifest.all(GROUP, *_CLASSES)
    if not classes:
        refuse_shoot(manifest)
        raise ManifestError("the file holds no MachineClass or OpenStackMachineClass: add it")
    deployments = [each.use() for each in manifest.all(GROUP, "MachineDeployment")]
    followed = [manifest.follow(each.spec["template.spec.class"], GROUP, *_CLASSES) for each in deployments]
    name = _cluster_name(followed or [each.use() for each in classes])
    # A shoot's API server and security group are not the machine controller's to make.
    definition = Definition(manifest, name, api={"floating_ip": False}, security={"managed": False})
    for deployment, machine_class in zip(deployments, followed, strict=True):
        spec = deployment.spec
        spec.skip(*_CONTROLLER_SETTINGS)
        size = spec["replicas"].count(0)
        limits = rollout(spec["strategy.rollingUpdate.maxSurge"], spec["strategy.rollingUpdate.maxUnavailable"])
        _add_pool(definition, deployment, machine_class, size, limits)
    if not definition.pools:
        for machine_class in classes:
            manifest.note(f"{machine_class.body.owner}: no MachineDeployment gives its size, so its pool has size 1")
            _add_pool(definition, machine_class, machine_class, 1, {})
    _replace_the_shoots_own(definition)
    for each in manifest.all(GROUP, "MachineSet", "Machine"):
        if each.body.node.at("metadata", "ownerReferences").value:
            each.discard()
    manifest.note("Secrets are not read, so credentials, userData and node templates are not carried over")
    manifest.note(
        f"the tags {_CLUSTER_TAG}* and {_ROLE_TAG}* are left out: "
        "Gardener deletes servers that carry both and that it does not know"
    )
    return definition


def _replace_the_shoots_own(definition: Definition) -> None:
    """Gardener names a shoot's network, subnet and security group after the shoot, and deletes them with it."""
    own, old = Known(re.escape(definition.name)), Generated()
    machines = definition.machines().values()
    ports = [port for machine in machines for port in machine.get("networks", []) + machine.get("ports", [])]
    if any(own.clue(port["network"]) for port in ports):
        old.network, old.subnets = own, [own]
        definition.network, definition.api = {"cidr": _NODE_CIDR}, {}
        definition.manifest.note(f"no machine class gives the network's range, so it is {_NODE_CIDR}: check it")
    elif ports:
        definition.manifest.note(
            "the machines stay on the network that their class names: if Gardener made it, it goes with the shoot, "
            "so set capo_cluster_network.cidr and remove the pools' ports and networks"
        )
    if any(own.clue(group) for machine in machines for group in machine.get("security_groups", ())):
        old.groups = {"control_plane": own, "worker": own}
        definition.security = {"allow_all_in_cluster": True}
    redirect(definition, old)


def _settings(machine_class: Resource) -> Field:
    if machine_class.kind == "OpenStackMachineClass":
        machine_class.spec.skip("secretRef", "credentialsSecretRef")
        return machine_class.spec
    body = machine_class.body
    provider = body["provider"].text() or "OpenStack"
    if provider.lower() != "openstack":
        raise body["provider"].refusal(f"{provider} is not supported: only OpenStack is")
    version = body["providerSpec.apiVersion"].text() or "v1alpha1"
    if not version.endswith("v1alpha1"):
        raise body["providerSpec.apiVersion"].refusal(f"{version} is not supported: use v1alpha1")
    body.skip("secretRef", "credentialsSecretRef", "nodeTemplate", "providerSpec.kind")
    return body["providerSpec.spec"]


def _cluster_name(classes: list[Resource]) -> str:
    tags = [tag for each in classes for tag in _settings(each)["tags"].entries()]
    names = {tag.removeprefix(_CLUSTER_TAG) for tag in tags if tag.startswith(_CLUSTER_TAG)}
    names = names or {namespace for each in classes if (namespace := each.body["metadata.namespace"].text())}
    if len(names) > 1:
        raise ManifestError(f"the machine classes name several clusters ({', '.join(sorted(names))}): convert one")
    if not names:
        raise classes[0].body.refusal(f"nothing names the cluster: add a tag {_CLUSTER_TAG}NAME")
    return names.pop()


def _add_pool(definition: Definition, source: Resource, machine_class: Resource, size: int, limits: Options) -> None:
    spec = _settings(machine_class)
    definition.connect(spec["region"], "region_name")
    spec.skip("tags")
    tags = spec["tags"].entries()
    own_tags = {key: value for key, value in tags.items() if not key.startswith((_CLUSTER_TAG, _ROLE_TAG))}
    disk = spec["rootDiskSize"].count(0)
    template = options(
        image=spec["imageID"].text() or spec["imageName"].text(),
        flavor=spec["flavorName"].text(),
        key_name=spec["keyName"].text(),
        server_group=spec["serverGroupID"].text(),
        config_drive=spec["useConfigDrive"].boolean() or None,
        metadata=metadata(definition.manifest, own_tags),
        root_volume=options(size=disk, type=spec["rootDiskType"].text()) if disk else None,
        **_networking(definition.manifest, spec),
        security_groups=spec["securityGroups"].texts(),
        provider_id_style="gardener",
    )
    spec.skip("imageName")
    role = "control_plane" if tags.keys() & {f"{_ROLE_TAG}master", f"{_ROLE_TAG}control-plane"} else "worker"
    zones = spec["availabilityZone"].texts()
    definition.add_pool(source.body, source.name, role, size, template, availability_zones=zones, **limits)


def _networking(manifest: Manifest, spec: Field) -> Options:
    network, listed = spec["networkID"].text(), spec["networks"].items()
    if network and listed:
        raise spec["networks"].refusal("give either networkID or networks")
    pod_cidrs = list(dict.fromkeys(spec["podNetworkCIDRs"].texts() + spec["podNetworkCidr"].texts()))
    if network:
        subnets = dict.fromkeys(spec["subnetID"].texts() + spec["subnetIDs"].texts())
        port = options(network=network, fixed_ips=[{"subnet": subnet} for subnet in subnets])
        return {"ports": [port], "pod_cidrs": pod_cidrs}
    networks = []
    for item in listed:
        name = item["name"].text()
        reference = item["id"].text() or name or item["id"].required()
        networks.append(options(network=reference, pod_network=item["podNetwork"].boolean() or None))
    if networks and pod_cidrs and not any("pod_network" in each for each in networks):
        manifest.warn(spec.first("podNetworkCIDRs", "podNetworkCidr"), "is left out: no network has podNetwork: true")
        pod_cidrs = []
    return {"networks": networks, "pod_cidrs": pod_cidrs}
