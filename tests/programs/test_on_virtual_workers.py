"""What needs a kernel and disks of its own: a pod on a Cinder volume, and kube-network-policies."""

import pytest
from labcloud.guests.places import VIRTUAL_IMAGE
from support.clusters import SANDBOX
from support.runs import eventually, ids
from support.traffic import workload

from .cloud import CONTAINER, site_with_a_cloud_controller


@pytest.fixture(scope="module")
def site():
    (overrides,) = (each for each in SANDBOX["kubeadm_config"] if each["kind"] == "KubeletConfiguration")
    pools = [
        {"name": "cp", "role": "control_plane", "size": 1, "kubelet": overrides, "template": {"user_data": CONTAINER}},
        {"name": "w", "size": 1, "template": {"image": VIRTUAL_IMAGE, "config_drive": True}},
    ]
    pools = [each | {"availability_zones": ["az1"]} for each in pools]
    others = [each for each in SANDBOX["kubeadm_config"] if each is not overrides]
    kubernetes = {"kubeadm_config": others, "network_policy": None}
    with site_with_a_cloud_controller(pools, kubernetes, node_timeout=900) as site:
        site.play("cluster", site.wanted)
        site.look()
        yield site


def run(site, name, script, **spec):
    deployment = workload("Deployment", name, script)
    deployment["spec"]["replicas"] = 1
    deployment["spec"]["template"]["spec"] |= spec
    if "volumes" in spec:
        deployment["spec"]["template"]["spec"]["containers"][0]["volumeMounts"] = [
            {"name": "data", "mountPath": "/data"}
        ]
    site.kubectl("create", "-f-", body=deployment)
    eventually(lambda: site.get(f"deployment/{name}")["status"].get("readyReplicas"), 600)


def test_a_policy_blocks_a_pod_until_it_is_deleted(site):
    run(site, "web", "exec /bin/busybox httpd -f -p 8080 -h /etc")
    run(site, "client", "exec /bin/busybox sleep inf")
    address = site.get("pods", "--selector=app=web")["items"][0]["status"]["podIP"]

    def reaches():
        fetching = ("/bin/busybox", "timeout", "4", "/bin/busybox", "wget", "-qO-", f"http://{address}:8080/hostname")
        return site.try_kubectl("exec", "deployment/client", "--", *fetching).stdout.startswith("web-")

    eventually(reaches)
    policy = {"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": "deny"}}
    site.kubectl("create", "-f-", body=policy | {"spec": {"podSelector": {}}})
    eventually(lambda: not reaches())
    assert not reaches()
    site.kubectl("delete", "networkpolicy/deny")
    eventually(reaches)


def test_verify_writes_to_a_claim_gets_a_balancer_and_leaves_nothing(site):
    checks = site.act(site.wanted, "verify")["checks"]
    assert {each["name"] for each in checks if each["passed"]} > {"claims", "balancers", "metrics", "network-policy"}
    assert [(each["name"], each["subject"]) for each in checks if not each["passed"]] == []
    assert site.project.census("volumes", "loadbalancers") == {}


def test_a_pod_writes_to_a_volume_which_is_detached_before_its_server_goes(site):
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    site.kubectl(
        "create",
        "-f-",
        body={"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": claim},
    )
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    run(site, "writer", "echo written >/data/note; exec /bin/busybox sleep inf", volumes=volumes)
    assert site.sh("k-w-0", "cat /var/lib/kubelet/plugins/kubernetes.io/csi/*/*/globalmount/note") == "written"
    (volume,) = site.held("volumes").values()
    assert [each["server_id"] for each in volume["attachments"]] == [ids(site)["k-w-0"]]

    assert not site.act(site.wanted, "drain", machines=["k-w-0"])["warnings"]
    assert [each["status"] for each in site.held("volumes").values()] == ["available"]
