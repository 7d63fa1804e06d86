"""The cluster from the stock image is upgraded, rolled, repaired and restored, while a client writes to it."""

import copy
import re
import stat
import time
from contextlib import contextmanager

import pytest
from ansible_collections.capo.infra.plugins.module_utils._model.versions import LAST_ETCD_PATCH
from labcloud.guests.places import BUILT
from support.clusters import as_if_not_ours
from support.driver import changed_count
from support.guests import KUBE
from support.runs import build, eventually, ids, killed_after, killed_before, patch, restore, roll
from support.traffic import Traffic
from support.updates import boots, offer_update, version_of

from .kills import kill_rolls

PLANE, WORKERS = ["k-cp-0", "k-cp-1", "k-cp-2"], ["k-w-0", "k-w-1"]
OUTAGE = 30  # seconds; a shorter gap may be this machine's own slowness, and is only printed


@pytest.fixture
def whole_sweep(request):
    return request.config.getoption("--whole-sweep")


def changed(site, **changes):
    site.wanted = copy.deepcopy(site.wanted) | {"ssh_private_key_file": str(site.key)}
    for key, change in changes.items():
        site.wanted[key] = site.wanted.get(key, {}) | change
    return site.wanted


def running_version(site):
    """The sweep upgrades the cluster on its way, and CI does not."""
    return site.nodes()["k-cp-0"]["status"]["nodeInfo"]["kubeletVersion"].removeprefix("v")


def check_service(site, writer, what):
    site.check_whole(PLANE, WORKERS)
    assert site.lost_writes(writer) == set()
    print(f"{what}: {len(writer.acknowledged)} writes, and the longest gap was {writer.longest_gap:.1f} s")


@contextmanager
def serving(site, what, linger=0):
    """A client writes to the API, and others in pods fetch a page, all through the work and for a while after."""
    with Traffic(site) as traffic:
        with site.writer() as writer:
            yield
        check_service(site, writer, what)
        visitors = site.get("pods", "--selector=app=visitor")["items"]
        assert {pod["spec"].get("nodeName") for pod in visitors} == set(WORKERS)  # none slips onto a new control plane
        time.sleep(linger)
    print(f"{what}: {traffic.fetched} pages, and the longest gap was {traffic.longest_gap:.1f} s")
    assert traffic.longest_gap < OUTAGE


@pytest.mark.variation  # test_company.py patches a smaller cluster
def test_a_patch_run_reboots_every_node_loses_no_write_and_outlives_a_kill_at_each_step(site):
    wanted, killed = changed(site), []
    for name in PLANE + WORKERS:
        offer_update(site, name, needs_a_reboot=True)
    before, site.host["lease_seconds"] = boots(site), 6

    def is_new(step):
        return re.sub(r"-\d", "", step) not in killed

    with serving(site, "patch"):
        while step := killed_before(site, is_new, lambda: patch(site, wanted)):
            killed.append(re.sub(r"-\d", "", step))
    print(f"killed before {len(killed)} steps: {killed}")
    assert {"k-cp: rebooting", "k-w: rebooting", "draining k-w", "k-cp: returning to service"} < set(killed)
    assert [name for name, boot in boots(site).items() if boot != before[name]] == PLANE + WORKERS
    assert {version_of(site, name, "lab-fix") for name in PLANE + WORKERS} == {"2"}
    assert patch(site, wanted)["stages"] == []


@pytest.mark.variation
def test_etcd_gets_the_patch_release_that_its_next_minor_version_needs(site, monkeypatch):
    """No registry here has etcd 3.6, or the very release that leads there, so the run ends after that step."""
    tag = max(each.name for each in BUILT.glob("registry/data/**/etcd/_manifests/tags/*"))
    kubernetes = changed(site)["kubernetes"]
    newer = {"kind": "ClusterConfiguration", "etcd": {"local": {"imageTag": "3.6.5-0"}}}
    wanted = site.wanted | {"kubernetes": kubernetes | {"version": "1.34.3"}}
    wanted["kubernetes"]["kubeadm_config"] = [*kubernetes["kubeadm_config"], newer]
    with pytest.raises(AssertionError, match=r"the nodes need the image registry.lab.test/etcd:3.5.32-0. Nothing was"):
        roll(site, wanted)
    monkeypatch.setitem(LAST_ETCD_PATCH, (3, 5), tag)
    with (
        site.writer() as writer,
        pytest.raises(AssertionError, match=r"k-cp-0: pulling its images failed(?s:.*)3\.6\.5"),
    ):
        roll(site, wanted)
    check_service(site, writer, "etcd's patch release")
    versions = (site.kubectl("-n", "kube-system", "exec", f"etcd-{name}", "--", "etcd", "--version") for name in PLANE)
    assert {each.split()[2] for each in versions} == {tag.removesuffix("-0")}


@pytest.mark.variation
def test_an_upgrade_in_place_loses_no_write_and_outlives_kills(site, whole_sweep):
    wanted, servers = changed(site, kubernetes={"version": "1.34.3"}), ids(site)
    site.project.requests()
    with pytest.raises(AssertionError, match="cannot skip a minor version"):
        roll(site, wanted | {"kubernetes": wanted["kubernetes"] | {"version": "1.35.0"}})
    assert site.project.writes() == []

    with serving(site, "upgrade", linger=120):
        kill_rolls(site, wanted, whole_sweep=whole_sweep)
        site.play("rolling_update", wanted)
        assert site.versions() == {"1.34.3"}
    site.check_proxy_rolled_last()
    assert ids(site) == servers
    assert roll(site, wanted)["stages"] == []


@pytest.mark.variation
def test_a_roll_of_every_machine_loses_no_write_and_outlives_kills(site, whole_sweep):
    wanted = changed(site, kubernetes={"version": "1.34.3"}, machine_defaults={"image": KUBE["image"]})
    servers, volumes = ids(site), ids(site, "volumes")
    with serving(site, "roll", linger=120):
        for request in ("DELETE /v2.1/servers/", "POST /v2.1/servers$") if whole_sweep else ():
            killed_after(site, request, lambda: roll(site, wanted))
        kill_rolls(site, wanted | {"only_pools": ["cp"]}, whole_sweep=whole_sweep)
        site.play("rolling_update", wanted)
    assert [name for name, id_ in ids(site).items() if id_ == servers[name]] == ["k-bastion"]
    assert ids(site, "volumes") == volumes
    assert site.sh("k-cp-1", "ls /volumes/vdb/etcd") == "member"


def test_a_member_is_replaced_through_a_kill_while_the_cluster_serves(site):
    version = running_version(site)
    wanted, servers = changed(site, kubernetes={"version": version}) | {"only_pools": ["cp"]}, ids(site)
    one, site.host["lease_seconds"] = wanted | {"replace_machines": ["k-cp-0"]}, 6
    with serving(site, "one member's replacement"):
        assert killed_before(site, lambda step: step == "k-cp-0: kubeadm join", lambda: roll(site, one))
        roll(site, wanted)
    assert [name for name, id_ in ids(site).items() if id_ != servers[name]] == ["k-cp-0"]


@pytest.mark.variation
def test_three_members_are_replaced_through_a_kill_while_the_cluster_serves(site):
    version = running_version(site)
    wanted, servers = changed(site, kubernetes={"version": version}), ids(site)
    wanted["pools"][0] |= {"generation": 1}
    wanted["pools"][0]["template"]["image"] = f"debian-12-kube-{version.rpartition('.')[0]}"
    with serving(site, "the control plane's roll"):
        kill_rolls(site, wanted | {"only_pools": ["cp"]}, whole_sweep=False)
        roll(site, wanted | {"only_pools": ["cp"]})
    assert sorted(name for name, id_ in ids(site).items() if id_ != servers[name]) == PLANE


@pytest.mark.variation
def test_certificates_are_renewed_on_request_while_the_api_serves(site):
    def serials():
        return {site.sh(name, "openssl x509 -noout -serial -in /etc/kubernetes/pki/apiserver.crt") for name in PLANE}

    before, kubeconfig = serials(), site.kubeconfig.read_text()
    with site.writer() as writer:
        site.play("rolling_update", changed(site) | {"renew_certificates": True})
    check_service(site, writer, "renewal")
    assert serials().isdisjoint(before)
    assert site.kubeconfig.read_text() != kubeconfig


def test_with_one_member_down_a_roll_takes_no_second_and_a_deleted_first_machine_is_repaired(site):
    version = running_version(site)
    image = f"debian-12-kube-{version.rpartition('.')[0]}"
    wanted = changed(site, kubernetes={"version": version}, machine_defaults={"image": image})
    site.sh("k-cp-0", "systemctl stop kubelet; pkill -KILL 'containerd-shim|kube-|^etcd'")  # or it takes a minute
    site.stop_by_hand(site.machines["k-cp-0"]["id"])
    servers = ids(site)
    with pytest.raises(AssertionError, match=r"k-cp-1 cannot be taken down, since .* k-cp-0 is down"):
        roll(site, wanted | {"replace_machines": ["k-cp-1"], "force": True})
    assert ids(site) == servers
    assert eventually(lambda: site.etcd_members(through="k-cp-1")) == PLANE

    site.delete_by_hand(servers["k-cp-0"])
    site.play("cluster", wanted)
    site.check_whole(PLANE, WORKERS)


@pytest.mark.variation  # tests/compatibility restores a lone control plane
def test_a_backup_brings_back_a_cluster_that_lost_its_whole_control_plane(site):
    archive = site.desk.home / "backups/k.tar.gz"
    wanted = changed(site) | {"backup_path": str(archive)}
    site.kubectl("create", "configmap", "before", "--from-literal=text=kept")
    site.play("backup", wanted)
    assert stat.S_IMODE(archive.stat().st_mode) == 0o600
    site.kubectl("create", "configmap", "after")
    with pytest.raises(AssertionError, match="The control plane is healthy"):
        restore(site, wanted)

    servers, workers = ids(site), {name: site.nodes()[name]["metadata"]["uid"] for name in WORKERS}
    for name in PLANE:
        site.delete_by_hand(servers[name])
    for volume in ids(site, "volumes").values():
        eventually(lambda volume=volume: site.sdk.block_storage.get_volume(volume).status == "available")
        site.sdk.block_storage.delete_volume(volume)
    eventually(lambda: not site.held("volumes"))
    site.project.requests()
    assert "capo.infra.restore" in site.play("cluster", wanted, fails=True)
    damaged = archive.with_name("damaged.tar.gz")
    damaged.write_bytes(archive.read_bytes()[:-100])
    with pytest.raises(AssertionError, match="is damaged"):
        restore(site, wanted | {"backup_path": str(damaged)})
    assert site.project.writes() == []

    assert changed_count(site.play("restore", wanted))
    site.check_whole(PLANE, WORKERS)
    assert site.get("configmap/before")["data"] == {"text": "kept"}
    assert "NotFound" in site.try_kubectl("get", "configmap/after").stderr
    assert {name: site.nodes()[name]["metadata"]["uid"] for name in WORKERS} == workers
    assert [ids(site)[name] for name in WORKERS] == [servers[name] for name in WORKERS]
    overrides = '--overrides={"spec": {"terminationGracePeriodSeconds": 1}}'
    site.kubectl("run", "afresh", "--image=registry.lab.test/busybox:latest", overrides)
    site.kubectl("wait", "pod/afresh", "--for=condition=Ready", "--timeout=90s")
    assert build(site, wanted)["stages"] == []


@pytest.mark.variation
def test_with_only_a_kubeconfig_a_deleted_machines_member_is_removed(site):
    kubeconfig = site.desk.home / "by address.yaml"
    kubeconfig.write_text(site.kubeconfig.read_text().replace("api.example.org", site.seen["api_address"]))
    pools = [{key: pool[key] for key in pool.keys() - {"labels", "taints"}} for pool in site.wanted["pools"]]
    site.delete_by_hand(ids(site)["k-cp-2"])
    with as_if_not_ours(site):
        site.play("cluster", site.wanted | {"kubernetes": None, "pools": pools, "kubeconfig": str(kubeconfig)})
    assert eventually(site.etcd_members) == PLANE[:2]
