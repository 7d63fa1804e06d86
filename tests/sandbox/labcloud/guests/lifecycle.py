"""The guests' part in `lab up` and `lab down`."""

import fcntl
import hashlib
import os
import platform
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from .. import packages, processes
from .places import BUILT, CACHE, DISKS, LAB_ID, SOCKET, WHY_NOT

SANDBOX = Path(__file__).parents[2]
# program: its Debian packages. None of these starts a service.
PROGRAMS = {"runc": "runc", "ip": "iproute2", "sysctl": "procps", "ssh": "openssh-client"}
BUILD_PROGRAMS = {"mmdebstrap": "mmdebstrap debian-archive-keyring", "openssl": "openssl", "gcc": "gcc libc6-dev"}
VM_PROGRAMS = {
    "qemu-system-x86_64": "qemu-system-x86",
    "qemu-img": "qemu-utils",
    "genisoimage": "genisoimage",
    "mkfs.ext4": "e2fsprogs",
}
# Whatever runs under this leaves no process or mount behind.
APART = ("unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc")


class Unfit(Exception):
    """This machine cannot run guests."""


def check_machine() -> None:
    if os.geteuid():
        raise Unfit("they need root")
    if platform.machine() != "x86_64":
        raise Unfit("their images are for x86-64 only")
    if not Path("/proc/sys/net/bridge").exists():
        raise Unfit("the kernel module br_netfilter is not loaded")
    need(PROGRAMS)
    probe = "unshare --mount --net --pid --fork sh -c 'ip link add type veth && unshare --user true'"
    if (tried := subprocess.run(probe, shell=True, capture_output=True, text=True)).returncode:
        raise Unfit(f"namespaces cannot be made here: {tried.stderr.strip()}")


def need(programs: dict[str, str]) -> None:
    if missing := [name for name, package in programs.items() if not packages.find_or_install(name, package)]:
        raise Unfit(f"apt could not install {', '.join(missing)}")


def build(recipe: Path, target: Path, programs: dict[str, str]) -> None:
    files = sorted(each for each in recipe.rglob("*") if each.is_file())
    checksum = hashlib.sha256(b"".join(each.read_bytes() for each in files)).hexdigest()
    stamp = target / "recipe"
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / "guests.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # all labs share the cache
        if stamp.exists() and stamp.read_text() == checksum:
            return
        need(programs)
        print(f"lab: building the guests' images in {target}, which takes a few minutes, once", file=sys.stderr)
        shutil.rmtree(target, ignore_errors=True)
        target.mkdir()
        if subprocess.run([*APART, recipe / "build", BUILT, sys.executable], stdin=subprocess.DEVNULL).returncode:
            raise Unfit(f"their images could not be built; see {target / 'build.log'}")
        stamp.write_text(checksum)


def prepare_virtual_machines() -> None:
    need(VM_PROGRAMS)
    build(SANDBOX / "vm", BUILT / "vm", BUILD_PROGRAMS)


def start() -> None:
    try:
        check_machine()
        build(SANDBOX / "images", BUILT, BUILD_PROGRAMS)
    except Unfit as reason:
        WHY_NOT.write_text(str(reason))
        return
    processes.spawn("guests", SOCKET.exists, *APART, sys.executable, "-B", "-m", "labcloud.guests.agent")


def cgroups() -> list[Path]:
    """This lab's cgroups, each before its parent."""
    return [Path(path) for path, _, _ in os.walk("/sys/fs/cgroup", topdown=False) if LAB_ID in Path(path).parts]


def clean_up() -> None:
    """Remove what outlives the agent. A cgroup goes only when its last process has."""
    deadline = time.monotonic() + 60
    while left := cgroups():
        if time.monotonic() > deadline:
            sys.exit(f"lab: processes still run in {left[0]}")
        for cgroup in left:
            with suppress(OSError):
                cgroup.rmdir()
        time.sleep(0.1)
    shutil.rmtree(DISKS, ignore_errors=True)
