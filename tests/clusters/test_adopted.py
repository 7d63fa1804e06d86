"""A kubeadm cluster that the collection did not set up is adopted, rolled onto new machines and upgraded."""

import base64

import pytest
import yaml
from support.clusters import SANDBOX, cluster_site
from support.guests import KUBE
from support.runs import build, eventually, ids, roll

from .by_hand import set_up
from .kills import kill_rolls


@pytest.fixture
def site():
    with cluster_site() as site:
        yield site


def adopt(site):
    """Returns the definition, with what its comments ask for filled in."""
    dest = site.desk.home / "k.yml"
    asked = {"capo_cluster_name": "k", "capo_adopt_dest": str(dest), "capo_cluster_ssh_user": "debian"}
    output = site.playbook("adopt", asked, "--private-key", site.key, env=site.desk.env)
    assert "would still find" not in output, output
    print(dest.read_text())
    written = {name.removeprefix("capo_cluster_"): value for name, value in yaml.safe_load(dest.read_text()).items()}
    written["kubernetes"] |= {key: SANDBOX[key] for key in ("download_url", "ignore_preflight_errors")}
    return written | {"ssh_private_key_file": str(site.key), "node_timeout": 300}


def with_version(wanted, version):
    return wanted | {"kubernetes": wanted["kubernetes"] | {"version": version}}


def check_carried_over(site, plane, version="1.34.3"):
    site.check_whole(plane, ["k-md-0-0"])
    assert site.nodes()["k-md-0-0"]["metadata"]["labels"]["team"] == "shop"
    assert site.get("-n", "kube-system", "daemonset/own-cni")["metadata"]["generation"] == 1
    assert site.sh("k-md-0-0", "ls /etc/cni/net.d") == "10-own.conflist"
    assert "--housekeeping-interval=11s" in site.sh("k-md-0-0", "cat /var/lib/kubelet/kubeadm-flags.env")
    assert "--event-ttl=2h" in site.sh(plane[-1], "cat /etc/kubernetes/manifests/kube-apiserver.yaml")
    assert site.versions() == {version}


def test_it_is_adopted_and_its_worker_is_replaced_on_its_own_pod_network(site):
    made = set_up(site, control_plane=1)
    manifest, extra = "/etc/kubernetes/manifests/kube-scheduler.yaml", "    - --profiling=false"
    made.on("k-control-plane-x7k2p", f"sed -i 's/^    - kube-scheduler$/&\\n{extra}/' {manifest}")
    asked = {"name": "k", "dest": "k.yml", "ssh_user": "debian", "ssh_private_key_file": str(site.key)}
    assert "kube-scheduler has --profiling" in site.fails("adopt", **asked, check_mode=True)
    made.on("k-control-plane-x7k2p", f"sed -i '/^{extra}$/d' {manifest}")
    wanted = adopt(site)
    assert {each["name"] for each in build(site, wanted)["changes"]} <= {"coredns"}
    site.kubectl("-n", "kube-system", "create", "secret", "generic", "cloud-config", "--from-literal=cloud.conf=theirs")
    controller = {"cloud_controller": {"application_credential": {"id": "an-id", "secret": "a-secret"}}}
    for given, installed in ((controller, 1), ({"cloud_controller": False}, 0)):  # and no storage, which it did without
        site.kubernetes(**wanted | {"kubernetes": wanted["kubernetes"] | given}, actions=["builtins"])
        assert len(site.get("-n", "kube-system", "daemonsets", "--selector=capo.infra/builtin")["items"]) == installed
    assert base64.b64decode(site.get("-n", "kube-system", "secret/cloud-config")["data"]["cloud.conf"]) == b"theirs"
    roll(site, wanted | {"replace_machines": ["k-md-0-0"]})
    check_carried_over(site, ["k-control-plane-x7k2p"], "1.33.4")


@pytest.mark.variation
def test_it_is_adopted_backed_up_and_rolled_onto_machines_of_a_newer_version_through_kills(site):
    set_up(site, control_plane=2)
    with site.writer() as writer:
        wanted = adopt(site)
        assert {each["name"] for each in build(site, wanted)["changes"]} <= {"coredns"}
        assert roll(site, wanted)["stages"] == []
        archive = site.desk.home / "k.tar.gz"
        assert site.kubernetes(**wanted, actions=["backup"], backup_path=str(archive))["backup"]["version"] == "1.33.4"

        wanted = with_version(wanted, "1.34.3") | {"image": KUBE["image"], "only_pools": ["control-plane", "md-0"]}
        kill_rolls(site, wanted, whole_sweep=False)
        site.play("rolling_update", wanted)

    check_carried_over(site, ["k-control-plane-0", "k-control-plane-1"])
    assert site.lost_writes(writer) == set()
    print(f"{len(writer.acknowledged)} writes")


@pytest.mark.variation
def test_it_is_given_back_adopted_again_upgraded_in_place_and_then_rolled(site):
    def marks():
        annotations = [key for node in site.nodes().values() for key in node["metadata"]["annotations"]]
        return [each for each in (*annotations, *site.kubectl("get", "-A", "configmaps").split()) if "capo" in each]

    made = set_up(site, control_plane=3)
    with site.writer() as writer:
        adopt(site)
        assert marks()
        site.adopt(name="k", undo=True, ssh_user="debian", ssh_private_key_file=str(site.key))
        assert (marks(), site.info()["clusters"]) == ([], [])
        (site.desk.home / "k.yml").unlink()

        wanted = with_version(adopt(site), "1.34.3")
        site.play("rolling_update", wanted)
        assert ids(site) == {name: each.id for name, each in made.servers.items()}
        eventually(lambda: site.versions() == {"1.34.3"})
        site.play("rolling_update", wanted | {"image": KUBE["image"]})

    check_carried_over(site, [f"k-control-plane-{index}" for index in range(3)])
    assert site.lost_writes(writer) == set()
    print(f"{len(writer.acknowledged)} writes, and the longest gap was {writer.longest_gap:.1f} s")
