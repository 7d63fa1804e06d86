"""Installs the peers' tools, once."""

import shutil
import subprocess
import sys

from .layout import BIN, WORK

ANSIBLE_WHEEL = "ansible==15.0.0"  # carries openstack.cloud 2.6.0; older ones fail on our openstacksdk
TOFU_PACKAGES = ("opentofu=1.11.5", "terraform-provider-openstack=1.31.0")


class Unavailable(Exception):
    """A contender's tools cannot be had."""


def openstack_cloud():
    """Returns a collections path that holds only openstack.cloud."""
    target = WORK / "collections"
    if not installed(target, ANSIBLE_WHEEL):
        wheel = WORK / "wheel"
        # The wheel asks for a newer Python than the one collection that we take from it needs.
        options = ["--python", sys.executable, "--python-version", "3.13", "--no-deps", "--target", wheel]
        install(target, BIN / "uv", "pip", "install", "--quiet", *options, ANSIBLE_WHEEL)
        shutil.copytree(wheel / "ansible_collections/openstack", target / "ansible_collections/openstack")
        shutil.rmtree(wheel)
        (target / ".installed").write_text(ANSIBLE_WHEEL)
    return target


def opentofu():
    """Returns the prefix that holds bin/tofu and the provider's mirror, plugins/."""
    target, wanted = WORK / "tofu", " ".join(TOFU_PACKAGES)
    if not installed(target, wanted):
        options = ["--yes", "--quiet", "--prefix", target, "--override-channels", "--channel", "conda-forge"]
        install(target, "micromamba", "create", *options, *TOFU_PACKAGES)
        (target / ".installed").write_text(wanted)
    return target


def installed(target, wanted):
    stamp = target / ".installed"
    return stamp.exists() and stamp.read_text() == wanted


def install(target, program, *arguments):
    if not shutil.which(program):
        raise Unavailable(f"{program} is not installed")
    shutil.rmtree(target, ignore_errors=True)  # other versions, or an interrupted install
    done = subprocess.run([program, *arguments], stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        raise Unavailable(f"{program} failed: {' '.join(done.stderr.split())[-400:]}")
