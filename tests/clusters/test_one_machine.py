"""Clusters whose API is their one control-plane machine, and what must stop `kubeadm init`."""

import base64
import configparser
import re

import pytest
from support.clusters import SANDBOX, cluster_site, taints
from support.runs import build, eventually, ids, roll

from .breakages import BREAK_RUNC, MEND_RUNC, UNINITIALIZED

CONTROL_PLANE = {"name": "cp", "role": "control_plane", "size": 1}
OWN_CLUSTER = "#!/bin/sh\nsleep 3\nkubeadm init phase certs ca --kubernetes-version 1.33.4\n"


@pytest.fixture
def site():
    with cluster_site() as site:
        yield site


def definition(site, pools, kubernetes=None, **more):
    """With no bastion."""
    wanted = site.definition("debian-12-kube-1.33", pools, {"version": "1.33.4"} | (kubernetes or {}), **more)
    wanted["machine_defaults"]["floating_ip"] = True
    access = {"ssh_user": "debian", "ssh_private_key_file": str(site.key), "security": {"ssh_cidrs": ["127.0.0.0/8"]}}
    return wanted | access | {"bastion": None} | more


def failure(site, wanted):
    with pytest.raises(AssertionError) as raised:
        build(site, wanted)
    return str(raised.value)


def test_init_waits_for_every_control_plane_machine_and_spares_the_users_own_cluster(site):
    late = {"name": "own", "role": "control_plane", "size": 1, "template": {"user_data": OWN_CLUSTER}}
    wanted = definition(site, [CONTROL_PLANE, late], api={"vip": True})
    assert "k-own-0 holds Kubernetes or etcd data that the collection did not put there" in failure(site, wanted)
    site.look()
    site.project.requests()
    assert "k-own-0 holds Kubernetes or etcd data" in failure(site, wanted)
    assert site.project.writes() == []
    assert site.sh("k-own-0", "cd /etc/kubernetes; find . -type f | sort").split() == ["./pki/ca.crt", "./pki/ca.key"]

    site.sh("k-own-0", "rm -r /etc/kubernetes; systemctl stop ssh")
    message = failure(site, wanted | {"node_timeout": 5})
    assert "kubeadm init was not run" in message
    assert "SSH from this controller to k-own-0" in message
    assert "Reached target cloud-init.target" in message  # from its console log
    assert site.sh("k-cp-0", "ls -d /etc/kubernetes/* /var/lib/capo/progress || true") == ""


@pytest.mark.variation
def test_it_names_a_failed_step_keeps_the_cloud_controllers_secret_and_never_starts_a_second_cluster(site):
    credential = {"id": "the-id", "secret": 'a "secret" \\ # word'}
    kubernetes = {"cloud_controller": {"application_credential": credential, "storage": False}}
    wanted = definition(site, [CONTROL_PLANE | {"taints": []}], kubernetes, api={"port": 8443})
    wanted["machine_defaults"].pop("floating_ip")  # the API's address leads there
    wanted["machine_defaults"]["user_data"] = "#!/bin/sh\nsystemd-run --unit squatter python3 -m http.server 10257\n"
    message = failure(site, wanted)
    assert "k-cp-0: kubeadm init failed" in message
    assert "[ERROR Port-10257]" in message

    site.look()
    site.sh("k-cp-0", f"systemctl stop squatter; {BREAK_RUNC}")
    impatient = {"kind": "InitConfiguration", "timeouts": {"controlPlaneComponentHealthCheck": "5s"}}
    settings = wanted["kubernetes"] | {"kubeadm_config": [*SANDBOX["kubeadm_config"], impatient]}
    message = failure(site, wanted | {"kubernetes": settings})
    assert re.search("(?s)kubeadm init failed.*The kubelet says: .*OCI runtime create failed", message)
    assert "crictl" not in message

    site.sh("k-cp-0", MEND_RUNC)
    message = failure(site, wanted | {"node_timeout": 15})  # no cloud controller runs
    assert f"k-cp-0 takes no pods, since it has the taint {UNINITIALIZED}. Only a cloud controller" in message
    assert site.ready_nodes() == ["k-cp-0"]
    node = site.nodes()["k-cp-0"]
    assert node["status"]["nodeInfo"]["kubeletVersion"] == "v1.33.4"
    assert taints(node) == {UNINITIALIZED}
    assert site.sh("k-cp-0", "ls /usr/local/bin; grep -c Written /etc/containerd/config.toml || true") == "0"
    settings = configparser.ConfigParser()
    settings.read_string(
        base64.b64decode(site.get("-n", "kube-system", "secret/cloud-config")["data"]["cloud.conf"]).decode()
    )
    assert settings["Global"]["application-credential-secret"] == r'"a \"secret\" \\ # word"'
    assert settings["LoadBalancer"]["subnet-id"] == f'"{site.seen["subnet_ids"][0]}"'
    assert "password" not in settings["Global"]
    # The sandbox has no image of the controller. So one of the user's own is played, which ours makes way for.
    site.kubectl("create", "deployment", "own", "--image=openstack-cloud-controller-manager:own", "--replicas=0")
    site.kubectl("taint", "node", "k-cp-0", f"{UNINITIALIZED}-")
    build(site, wanted)
    daemons = site.kubectl("-n", "kube-system", "get", "daemonsets", "--output=name")
    assert "kube-proxy" in daemons
    assert "cloud-controller" not in daemons
    site.check_rolled()
    assert build(site, wanted)["stages"] == []

    site.delete_by_hand(site.machines["k-cp-0"]["id"])
    assert "etcd has lost its quorum" in failure(site, wanted)
    assert site.held("servers") == {}


@pytest.mark.variation
def test_corrected_user_data_mends_a_cluster_that_could_not_start(site):
    def wanted(script):
        pools = [CONTROL_PLANE | {"template": {"user_data": f"#!/bin/sh\n{script}\n"}}, {"name": "w", "size": 1}]
        return definition(site, pools, api={"vip": True})

    assert "k-cp-0 fails its gate, since its cloud-init failed" in failure(site, wanted("exit 1"))
    roll(site, wanted("exit 0"))
    site.check_whole(["k-cp-0"], ["k-w-0"])


@pytest.mark.variation
def test_machines_from_before_kubernetes_are_replaced_only_once_they_were_seen_blank(site):
    wanted = definition(site, [CONTROL_PLANE, {"name": "w", "size": 1}], api={"vip": True})
    build(site, wanted | {"kubernetes": None})
    site.look()
    eventually(lambda: site.sh("k-cp-0", "systemctl is-active ssh"))
    site.sh("k-cp-0", "systemctl stop ssh")
    assert "kubeadm init was not run" in failure(site, wanted | {"node_timeout": 5})
    before, again = ids(site), wanted | {"replace_machines": ["k-cp-0"]}
    with pytest.raises(AssertionError, match="k-cp-0 stood before it was given, and cannot be reached by SSH"):
        roll(site, again)
    assert ids(site) == before

    site.sdk.compute.reboot_server(before["k-cp-0"], "HARD")
    eventually(lambda: site.sh("k-cp-0", "true") == "")
    roll(site, again)
    assert ids(site)["k-cp-0"] != before["k-cp-0"]
    site.check_whole(["k-cp-0"], ["k-w-0"])


@pytest.mark.variation
def test_a_bastion_that_forwards_nothing_and_a_mount_that_runs_nothing_are_named(site):
    noexec = "#!/bin/sh\nmount -t tmpfs -o noexec none /usr/local/bin\n"
    wanted = site.definition("debian-12", [CONTROL_PLANE | {"template": {"user_data": noexec}}])
    wanted |= {"ssh_private_key_file": str(site.key), "api": {"vip": True}}
    wanted["bastion"]["user_data"] = (
        "#!/bin/sh\necho AllowTcpForwarding no >>/etc/ssh/sshd_config; systemctl reload ssh\n"
    )
    assert "The sshd of the bastion k-bastion forwards no connection" in failure(site, wanted)

    wanted["bastion"]["user_data"] = False
    with pytest.raises(AssertionError, match="the mount option noexec on /usr/local/bin"):
        roll(site, wanted)
