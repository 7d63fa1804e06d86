"""A lab leaves nothing on the machine, however its guests' agent ends."""

import os
import subprocess
from pathlib import Path

import pytest
from labcloud.guests.places import CACHE
from support.driver import ROOT
from support.guests import site_with_guests
from support.runs import eventually

SANDBOX = ROOT / "tests/sandbox"
PYTHON = Path(os.environ.get("LAB_VENV", CACHE / "venv"), "bin/python")
# A second lab with only an agent, which follows the first one's Neutron.
BOOT = """
import sys
from labcloud import control, layout, processes
from labcloud.guests import lifecycle, link, places

layout.HOME.mkdir()
control.create(None)
lifecycle.start()
link.agent().add(sys.argv[1], "debian-12", None, [], (1, 2048))
link.agent().tell(sys.argv[1], "write_config_drive", {"empty": b""})
link.agent().tell(sys.argv[1], "start")
print(processes.runs("guests"), places.LAB_ID, places.DISKS)
"""
SHOW_THE_MACHINE = """
    cat /proc/mounts /proc/sys/net/ipv4/ip_forward /proc/sys/net/bridge/* /proc/sys/vm/overcommit_memory
    ip -brief link; ip route show table all | sed 's/expires.*//'; ip netns"""
ONLY_CGROUP_2 = [
    "unshare",
    "--mount",
    "--cgroup",  # or the mount would set the options of the machine's own hierarchy
    "sh",
    "-ec",
    'umount -Rl /sys/fs/cgroup; mount -t cgroup2 none /sys/fs/cgroup; "$@"',
    "-",
]


def output(*command, env=None):
    return subprocess.run(command, env=env, stdout=subprocess.PIPE, text=True, check=True).stdout


def cgroups_of(lab):
    return [path for path, _, _ in os.walk("/sys/fs/cgroup") if lab in path]


def processes_in(namespace):
    return output("ps", "-e", "-o", "pidns=,comm=").count(namespace)


@pytest.mark.parametrize(
    "prefix", [[], pytest.param(ONLY_CGROUP_2, marks=pytest.mark.variation)], ids=["own cgroups", "cgroup 2"]
)
def test_down_after_a_crash_leaves_nothing(tmp_path_factory, prefix):
    with site_with_guests() as site:
        home = tmp_path_factory.mktemp("lab") / "home"
        env = os.environ | {"LAB_HOME": str(home), "PYTHONPATH": str(SANDBOX)}
        network, _ = site.network()
        site.sdk.network.create_port(network_id=network.id, device_id=network.id)
        before = output("sh", "-c", SHOW_THE_MACHINE)
        try:
            pid, lab, disks = output(*prefix, PYTHON, "-c", BOOT, network.id, env=env).split()
            console = Path(disks, "servers", network.id, "console.log")
            eventually(lambda: b"Reached target basic.target" in console.read_bytes())
            namespace = str(Path(f"/proc/{pid}/ns/pid_for_children").stat().st_ino)
            assert processes_in(namespace) >= 4  # the agent, and the network's daemons
            assert cgroups_of(lab)
            assert output("sh", "-c", SHOW_THE_MACHINE) == before
            os.kill(int(pid), 9)
        finally:
            output(SANDBOX / "lab", "down", env=env)
        eventually(lambda: processes_in(namespace) == 0)
        assert cgroups_of(lab) == []
        assert [each for each in (home, Path(disks)) if each.exists()] == []
        assert output("sh", "-c", SHOW_THE_MACHINE) == before
