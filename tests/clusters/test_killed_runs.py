"""A cluster on a VIP, whose every kubeadm run is cut short once. It is driven in-process."""

import multiprocessing

import pytest
from support.clusters import cluster_site
from support.guests import KUBE
from support.runs import build, eventually, roll

PLANE = ["k-cp-0", "k-cp-1"]


@pytest.fixture(scope="module")
def site():
    with cluster_site() as site:
        site.host["lease_seconds"] = 6
        yield site


def definition(site, control_plane, workers, **more):
    pools = [{"name": "cp", "role": "control_plane", "size": control_plane}, {"name": "w", "size": workers}]
    return site.definition(KUBE["image"], pools, api={"vip": True}, ssh_private_key_file=str(site.key), **more)


def kill_when(site, wanted, name, path):
    """Kills a run and its kubeadm, as a power cut would, once kubeadm has written a file on a machine."""
    run = multiprocessing.get_context("fork").Process(target=build, args=(site, wanted))
    run.start()
    try:
        eventually(lambda: site.held("servers").get(name, {}).get("status") == "ACTIVE", 180)
        site.look()
        site.sh(name, f"until test -e {path}; do sleep 0.05; done; pkill -STOP -x kubeadm")
    finally:
        run.kill()
        run.join()
    return site.sh(name, "cut -d' ' -f2 /var/lib/capo/progress")


def test_a_run_killed_during_init_is_finished_by_the_next(site):
    wanted = definition(site, 1, 0)
    assert kill_when(site, wanted, "k-cp-0", "/var/lib/etcd/member/wal") == "initialising"
    site.sh("k-cp-0", "pkill -KILL -x kubeadm")
    build(site, wanted)
    assert site.ready_nodes() == ["k-cp-0"]
    assert eventually(site.etcd_members) == ["k-cp-0"]


def test_a_run_killed_during_a_control_plane_join_is_finished_by_the_next(site):
    wanted = definition(site, 2, 0)
    assert kill_when(site, wanted, "k-cp-1", "/etc/kubernetes/manifests/etcd.yaml") == "joining"
    site.sh("k-cp-1", "pkill -KILL -x kubeadm")
    assert len(site.etcd_members()) == 2
    build(site, wanted)
    assert site.ready_nodes() == PLANE
    assert site.etcd_members() == PLANE


def test_a_run_killed_during_a_workers_join_is_finished_by_the_next(site):
    wanted = definition(site, 2, 1)
    assert kill_when(site, wanted, "k-w-0", "/etc/kubernetes/bootstrap-kubelet.conf") == "joining"
    site.sh("k-w-0", "pkill -KILL -x kubeadm")
    build(site, wanted)
    assert site.ready_nodes() == [*PLANE, "k-w-0"]
    assert site.etcd_members() == PLANE
    assert build(site, wanted)["stages"] == []


def test_a_roll_replaces_a_worker_and_refuses_the_control_plane(site):
    wanted, old = definition(site, 2, 1, flavor="m1.medium", force=True), site.nodes()["k-w-0"]
    with pytest.raises(AssertionError, match="cannot yet take a machine out of a control plane"):
        roll(site, wanted)
    roll(site, wanted | {"only_pools": ["w"]})
    site.look()
    assert site.ready_nodes() == [*PLANE, "k-w-0"]
    assert (
        site.nodes()["k-w-0"]["spec"]["providerID"]
        == site.machines["k-w-0"]["provider_id"]
        != old["spec"]["providerID"]
    )


def test_a_deleted_bastion_and_a_deleted_node_object_are_put_back(site):
    wanted = definition(site, 2, 1)
    site.delete_by_hand(site.machines["k-bastion"]["id"])
    build(site, wanted)
    site.kubectl("delete", "node", "k-w-0")
    build(site, wanted)
    site.look()
    assert site.ready_nodes() == [*PLANE, "k-w-0"]


def test_the_vip_moves_to_where_the_api_server_is_healthy(site):
    def holders():
        return [name for name in PLANE if f" {site.seen['api_private_address']}/" in site.sh(name, "ip address")]

    (holder,) = holders()
    site.sh(holder, "systemctl stop kubelet; pkill -KILL -x kube-apiserver")
    eventually(lambda: holders() == [name for name in PLANE if name != holder])
    assert eventually(lambda: site.kubectl("get", "--raw=/readyz")) == "ok"
