"""The runc configuration that makes a container behave as a machine."""

import itertools
import os
import random
import re
import subprocess
from pathlib import Path
from typing import Any

from .places import LAB_ID, ROOT_ID

# With a user namespace, nothing in a guest can change this machine's kernel settings.
NAMESPACES = ("user", "pid", "network", "ipc", "uts", "mount", "cgroup")
# A read-only /sys tells systemd not to wait for udev. Had runc mounted it so, no privileged pod could have its own.
BOOT = "/bin/mount -o remount,bind,ro /sys && exec /sbin/init"
KERNEL_MOUNTS = {
    "/proc": ("proc", "nosuid,noexec,nodev"),
    "/dev": ("tmpfs", "nosuid,mode=755"),
    "/dev/pts": ("devpts", "nosuid,noexec,newinstance,ptmxmode=0666,mode=0620,gid=5"),
    "/dev/shm": ("tmpfs", "nosuid,nodev,mode=1777"),
    "/sys": ("sysfs", "nosuid,noexec,nodev"),
    "/sys/fs/cgroup": ("cgroup", "nosuid,noexec,nodev"),
    "/run": ("tmpfs", "nosuid,nodev,mode=755"),
}


def hardware(cpus: int, mebibytes: int) -> dict[str, bytes]:
    """The files from which a kubelet takes its capacity, as a machine of that flavor would have them."""
    real = Path("/proc/meminfo").read_text()
    files = {"meminfo": re.sub(r"(?m)^(Mem(?:Total|Free|Available): +)\d+", rf"\g<1>{mebibytes * 1024}", real)}
    files["system/cpu/online"] = Path("/sys/devices/system/cpu/online").read_text()
    # A kubelet counts the CPUs of all NUMA nodes, and gives its pods their numbers. So real ones are named in turn.
    numbers = sorted(os.sched_getaffinity(0))
    for node, cpu in zip(range(cpus), itertools.cycle(random.sample(numbers, len(numbers)))):
        for name in ("core_id", "physical_package_id"):
            files[f"system/node/node{node}/cpu{cpu}/topology/{name}"] = f"{node}\n"
    return {name: text.encode() for name, text in files.items()}


def specification(name: str, binds: dict[str, Path]) -> dict[str, Any]:
    known = subprocess.run(["setpriv", "--list-caps"], capture_output=True, text=True, check=True).stdout.split()
    capabilities = [f"CAP_{each.upper()}" for each in known]
    ids = [{"containerID": 0, "hostID": ROOT_ID, "size": 65536}]
    mounts = [(path, kind, kind, options) for path, (kind, options) in KERNEL_MOUNTS.items()]
    mounts += [(path, "bind", str(source), "rbind") for path, source in binds.items()]
    return {
        "ociVersion": "1.0.2",
        "root": {"path": "rootfs"},
        "hostname": "localhost",  # until cloud-init has read the config drive
        "process": {
            "args": ["/bin/sh", "-c", BOOT],
            "cwd": "/",
            "env": ["container=lab", "TERM=dumb"],
            "user": {"uid": 0, "gid": 0},
            "capabilities": dict.fromkeys(("bounding", "effective", "permitted"), capabilities),
        },
        "mounts": [
            {"destination": path, "type": kind, "source": source, "options": options.split(",")}
            for path, kind, source, options in mounts
        ],
        "linux": {
            "uidMappings": ids,
            "gidMappings": ids,
            "cgroupsPath": f"{LAB_ID}/{name}",  # relative, so within the limits of whoever started the lab
            "rootfsPropagation": "rslave",  # volumes are attached from outside
            "namespaces": [{"type": each} for each in NAMESPACES],
        },
    }
