"""A worker with its own kernel, cgroup v2, block devices and netplan. `make test-vm` runs it."""

import json
import time

import pytest
from labcloud.guests.places import VIRTUAL_IMAGE
from support.clusters import SANDBOX, cluster_site
from support.runs import eventually, ids
from support.updates import boots, offer_update, version_of

MOUNT = """#cloud-config
fs_setup: [{device: /dev/vdb, filesystem: ext4, label: data}]
mounts: [[LABEL=data, /data, ext4, "defaults,nofail"]]
"""


def play(site, playbook):
    start = time.monotonic()
    site.play(playbook, site.wanted)
    print(f"{playbook}: {time.monotonic() - start:.0f} s")


@pytest.fixture(scope="module")
def site():
    """Only the control plane, which is a container, gets the sandbox's settings for the kubelet."""
    with cluster_site() as site:
        (overrides,) = (each for each in SANDBOX["kubeadm_config"] if each["kind"] == "KubeletConfiguration")
        template = {"image": VIRTUAL_IMAGE, "user_data": MOUNT, "data_volumes": [{"name": "data", "size": 4}]}
        pools = [
            {"name": "cp", "role": "control_plane", "size": 1, "kubelet": overrides},
            {"name": "w", "size": 1, "template": template},
        ]
        others = [each for each in SANDBOX["kubeadm_config"] if each is not overrides]
        kubernetes = {"version": "1.33.4", "kubeadm_config": others}
        site.wanted = site.definition("debian-12-kube-1.33", pools, kubernetes, node_timeout=900)
        play(site, "cluster")
        site.look()
        yield site


def check_that_the_kubelet_came_after_its_disk(site):
    times = "systemctl show --value -p ActiveEnterTimestampMonotonic data.mount kubelet"
    mounted, started = map(int, site.sh("k-w-0", times).split())
    assert 0 < mounted < started
    assert site.sh("k-w-0", "findmnt -no SOURCE /data") == "/dev/vdb"


def test_it_joins_with_none_of_the_sandboxs_overrides(site):
    play(site, "verify")
    settings = json.loads(site.kubectl("get", "--raw=/api/v1/nodes/k-w-0/proxy/configz"))["kubeletconfig"]
    assert (settings["failSwapOn"], settings.get("featureGates"), settings["cgroupDriver"]) == (True, None, "systemd")
    assert site.sh("k-w-0", "stat -fc %T /sys/fs/cgroup; systemd-detect-virt").split() == ["cgroup2fs", "qemu"]
    check_that_the_kubelet_came_after_its_disk(site)


def test_its_pods_outlive_netplan(site):
    routes = "ip route show root 10.244.0.0/16 proto kernel"
    before = site.sh("k-w-0", routes)
    site.sh("k-w-0", "systemd-run --wait netplan apply")
    eventually(lambda: site.sh("k-w-0", routes) == before)
    play(site, "verify")


def test_a_volume_is_attached_and_detached_while_it_runs(site):
    volume, server = site.sdk.block_storage.create_volume(size=4), ids(site)["k-w-0"]
    site.sdk.block_storage.wait_for_status(volume)
    listing = "lsblk -dno SERIAL"
    site.sdk.compute.create_volume_attachment(server, volume=volume.id)
    eventually(lambda: volume.id[:20] in site.sh("k-w-0", listing))
    site.sdk.block_storage.wait_for_status(volume, "in-use")
    site.sdk.compute.delete_volume_attachment(server, volume.id)
    eventually(lambda: volume.id[:20] not in site.sh("k-w-0", listing))


def test_a_patch_run_reboots_it(site):
    offer_update(site, "k-w-0", needs_a_reboot=True)
    before = boots(site)
    play(site, "patch")
    assert [name for name, boot in boots(site).items() if boot != before[name]] == ["k-w-0"]
    assert version_of(site, "k-w-0", "lab-fix") == "2"
    check_that_the_kubelet_came_after_its_disk(site)
    play(site, "verify")


def test_it_is_upgraded_in_place(site):
    servers, site.wanted["kubernetes_version"] = ids(site), "1.34.3"
    play(site, "rolling_update")
    assert (site.versions(), ids(site)) == ({"1.34.3"}, servers)
    play(site, "verify")
