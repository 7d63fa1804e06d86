# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""A KubeadmControlPlane as the Kubernetes that the collection installs."""

from __future__ import annotations

from ipaddress import ip_network

from ...module_utils._spec.cluster import ClusterNetworkSpec
from ...module_utils._spec.kubernetes import PodNetworkSpec, to_version
from ...module_utils._spec.nodes import DNS_NAME
from .capo_kubeadm import cluster_settings, node_settings
from .definition import Definition, Options
from .fields import Field, origin
from .manifest import Resource
from .objects import BOOTSTRAP
from .validation import check

# The login of each distribution's cloud image.
_USERS = {"ubuntu": "ubuntu", "debian": "debian", "rocky": "rocky", "alma": "almalinux"}
_FOR_A_BASTION = ("image", "flavor", "key_name", "root_volume")


def read_kubernetes(
    definition: Definition, cluster: Field, control_plane: Resource, workers: list[tuple[Options, Field]]
) -> None:
    """`workers` holds each worker pool with the spec of its machines."""
    manifest, spec = definition.manifest, control_plane.spec
    version = _version(definition, spec["version"])
    if version is None:
        return
    definition.kubernetes = {"version": version, "network": "none"} | _ranges(definition, cluster["clusterNetwork"])
    manifest.note(
        "CAPO installs no pod network, and nodes are not Ready without one: add yours to "
        "capo_cluster_kubernetes.addons, or set network: routed there for the built-in one"
    )
    config = spec["kubeadmConfigSpec"]
    with manifest.optional(config):
        definition.kubernetes |= cluster_settings(manifest, config, cluster["clusterNetwork.serviceDomain"])
        definition.pools[0] |= node_settings(manifest, config)
    for pool, machine in workers:
        if machine.node.text_at("version").lstrip("v") not in ("", version):
            manifest.warn(machine["version"], f"is left out: every node gets {version}")
        name = machine.node.text_at("bootstrap", "configRef", "name")
        if template := manifest.find(BOOTSTRAP, "KubeadmConfigTemplate", name):
            with manifest.optional(template.body):
                pool |= node_settings(manifest, template.use().spec["template.spec"])
    _access(definition)


def _version(definition: Definition, field: Field) -> str | None:
    """None, with a warning, where the collection cannot install this cluster."""
    text = field.text()
    try:
        version = to_version(text.partition("+")[0]) if text else None
    except ValueError as error:
        version, obstacle = None, str(error)
    else:
        obstacle = _obstacle(definition) if version else "is missing"
    if not obstacle:
        return version
    definition.manifest.warn(field, f"{obstacle}; so the definition has no capo_cluster_kubernetes, and installs none")
    return None


def _obstacle(definition: Definition) -> str:
    if not definition.control_plane_size:
        return "the control plane has no machine"
    if not definition.has_network or (definition.cidrs and all(":" in cidr for cidr in definition.cidrs)):
        return "Kubernetes needs an IPv4 subnet"
    for pool in definition.pools:
        if not DNS_NAME.fullmatch(name := f"{definition.name}-{pool['name']}-0".lower()):
            return f"Kubernetes refuses the node name {name}"
    return ""


def _ranges(definition: Definition, network: Field) -> Options:
    for cidr in definition.cidrs:
        check(origin(cidr), ClusterNetworkSpec, cidr=cidr)
    ranges: Options = {}
    for key, section in (("pod_cidr", "pods"), ("service_cidr", "services")):
        blocks = network[section]["cidrBlocks"]
        for cidr in blocks.texts():
            with definition.manifest.optional(origin(cidr)):
                check(origin(cidr), PodNetworkSpec, **{key: cidr})
                if key in ranges:
                    raise origin(cidr).refusal(f"{cidr} is a second range")
                for other in (*definition.cidrs, *ranges.values()):
                    if ip_network(cidr).overlaps(ip_network(other)):
                        raise origin(cidr).refusal(f"{cidr} overlaps {other}")
                ranges[key] = cidr
    return ranges


def _access(definition: Definition) -> None:
    """CAPO installs through user data, so its files need not say how to reach a machine over SSH."""
    note = definition.manifest.note
    if not definition.bastion:
        first = definition.pools[0].get("template", {})
        definition.bastion = {"enabled": True} | {key: first[key] for key in _FOR_A_BASTION if key in first}
        note(
            "Kubernetes is installed over SSH, so a bastion is added, which is like a control-plane machine and open "
            "to everyone: give it allowed_cidrs and a small flavor"
        )
    machines = definition.machines()
    users = {_user_of(machine.get("image")) for machine in machines.values()}
    definition.ssh_user = (users.pop() if len(users) == 1 else None) or "ubuntu"
    note(f"capo_cluster_ssh_user is {definition.ssh_user}, which is a guess at the images' login name: check it")
    if keyless := [name for name, machine in machines.items() if "key_name" not in machine]:
        note(f"{', '.join(keyless)}: no SSH key is named: set capo_cluster_ssh_public_key before building")


def _user_of(image: object) -> str | None:
    name = str(image.get("name") if isinstance(image, dict) else image).lower()
    return next((user for word, user in _USERS.items() if word in name), None)
