"""A Kubernetes cluster that a release built, and a backup that it wrote, are whole under today's code."""

import shutil

import pytest
from support.clusters import OF_THE_LAST_RELEASE, cluster_site, with_programs
from support.releases import RELEASES, released
from support.runs import build, ids, roll, variables

pytestmark = pytest.mark.long


@pytest.mark.parametrize("version", [each for each in RELEASES if each != "0.1.0"])  # that one installed none
def test_it_is_not_outdated_and_is_restored_from_that_releases_backup(version):
    with cluster_site() as site:
        pools = [{"name": "cp", "role": "control_plane", "size": 1}, {"name": "w", "size": 1, "labels": {"team": "a"}}]
        more = {"ssh_private_key_file": str(site.key), "backup_path": str(site.desk.home / "k.tar.gz")}
        wanted = site.definition("debian-12-kube-1.33", pools, {"version": "1.33.4"}, api={"vip": True}, **more)
        wanted["kubernetes"] = OF_THE_LAST_RELEASE | {"version": "1.33.4"}
        its_own = {"env": with_programs(site.desk) | released(version)}
        site.playbook("cluster", variables(wanted), **its_own)
        site.look()
        site.kubectl("create", "configmap", "before", "--from-literal=text=kept")
        servers = ids(site)

        # It left both of CoreDNS's pods on one node, no host key in the cloud, kubelets that wait for no disk, and
        # routes that nothing keeps.
        site.kubectl("-n", "kube-system", "rollout", "status", "deployment/coredns")
        no_console = site.project.fault("nova POST /v2.1/servers/.*/action", 403, times=1000)  # known_hosts has them
        assert {each["name"] for each in build(site, wanted)["changes"]} - {"coredns"} == servers.keys()
        no_console.clear()
        assert all("capo:host_key" in each["metadata"] for each in site.held("servers").values())
        assert "mountpoint" in site.sh("k-cp-0", "systemctl cat kubelet")
        assert "SubState=running" in site.sh("k-w-0", "systemctl show capo-routes")
        assert site.dns_nodes() == {"k-cp-0", "k-w-0"}
        assert (roll(site, wanted | {"only_pools": ["cp", "w"]})["stages"], ids(site)) == ([], servers)
        site.kubectl("create", "secret", "generic", "old", "--from-literal=text=readable")
        site.playbook("backup", variables(wanted), **its_own)

        # One whole roll hardens it, and rotates its keys.
        admin, token = (
            shutil.copy(site.kubeconfig, site.desk.home / "leaked"),
            site.kubectl("create", "token", "default"),
        )
        site.play("rolling_update", wanted | {"rotate": "authorities, service_account_key, encryption_key"})
        site.check_rotated(admin, token.strip(), b"k8s:enc:identity:v1:none", ["k-cp-0"])
        assert (roll(site, wanted)["stages"], ids(site)) == ([], servers)

        site.delete_by_hand(servers["k-cp-0"])
        with pytest.raises(AssertionError, match=r"etcd has lost its quorum.*capo\.infra\.restore"):
            build(site, wanted)
        out_of_reach = [{"name": "gone", "manifests": ["http://127.0.0.1:1/gone.yaml"]}]
        site.play("restore", wanted | {"kubernetes": wanted["kubernetes"] | {"addons": out_of_reach}})
        site.kubectl("create", "configmap", "writable")
        site.check_whole(["k-cp-0"], ["k-w-0"])
        assert site.get("configmap/before")["data"] == {"text": "kept"}
        assert (ids(site)["k-w-0"], site.nodes()["k-w-0"]["metadata"]["labels"]["team"]) == (servers["k-w-0"], "a")
        assert {each["passed"] for each in site.kubernetes(**wanted, actions=["verify"])["checks"]} == {True}
