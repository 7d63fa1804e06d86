"""A guest's disks, which are folders. These paths are the agent's view of them."""

import os
import shutil
from pathlib import Path

from . import places
from .places import IMAGES, ROOT_ID, RUN
from .programs import run

# A guest's root could not pass through the folders above the cache, so the agent mounts it here.
CACHE = RUN / "cache"
BUILT, DISKS = CACHE / places.BUILT.name, CACHE / places.DISKS.name
# An overlay cannot hold the upper layers of containers, so these are folders beside it.
BESIDE_THE_OVERLAY = ("containerd", "kubelet")


def guest_folder(path: Path) -> Path:
    if not path.exists():
        path.mkdir(parents=True)
        os.chown(path, ROOT_ID, ROOT_ID)
    return path


def write_files(folder: Path, files: dict[str, bytes]) -> Path:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def volume(volume_id: str) -> Path:
    return guest_folder(CACHE / places.volume_folder(volume_id).relative_to(places.CACHE))


def mount_root(disk: Path, image: str, target: Path) -> dict[str, Path]:
    """Mount the image with the disk's changes over it. Returns the folders to bind into it."""
    store = BUILT / "stores" / IMAGES[image][0]
    if store.exists() and not (disk / "containerd").exists():
        # Links are quick and share the page cache. containerd changes no file but its databases.
        run("cp", "--archive", "--link", store, guest_folder(disk) / "containerd")
        for database in (disk / "containerd").glob("*/*.db"):
            run("cp", "--archive", "--remove-destination", store / database.relative_to(disk / "containerd"), database)
    layers = ":".join(str(BUILT / "layers" / each) for each in IMAGES[image])
    options = f"lowerdir={layers},upperdir={guest_folder(disk / 'upper')},workdir={guest_folder(disk / 'work')}"
    # Without `volatile`, each sync in a guest would flush this machine's whole disk.
    shutil.rmtree(disk / "work/work", ignore_errors=True)
    run("mount", "-t", "overlay", "overlay", "-o", f"{options},index=off,volatile", guest_folder(target))
    return {f"/var/lib/{name}": guest_folder(disk / name) for name in BESIDE_THE_OVERLAY}
