"""Puts images of the programs in $CAPO_PROGRAMS into the sandbox's registry, for as long as a test needs them."""

import hashlib
import io
import json
import os
import shutil
import subprocess
import tarfile
from contextlib import contextmanager
from pathlib import Path

import pytest
from labcloud.guests.places import BUILT

REGISTRY = BUILT / "registry/data/docker/registry/v2"
# By program, its image at Kubernetes 1.34.
IMAGES = {
    "openstack-cloud-controller-manager": "provider-os/openstack-cloud-controller-manager:v1.34.1",
    "cinder-csi-plugin": "provider-os/cinder-csi-plugin:v1.34.1",
    "csi-attacher": "sig-storage/csi-attacher:v4.10.0",
    "csi-provisioner": "sig-storage/csi-provisioner:v5.3.0",
    "csi-resizer": "sig-storage/csi-resizer:v1.14.0",
    "livenessprobe": "sig-storage/livenessprobe:v2.17.0",
    "csi-node-driver-registrar": "sig-storage/csi-node-driver-registrar:v2.15.0",
    "metrics-server": "metrics-server/metrics-server:v0.8.1",
    "netpol": "networking/kube-network-policies:v1.1.1",
}
# As upstream's, these images have no entry point, and their pods name the program.
NAMED_BY_THE_POD = ("openstack-cloud-controller-manager", "cinder-csi-plugin", "netpol")
FOR_DISKS = (
    "blkid",
    "mount",
    "umount",
    "findmnt",
    "fsck",
    "fsck.ext4",
    "mkfs.ext4",
    "resize2fs",
    "blockdev",
    "dumpe2fs",
)
# A container has no block device, so its config drive is a copy in the kubelet's folder.
DRIVE = "/var/lib/kubelet/drive"
IN_A_CONTAINER = {
    "blkid": "echo /dev/null",
    "mount": f'for last; do :; done; /bin/busybox cp -r {DRIVE}/. "$last"',
    "umount": "true",
}


def files_of(program, folder):
    files = {f"bin/{program}": (folder / program).read_bytes()}
    if program == "cinder-csi-plugin":
        files["bin/busybox"] = (BUILT / "tools/bin/busybox").read_bytes()
        for name in FOR_DISKS:
            path = Path(shutil.which(name, path=f"{os.defpath}:/sbin:/usr/sbin"))
            libraries = [word for word in subprocess.check_output(["ldd", path], text=True).split() if word[0] == "/"]
            files |= {f"sbin/{name}": path.read_bytes()} | {each[1:]: Path(each).read_bytes() for each in libraries}
        for name, script in IN_A_CONTAINER.items():
            choice = f'if [ -d {DRIVE} ]; then {script}; else exec /sbin/{name} "$@"; fi'
            files[f"bin/{name}"] = f"#!/bin/busybox sh\n{choice}\n".encode()
        files["tmp/.keep"] = b""
    return files


def publish(program, folder, written):
    name, tag = IMAGES[program].split(":")

    def store(data, *links):
        digest = hashlib.sha256(data).hexdigest()
        paths = {REGISTRY / f"blobs/sha256/{digest[:2]}/{digest}/data": data}
        paths |= {
            REGISTRY / "repositories" / name / each.format(digest) / "link": f"sha256:{digest}".encode()
            for each in links
        }
        for path, content in paths.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        written.update([next(iter(paths)).parent, REGISTRY / "repositories" / name])
        return {"digest": f"sha256:{digest}", "size": len(data)}

    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        for path, data in files_of(program, folder).items():
            member = tarfile.TarInfo(path)
            member.size, member.mode = len(data), 0o755
            archive.addfile(member, io.BytesIO(data))
    oci, layer = "application/vnd.oci.image", store(packed.getvalue(), "_layers/sha256/{}")
    start = {"Env": ["PATH=/bin:/sbin"], "Entrypoint": None if program in NAMED_BY_THE_POD else [f"/bin/{program}"]}
    config = {
        "architecture": "amd64",
        "os": "linux",
        "config": start,
        "rootfs": {"type": "layers", "diff_ids": [layer["digest"]]},
    }
    manifest = {
        "schemaVersion": 2,
        "mediaType": f"{oci}.manifest.v1+json",
        "config": {"mediaType": f"{oci}.config.v1+json"} | store(json.dumps(config).encode(), "_layers/sha256/{}"),
        "layers": [{"mediaType": f"{oci}.layer.v1.tar"} | layer],
    }
    store(json.dumps(manifest).encode(), "_manifests/revisions/sha256/{}", f"_manifests/tags/{tag}/current")


@contextmanager
def published(*programs):
    folder, written = Path(os.environ.get("CAPO_PROGRAMS") or "/none"), set()
    if missing := [each for each in programs if not (folder / each).is_file()]:
        pytest.skip(f"CAPO_PROGRAMS names no folder with {', '.join(missing)}")
    try:
        for program in programs:
            publish(program, folder, written)
        yield
    finally:
        for path in written:
            shutil.rmtree(path)
