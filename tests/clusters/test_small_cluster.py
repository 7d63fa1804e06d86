"""A cluster on a VIP grows through a killed run, shrinks to one control-plane machine, and is mended there."""

import base64

import pytest
import yaml
from support.clusters import SANDBOX, as_if_not_ours, cluster_site
from support.guests import KUBE
from support.runs import build, eventually, ids, killed_after, roll

from .kills import kill_when

pytestmark = pytest.mark.variation  # test_mishaps.py kills a build, and test_upkeep.py changes etcd's members

PLANE = ["k-cp-0", "k-cp-1"]


@pytest.fixture(scope="module")
def site():
    with cluster_site() as site:
        site.host["lease_seconds"] = 6
        site.image, site.settings = "debian-12-kube-1.33", {"version": "1.33.4"}
        build(site, definition(site, 1, 1))
        yield site


def definition(site, control_plane, workers, kubernetes=None, **more):
    """At the version that the cluster has been brought to."""
    pools = [{"name": "cp", "role": "control_plane", "size": control_plane}, {"name": "w", "size": workers}]
    given = {"api": {"vip": True}, "ssh_private_key_file": str(site.key)} | more
    return site.definition(site.image, pools, site.settings | (kubernetes or {}), **given)


def test_a_run_killed_during_a_control_plane_join_is_finished_by_the_next(site):
    wanted = definition(site, 2, 1)
    assert kill_when(site, wanted, "k-cp-1", "/etc/kubernetes/manifests/etcd.yaml") == "joining"
    site.sh("k-cp-1", "pkill -KILL -x kubeadm")
    assert len(site.etcd_members()) == 2
    build(site, wanted)
    assert site.ready_nodes() == [*PLANE, "k-w-0"]
    assert site.etcd_members() == PLANE


def test_an_upgrade_with_a_new_image_replaces_the_machines(site):
    site.image, site.settings, servers = KUBE["image"], {"version": "1.34.3"}, ids(site)
    with site.writer() as writer:
        roll(site, definition(site, 2, 1))
    site.check_whole(PLANE, ["k-w-0"])
    assert site.lost_writes(writer) == set()
    assert [name for name, id_ in ids(site).items() if id_ == servers[name]] == ["k-bastion"]
    assert site.versions() == {"1.34.3"}
    print(f"the longest gap was {writer.longest_gap:.1f} s")


def test_a_deleted_bastion_and_a_deleted_node_object_are_put_back(site):
    wanted = definition(site, 2, 1)
    site.delete_by_hand(site.machines["k-bastion"]["id"])
    build(site, wanted)
    site.kubectl("delete", "node", "k-w-0")
    build(site, wanted)
    site.look()
    assert site.ready_nodes() == [*PLANE, "k-w-0"]


def test_a_control_plane_node_registers_with_its_taint_and_gets_its_role_back(site):
    labels = site.nodes()["k-cp-1"]["metadata"]["labels"]
    site.kubectl("delete", "node", "k-cp-1")
    site.sh("k-cp-1", "systemctl restart kubelet")
    node = eventually(lambda: site.nodes().get("k-cp-1"))
    assert {"key": "node-role.kubernetes.io/control-plane", "effect": "NoSchedule"} in node["spec"]["taints"]
    build(site, definition(site, 2, 1))
    assert site.nodes()["k-cp-1"]["metadata"]["labels"] == labels
    site.check_whole(PLANE, ["k-w-0"])


def test_the_vip_moves_to_where_the_api_server_is_healthy(site):
    def holders():
        return [name for name in PLANE if f" {site.seen['api_private_address']}/" in site.sh(name, "ip address")]

    (holder,) = holders()
    site.sh(holder, "systemctl stop kubelet; pkill -KILL -x kube-apiserver")
    eventually(lambda: holders() == [name for name in PLANE if name != holder])
    assert eventually(lambda: site.kubectl("get", "--raw=/readyz")) == "ok"
    site.sh(holder, "systemctl start kubelet")


def test_the_control_plane_grows_to_three_and_shrinks_with_only_a_kubeconfig(site):
    build(site, definition(site, 3, 1))
    site.check_whole([*PLANE, "k-cp-2"], ["k-w-0"])

    with as_if_not_ours(site):
        site.play("cluster", definition(site, 2, 1, force=True, kubeconfig=str(site.kubeconfig)) | {"kubernetes": None})
    build(site, definition(site, 2, 1))  # with only a kubeconfig, nothing spreads DNS
    site.check_whole(PLANE, ["k-w-0"])


def test_the_control_plane_shrinks_to_one(site):
    build(site, definition(site, 1, 1, force=True))
    site.check_whole(["k-cp-0"], ["k-w-0"])


def test_new_settings_reach_the_api_server_and_the_kubelets(site):
    provider = {"aescbc": {"keys": [{"name": "one", "secret": base64.b64encode(b"k" * 32).decode()}]}}
    encryption = {"apiVersion": "apiserver.config.k8s.io/v1", "kind": "EncryptionConfiguration"}
    encryption["resources"] = [{"resources": ["secrets"], "providers": [provider, {"identity": {}}]}]
    site.sh("k-cp-0", "mkdir /etc/sealed; cat >/etc/sealed/keys.yaml", yaml.safe_dump(encryption))
    api_server = {
        "extraArgs": [{"name": "encryption-provider-config", "value": "/etc/sealed/keys.yaml"}],
        "extraVolumes": [{"name": "sealed", "hostPath": "/etc/sealed", "mountPath": "/etc/sealed"}],
    }
    more = [{"kind": "ClusterConfiguration", "apiServer": api_server}, {"kind": "KubeletConfiguration", "maxPods": 60}]
    roll(site, definition(site, 1, 1, {"encrypt_secrets": False}))
    site.settings["kubeadm_config"] = [*SANDBOX["kubeadm_config"], *more]
    roll(site, definition(site, 1, 1))
    assert [node["status"]["capacity"]["pods"] for node in site.nodes().values()] == ["60", "60"]
    site.kubectl("create", "secret", "generic", "sealed", "--from-literal=text=readable")
    assert "k8s:enc:aescbc:v1:one" in site.sh("k-cp-0", "grep -rhao 'k8s:enc:[a-z0-9:]*' /var/lib/etcd")
    assert roll(site, definition(site, 1, 1))["stages"] == []


def test_a_lone_control_plane_is_replaced_through_a_backup_even_if_the_run_is_killed(site):
    wanted, old = definition(site, 1, 1, replace_machines=["k-cp-0"]), ids(site)["k-cp-0"]
    with pytest.raises(AssertionError, match=r"the API will be down.*capo_cluster_force and capo_cluster_backup_path"):
        roll(site, wanted)
    allowed = {"force": True, "backup_path": str(site.desk.home / "k.tar.gz")}
    with site.writer() as writer:
        killed_after(site, "DELETE /v2.1/servers/", lambda: roll(site, wanted | allowed))
        roll(site, definition(site, 1, 1, **allowed))
    site.check_whole(["k-cp-0"], ["k-w-0"])
    assert ids(site)["k-cp-0"] != old
    assert site.lost_writes(writer) == set()
    assert base64.b64decode(site.get("secret/sealed")["data"]["text"]) == b"readable"


def lose_the_apis_addresses(site):
    before = site.seen
    (port,) = (
        each
        for each in site.held("ports").values()
        if each["fixed_ips"][0]["ip_address"] == before["api_private_address"]
    )
    site.sdk.network.delete_ip(site.sdk.network.find_ip(before["api_address"]))
    site.sdk.network.delete_port(port["id"])
    site.sdk.network.create_port(network_id=port["network_id"], fixed_ips=port["fixed_ips"], name="squatter")


def test_a_roll_follows_the_api_to_a_new_address_and_name(site):
    wanted = definition(site, 1, 1, api={"vip": True, "dns_name": "new.example.org"})
    address = site.seen["api_private_address"]
    lose_the_apis_addresses(site)
    build(site, wanted)
    roll(site, wanted)
    site.check_whole(["k-cp-0"], ["k-w-0"])
    assert site.kubectl("--tls-server-name=new.example.org", "get", "--raw=/readyz") == "ok"
    assert address != site.seen["api_private_address"]
    assert site.seen["api_private_address"] in site.sh("k-w-0", "grep server: /etc/kubernetes/kubelet.conf")
    assert roll(site, wanted)["stages"] == []
