"""Where the guests' parts are, and the numbers that they share."""

import hashlib
import os
from pathlib import Path

from ..layout import HOME

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "labcloud"
BUILT = CACHE / "guests"  # by images/build
# Tells this lab's cgroups and disks from those of another.
LAB_ID = f"labcloud-{hashlib.sha256(bytes(HOME)).hexdigest()[:8]}"
# Beside the images, since a disk starts as hard links to one.
DISKS = CACHE / LAB_ID
# Exists only in the agent's mount namespace.
RUN = Path("/run/lab")
SOCKET = HOME / "guests.sock"
WHY_NOT = HOME / "guests.why-not"
CHANGED = HOME / "network.changed"

ROOT_ID = 100000  # the id that a guest's root has on this machine
IMAGE_PROPERTY = "lab_guest"
# image: its overlay layers, the topmost first
IMAGES = {
    "debian-12": ("stock",),
    "debian-12-kube-1.33": ("kube-1.33", "runtime", "stock"),
    "debian-12-kube-1.34": ("kube-1.34", "runtime", "stock"),
}
VIRTUAL_IMAGE = "debian-13-vm"  # by vm/build

MIRROR = "192.0.2.1"  # on every network's bridge
BEHIND_A_PROXY = "behind-a-proxy"  # a network's tag
TO_THE_FRONT = "front-"  # a network's tag, with the port of a `tls_front`
PROXY_LOGIN, REGISTRY_LOGIN = ("lab", "p@ss:of the/proxy"), ("pull", 'the "registry\'s" $word')
PROXY_LOG = HOME / "proxy.log"


def volume_folder(volume_id: str) -> Path:
    return DISKS / "volumes" / volume_id
