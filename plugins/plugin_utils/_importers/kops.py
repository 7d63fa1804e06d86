# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""A kOps Cluster as a definition: network, API endpoint and security."""

from __future__ import annotations

import re

from .definition import Definition, Options, options
from .errors import ManifestError
from .fields import Field
from .generated import Generated, Known, redirect
from .kops_groups import read_group
from .manifest import Manifest
from .objects import KOPS as GROUP

_GROUP_PREFIXES = {"control_plane": "masters", "worker": "nodes", "bastion": "bastion"}
_CNIS = {"calico": "calico", "cilium": "cilium", "flannel": "flannel", "canal": "flannel"}
# These configure Kubernetes, the operating system or kOps itself, and shape nothing in OpenStack.
_SOFTWARE = (
    *("addons", "additionalSans", "assets", "authentication", "authorization", "certManager", "channel"),
    *("cloudControllerManager", "clusterDNSDomain", "configBase", "configStore", "containerRuntime", "containerd"),
    *("docker", "encryptionConfig", "fileAssets", "hooks", "iam", "keyStore", "kubeAPIServer", "kubeControllerManager"),
    *("kubeDNS", "kubeProxy", "kubeScheduler", "kubelet", "kubernetesVersion", "masterKubelet", "metricsServer"),
    *("nodeProblemDetector", "nonMasqueradeCIDR", "ntp", "podCIDR", "secretStore", "serviceClusterIPRange"),
    *("snapshotController", "sysctlParameters", "updatePolicy", "topology.masters", "topology.nodes"),
)


def read(manifest: Manifest) -> Definition:
    manifest.limit_versions(GROUP, ("v1alpha2",), "Cluster", "InstanceGroup", "SSHCredential")
    cluster = manifest.one(GROUP, "Cluster")
    if cluster is None:
        raise ManifestError("the file holds no kOps Cluster: write it and its groups with kops get --name NAME -o yaml")
    spec = cluster.spec
    if (provider := spec["cloudProvider"].required()).lower() != "openstack":
        raise spec["cloudProvider"].refusal(f"{provider} is not supported: only openstack is")
    spec.skip(*_SOFTWARE)
    if spec["topology.dns.type"].node.value == "None":
        spec.skip("topology.dns")
    cloud = spec["cloudConfig.openstack"]
    definition = Definition(manifest, cluster.name, network=_network(manifest, spec, cloud))
    for subnet in spec["subnets"].items():
        definition.connect(subnet["region"], "region_name")
        subnet.skip("name", "zone", "type")
    for credential in manifest.all(GROUP, "SSHCredential")[:1]:
        if not spec["sshKeyName"]:
            definition.ssh_public_key = credential.use().spec["publicKey"].text()
    definition.api = _balancer(manifest, spec, cloud)
    for group in manifest.all(GROUP, "InstanceGroup"):
        owner = group.use().label(f"{GROUP}/cluster")
        if owner.text() not in (None, cluster.name):
            raise owner.refusal(f"belongs to another cluster than {cluster.name}: convert one at a time")
        read_group(definition, spec, group)
    _reach_api(definition, spec)
    definition.security = _security(definition, spec)
    groups = {role: Known(re.escape(f"{prefix}.{cluster.name}")) for role, prefix in _GROUP_PREFIXES.items()}
    redirect(definition, Generated(groups=groups))
    manifest.note(
        "kOps' own bootstrap (nodeup, etcd-manager, add-ons and component settings) is not carried out: "
        "install Kubernetes with capo_cluster_kubernetes, user_data or Kubespray"
    )
    return definition


def _network(manifest: Manifest, spec: Field, cloud: Field) -> Options:
    subnets = spec["subnets"].items()
    whole, own_network = spec["networkCIDR"].text(), spec["networkID"].text()
    parts = [cidr for subnet in subnets if (cidr := subnet["cidr"].text())]
    external = cloud["router.externalNetwork"].text()
    existing = [subnet for subnet in subnets if subnet["id"]]
    if existing or (own_network and not whole and not parts):
        return options(network=own_network, subnets=_one_subnet(manifest, subnets, existing), external_network=external)
    if own_network:
        manifest.warn(spec["networkID"], "is left out: its subnets are the old cluster's, so a new network is made")
    cidr = parts[0] if len(parts) == 1 else whole or next(iter(parts), None)
    if len(subnets) > 1:
        manifest.warn(spec["networkCIDR"], f"the {len(subnets)} subnets become one, {cidr}, that spans every zone")
    return options(
        cidr=cidr,
        dns_nameservers=cloud["router.dnsServers"].texts(),
        external_network=external if cloud["router"] else False,
    )


def _one_subnet(manifest: Manifest, subnets: list[Field], existing: list[Field]) -> list[str]:
    """kOps' subnets on OpenStack are all IPv4. The first private one is where it puts the API's load balancer."""
    chosen = min(existing, key=lambda subnet: subnet["type"].text() != "Private", default=None)
    if chosen is None:
        manifest.note("no subnet has an id: if the network has several of one address family, name one in its subnets")
        return []
    kept = chosen["id"].required()
    for subnet in subnets:
        if subnet is not chosen:
            subnet.skip("id", "cidr")
            manifest.warn(subnet["id"] or subnet["cidr"], f"is left out: all machines go on one subnet, {kept}")
    return [kept]


def _balancer(manifest: Manifest, spec: Field, cloud: Field) -> Options:
    wanted, settings = spec["api.loadBalancer"], cloud["loadbalancer"]
    if not wanted and not settings:
        return {"load_balancer": False}
    settings.skip("useOctavia")
    if not settings:
        manifest.warn(
            wanted, "gets a load balancer here, though kOps makes none without cloudConfig.openstack.loadbalancer"
        )
    if settings["provider"]:
        manifest.warn(
            settings["provider"], "is left out: kOps uses it for Services, and the cloud's default for the API"
        )
    for key, ours in (("method", "ROUND_ROBIN"), ("floatingNetwork", cloud["router.externalNetwork"].text())):
        if settings[key].node.value == ours:
            settings.skip(key)
    internal = (wanted["type"].text() or "").lower() == "internal"
    return options(
        load_balancer=True,
        floating_ip=bool(cloud["router"]) and not internal,
        idle_timeout=wanted["idleTimeoutSeconds"].integer(),
    )


def _reach_api(definition: Definition, spec: Field) -> None:
    api = definition.api
    if not api["load_balancer"]:
        public = [
            pool["template"]
            for pool in definition.pools
            if pool["role"] == "control_plane" and "floating_ip" in pool.get("template", {})
        ]
        api["floating_ip"] = bool(public)
        if public and definition.control_plane_size == 1:
            del public[0]["floating_ip"]  # the API's floating IP is that machine's
    allowed = _sources(definition, spec["kubernetesApiAccess"], "capo_cluster_api.allowed_cidrs")
    if "0.0.0.0/0" not in allowed:
        api |= options(allowed_cidrs=allowed)


def _sources(definition: Definition, field: Field, ours: str) -> list[str]:
    cidrs = field.texts()
    if not cidrs:
        definition.manifest.warn(field, f"is empty, which lets nobody in under kOps: set {ours} to limit access")
    return cidrs


def _security(definition: Definition, spec: Field) -> Options:
    cni = None
    for name, settings in spec["networking"].entries().items():
        if name in _CNIS:
            cni = _CNIS[name]
            settings.skip()
        else:
            definition.manifest.warn(settings, "has no built-in rules: add its ports to capo_cluster_security.rules")
    if definition.bastion:
        allowed = _sources(definition, spec["sshAccess"], "capo_cluster_bastion.allowed_cidrs")
        definition.bastion |= options(allowed_cidrs=allowed)
    rules = [
        {
            "description": "NodePorts",
            "roles": ["worker"],
            "direction": "ingress",
            "ether_type": "IPv6" if ":" in cidr else "IPv4",
            "protocol": protocol,
            "port_range_min": 30000,
            "port_range_max": 32767,
            "remote_ip_prefix": cidr,
        }
        for cidr in spec["nodePortAccess"].texts()
        for protocol in ("tcp", "udp")
    ]
    for key in ("serviceNodePortRange", "securePort"):
        if spec["kubeAPIServer"][key]:
            definition.manifest.warn(spec["kubeAPIServer"][key], "is left out: the rules use the usual ports")
    return options(cni=cni, ssh_cidrs=None if definition.bastion else spec["sshAccess"].texts(), rules=rules)
