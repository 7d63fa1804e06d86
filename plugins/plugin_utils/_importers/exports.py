# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""A ClusterClass and a Shoot leave the machines to a controller. This says how to export what that has made."""

from __future__ import annotations

from .manifest import Manifest, Resource
from .objects import CORE, INFRASTRUCTURE

_GARDENER_SOURCES = (("core.gardener.cloud", "Shoot"), ("extensions.gardener.cloud", "Worker"))


def refuse_cluster_class(manifest: Manifest) -> None:
    """The export of a running cluster keeps its topology, but holds the objects too, and so is taken."""
    if manifest.all(INFRASTRUCTURE, "OpenStackCluster"):
        return
    for cluster in manifest.all(CORE, "Cluster"):
        topology = cluster.spec["topology"]
        if topology:
            name = cluster.peek("spec", "topology", "class") or cluster.peek("spec", "topology", "classRef", "name")
            raise topology.refusal(f"the ClusterClass topology {name} {_capo_advice(manifest, cluster)}")
    if not manifest.all(CORE, "MachineDeployment") and not manifest.all(INFRASTRUCTURE, "OpenStackMachine"):
        for each in manifest.all(CORE, "ClusterClass") + manifest.all(INFRASTRUCTURE, "OpenStackClusterTemplate"):
            raise each.body.refusal(f"a ClusterClass {_capo_advice(manifest, None)}")


def _capo_advice(manifest: Manifest, cluster: Resource | None) -> str:
    templates = (
        each.peek("spec", "controlPlane", key, "kind")
        for each in manifest.all(CORE, "ClusterClass")
        for key in ("ref", "templateRef")
    )
    kind = (cluster and cluster.peek("spec", "controlPlaneRef", "kind")) or next(filter(None, templates), "")
    control_planes = f"{kind.removesuffix('Template') or 'KubeadmControlPlane'}s".lower()
    namespace = (cluster and cluster.peek("metadata", "namespace")) or "NAMESPACE"
    return (
        "is not supported. On the management cluster, export the objects that Cluster API made from it, and convert "
        f"those: kubectl get -n {namespace} -l {CORE}/cluster-name={cluster.name if cluster else 'NAME'} -o yaml "
        f"clusters.{CORE},openstackclusters,{control_planes},machinedeployments.{CORE},openstackmachinetemplates"
    )


def refuse_shoot(manifest: Manifest) -> None:
    for each in (each for group, kind in _GARDENER_SOURCES for each in manifest.all(group, kind)):
        namespace = each.peek("metadata", "namespace")
        if each.kind == "Shoot":
            project = namespace.removeprefix("garden-") or "PROJECT"
            namespace = each.peek("status", "technicalID") or f"shoot--{project}--{each.name}"
        raise each.body.refusal(
            f"a {each.kind} is not supported. On its seed cluster, export the objects that Gardener made from it, and "
            f"convert those: kubectl get -n {namespace or 'NAMESPACE'} -o yaml "
            "machineclasses.machine.sapcloud.io,machinedeployments.machine.sapcloud.io"
        )
