# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""A kOps InstanceGroup as a pool or as the bastion."""

from __future__ import annotations

from .definition import Definition, Options, metadata, options, rollout
from .fields import Field
from .manifest import Manifest, Resource

_ANNOTATION = "openstack.kops.io/"
_ROLES = {
    "master": "control_plane",
    "controlplane": "control_plane",
    "node": "worker",
    "apiserver": "worker",
    "bastion": "bastion",
}
_ROOT_GIB = 20  # in place of the image's least disk size, which only the cloud knows
_ETCD_GIB = 20  # kOps' default
_SOFTWARE = ("nodeLabels", "taints", "kubelet", "containerd", "hooks", "fileAssets", "sysctlParameters", "updatePolicy")
_ETCD_SOFTWARE = ("version", "provider", "manager", "backups", "image", "cpuRequest", "memoryRequest")
_BOUNDARY = "capo-infra-user-data"


def read_group(definition: Definition, cluster: Field, group: Resource) -> None:
    manifest, spec = definition.manifest, group.spec
    spec.skip(*_SOFTWARE)
    role = _role(manifest, spec["role"])
    size = spec["minSize"].count(2 if role == "worker" else 1)
    max_size = spec["maxSize"].integer()
    if role == "bastion" and (definition.bastion or not size):
        manifest.warn(group.body, "is left out: a cluster has one bastion at most, and none of size 0")
        return
    subnets = _subnets(cluster, spec)
    # Where no zone is named, kOps takes the subnet's name for one.
    implied = [
        subnet["zone"].text() or subnet.sourced(name.removeprefix("utility-")) for name, subnet in subnets.items()
    ]
    zones = list(dict.fromkeys(spec["zones"].texts() or implied))
    machine = _machine(manifest, cluster, group)
    public = spec["associatePublicIp"].boolean() is not False and bool(cluster["cloudConfig.openstack.router"])
    if role == "bastion":
        if size > 1:
            manifest.warn(spec["minSize"], "is left out: a cluster has one bastion")
        placed = options(availability_zone=next(iter(zones), None), floating_ip=None if public else False)
        definition.bastion = {"enabled": True} | machine | placed
    else:
        if public and any(subnet["type"].text() in ("Public", "Utility") for subnet in subnets.values()):
            machine["floating_ip"] = True
        definition.add_pool(
            spec,
            group.name,
            role,
            size,
            machine,
            **({"min_size": size, "max_size": max_size} if max_size not in (None, size) else {}),
            policy=group.annotation(f"{_ANNOTATION}serverGroupAffinity").text() or "anti-affinity",
            availability_zones=zones,
            **_rollout(cluster, spec, role),
        )
    for key, annotation in group.body["metadata.annotations"].entries().items():
        if key.startswith(_ANNOTATION) and any(annotation.unread()):
            manifest.warn(annotation, "has no counterpart and is left out")


def _role(manifest: Manifest, field: Field) -> str:
    given = field.required().lower().replace("-", "")
    if given not in _ROLES:
        raise field.refusal(f"{field.text()} is not supported: use ControlPlane, Master, Node, APIServer or Bastion")
    if given == "apiserver":
        manifest.warn(field, "APIServer has no counterpart: the group becomes a pool of workers")
    return _ROLES[given]


def _subnets(cluster: Field, spec: Field) -> dict[str, Field]:
    known = {subnet["name"].required(): subnet for subnet in cluster["subnets"].items()}
    names = spec["subnets"].texts()
    for name in names:
        if name not in known:
            raise spec["subnets"].refusal(f"the Cluster has no subnet {name}")
    return {name: known[name] for name in names}


def _rollout(cluster: Field, spec: Field, role: str) -> Options:
    if role == "control_plane":
        return {}
    limits = []
    for key in ("rollingUpdate.maxSurge", "rollingUpdate.maxUnavailable"):
        cluster.skip(key)
        limits.append(spec[key] or cluster[key])
    return rollout(limits[0], limits[1])


def _machine(manifest: Manifest, cluster: Field, group: Resource) -> Options:
    spec = group.spec
    cluster.skip("cloudLabels")
    pairs = [
        dict(zip(("ip_address", "mac_address"), annotation.texts(), strict=False))
        for key, annotation in sorted(group.body["metadata.annotations"].entries().items())
        if key.startswith(f"{_ANNOTATION}allowedAddressPair") and annotation
    ]
    return options(
        image=spec["image"].text(),
        flavor=spec["machineType"].text(),
        key_name=cluster["sshKeyName"].text(),
        config_drive=cluster["cloudConfig.openstack.metadata.configDrive"].boolean() or None,
        metadata=metadata(manifest, cluster["cloudLabels"].entries() | spec["cloudLabels"].entries()),
        root_volume=_root_volume(manifest, group),
        data_volumes=_etcd_volumes(cluster, group.name),
        ports=[{"allowed_address_pairs": pairs}] if pairs else None,
        security_groups=spec["additionalSecurityGroups"].texts(),
        user_data=_user_data(spec["additionalUserData"].items()),
    )


def _root_volume(manifest: Manifest, group: Resource) -> Options:
    """On OpenStack, kOps goes by the annotations alone."""
    boot, size = group.annotation(f"{_ANNOTATION}osVolumeBoot"), group.spec["rootVolumeSize"]
    if boot.text() != "enabled" and not boot.boolean():
        if size:
            manifest.warn(size, f"is left out: without {_ANNOTATION}osVolumeBoot the flavor's disk is used")
        return {}
    gib = group.annotation(f"{_ANNOTATION}osVolumeSize").count(0)
    if not gib:
        gib = size.count(0) or _ROOT_GIB
        manifest.warn(boot, f"with no osVolumeSize, kOps takes the image's least disk size; here it is {gib} GiB")
    return {"size": gib}


def _etcd_volumes(cluster: Field, group: str) -> list[Options]:
    volumes = []
    for etcd in cluster["etcdClusters"].items():
        etcd.skip(*_ETCD_SOFTWARE)
        name = etcd["name"].sourced(f"etcd-{etcd['name'].required()}")
        for member in etcd["etcdMembers"].items():
            if member["instanceGroup"].node.value == group:
                member.skip("name", "instanceGroup")
                size = member["volumeSize"].count(_ETCD_GIB)
                volumes.append(options(name=name, size=size, type=member["volumeType"].text()))
    return volumes


def _user_data(parts: list[Field]) -> str | None:
    """The parts as one MIME message, which keeps the type of each for cloud-init."""
    if not parts:
        return None
    lines = [f'Content-Type: multipart/mixed; boundary="{_BOUNDARY}"', "MIME-Version: 1.0", ""]
    for part in parts:
        lines += [
            f"--{_BOUNDARY}",
            f"Content-Type: {part['type'].required()}",
            f'Content-Disposition: attachment; filename="{part["name"].required()}"',
            "",
            part["content"].verbatim() or "",
        ]
    return parts[0].sourced("\n".join([*lines, f"--{_BOUNDARY}--", ""]))
