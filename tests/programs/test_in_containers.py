"""The real cloud controller, Cinder CSI and metrics-server, on guests that are containers."""

import base64
import configparser
import copy
import json
import time

import pytest
import requests
from clusters import nights
from support.runs import build, eventually, ids, killed_before, restore, roll
from support.traffic import workload

from .cloud import CONTAINER, credentials, site_with_a_cloud_controller

UNINITIALIZED = "node.cloudprovider.kubernetes.io/uninitialized"


@pytest.fixture(scope="module")
def site():
    template = {"user_data": CONTAINER}
    pools = [
        {"name": "cp", "role": "control_plane", "size": 1, "template": template, "availability_zones": ["az1"]},
        {"name": "w", "size": 1, "template": template, "availability_zones": ["az2"]},
    ]
    with site_with_a_cloud_controller(pools, {}) as site:
        site.host["lease_seconds"], site.wanted["backup_path"] = 6, str(site.desk.home / "k.tar.gz")
        site.output = site.play("cluster", site.wanted, "-vvv")
        site.look()
        yield site


def login(site):
    settings = configparser.ConfigParser()
    settings.read_string(
        base64.b64decode(site.get("-n", "kube-system", "secret/cloud-config")["data"]["cloud.conf"]).decode()
    )
    return [json.loads(settings["Global"][f"application-credential-{each}"]) for each in ("id", "secret")]


def serves_a_page(site, name):
    site.kubectl("expose", "deployment/web", f"--name={name}", "--type=LoadBalancer", "--port=8080")
    (ingress,) = eventually(lambda: site.get(f"service/{name}")["status"]["loadBalancer"].get("ingress"), 180)
    session = requests.Session()
    session.trust_env = False

    def page():
        try:
            return session.get(f"http://{ingress['ip']}:8080/hostname", timeout=5).text
        except requests.RequestException:
            return ""

    assert ingress["ip"].startswith("127.")
    return eventually(page).startswith("web-")


def volume_for(site, name):
    """With no pod, since a container takes no disk."""
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    metadata = {"name": name, "annotations": {"volume.kubernetes.io/selected-node": "k-w-0"}}
    site.kubectl(
        "create", "-f-", body={"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": claim}
    )
    volume = eventually(lambda: site.get(f"pvc/{name}")["spec"].get("volumeName"), 180)
    return site.held("volumes")[volume]


def test_nodes_are_initialised_with_a_restricted_credential_and_have_metrics(site):
    for node in site.nodes().values():
        assert node["metadata"]["labels"]["node.kubernetes.io/instance-type"] == "m1.medium"
        assert UNINITIALIZED not in json.dumps(node["spec"])
    (id_, secret), held = login(site), credentials(site)
    assert (list(held), held[id_].unrestricted, secret in site.output) == ([id_], False, False)
    eventually(lambda: site.try_kubectl("top", "nodes").stdout.count("Mi") == 2)
    assert build(site, site.wanted)["stages"] == []


def test_a_service_gets_a_balancer_and_a_claim_a_volume(site):
    site.kubectl("create", "-f-", body=workload("Deployment", "web", "exec /bin/busybox httpd -f -p 8080 -h /etc"))
    assert serves_a_page(site, "web")
    volume = volume_for(site, "data")
    assert (volume["availability_zone"], volume["size"]) == ("az2", 1)


@pytest.mark.parametrize("strike", [nights.put_in_error, nights.delete_the_server])
def test_a_volume_follows_its_pod_when_a_pass_replaces_the_server(site, strike):
    """The pod never starts, since a container takes no disk, but Nova attaches the volume all the same."""
    name = strike.__name__.replace("_", "-")
    volume, spec = volume_for(site, name), nights.pod_spec("10m")
    spec["volumes"] = [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]
    spec["containers"][0]["volumeMounts"] = [{"name": "data", "mountPath": "/data"}]
    nights.deploy(site, name, spec)

    def is_on_the_worker():
        return [each["server_id"] for each in site.held("volumes")[volume["name"]]["attachments"]] == [
            ids(site)["k-w-0"]
        ]

    eventually(is_on_the_worker)
    start = time.monotonic()
    nights.check_healing(site, site.wanted | {"healing": {"after": 5}}, "k-w-0", strike, ["Replace"])
    eventually(is_on_the_worker, 120)  # Kubernetes alone would take six minutes
    print(f"attached again {time.monotonic() - start:.0f} s after the fault")
    site.kubectl("delete", f"deployment/{name}")


def test_no_program_lacks_a_permission(site):
    denied = site.sh(
        "k-cp-0", """grep '"code":403' /var/log/kubernetes/audit/audit.log | grep :serviceaccount: || true"""
    )
    events = map(json.loads, denied.splitlines())
    assert {(each["user"]["username"], each["verb"], each["requestURI"]) for each in events} == set()


def test_the_credential_is_rotated_through_kills_and_a_restore_makes_a_new_one(site):
    site.act(site.wanted, "backup")
    old, passed = login(site)[0], []
    wanted = site.wanted | {"rotate": ["cloud_credential"]}
    while step := killed_before(site, lambda step: step not in passed, lambda: roll(site, wanted)):
        passed.append(step)
    print(f"killed before {len(passed)} steps: {passed}")
    assert list(credentials(site)) == [login(site)[0]] != [old]
    assert volume_for(site, "later")

    restore(site, site.wanted | {"force": True})
    assert login(site)[0] != old
    build(site, site.wanted)
    assert list(credentials(site)) == [login(site)[0]]
    assert serves_a_page(site, "restored")


def test_it_follows_a_cloud_with_ovn_and_one_without_octavia_or_a_zone(site):
    site.kubectl("delete", "service/restored")
    site.project.switch(providers=["ovn"])
    build(site, site.wanted)
    assert serves_a_page(site, "on-ovn")
    assert site.held("loadbalancers")["kube_service_k_default_on-ovn"]["provider"] == "ovn"

    site.project.switch(no_octavia=True)
    wanted = copy.deepcopy(site.wanted)
    wanted["pools"].append(wanted["pools"][1] | {"name": "far", "availability_zones": ["az3"]})  # which Cinder lacks
    build(site, wanted)
    assert site.nodes()["k-far-0"]["metadata"]["labels"]["node.kubernetes.io/instance-type"] == "m1.medium"
    volume = volume_for(site, "anywhere")
    assert "nodeAffinity" not in site.get(f"pv/{volume['name']}")["spec"]
    site.project.calm()


def test_destroy_removes_the_balancers_and_the_credential_and_keeps_the_data(site):
    volumes = ids(site, "volumes")
    output = site.play("destroy", site.wanted | {"purge_volumes": True})
    assert (list(site.project.census()), ids(site, "volumes"), credentials(site)) == (["volumes"], volumes, {})
    assert "default/data (1 GiB" in output
