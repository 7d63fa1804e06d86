"""Checks of the sandbox's own log, faults, switches and fronts. Not named test_*: see docs/sandbox.md."""

import time
from concurrent.futures import ThreadPoolExecutor

import openstack
import pytest
from keystoneauth1 import exceptions
from labcloud import fronts
from labcloud.client import Project


@pytest.fixture
def project():
    made = Project.create()
    made.timing(boot=0, volume=0)
    yield made
    made.calm()
    made.purge()
    assert made.census() == {}


def connect(target, **options):
    return openstack.connect(load_yaml_config=False, load_envvars=False, auth=target.auth, **options)


def post_network(cloud):
    return cloud.network.post("/networks", json={"network": {"name": "n"}}, connect_retries=0)


def list_everywhere(cloud):
    lists = cloud.compute.servers, cloud.network.networks, cloud.block_storage.volumes, cloud.image.images
    return [list(items()) for items in (*lists, cloud.load_balancer.load_balancers)]


@pytest.mark.parametrize("interface", ["public", "internal"])
def test_log_holds_only_the_projects_gated_requests(project, interface):
    other = Project.create(user=project)
    other.fault(".", 503, times=-1)
    cloud = connect(project, interface=interface)
    list_everywhere(cloud)
    log = project.requests()
    assert {entry["service"] for entry in log} == {"keystone", "nova", "neutron", "cinder", "glance", "octavia"}
    assert {entry["interface"] for entry in log if entry["service"] != "keystone"} == {interface}
    list_everywhere(other.sdk)
    assert other.census() == {}
    assert other.requests() == []
    post_network(cloud)
    assert [(entry["path"], entry["status"]) for entry in project.writes()] == [("/v2.0/networks", 201)]


def test_faults(project):
    cloud, pattern = connect(project), "neutron POST /v2.0/networks$"

    def made():
        return len(project.census("networks").get("networks", ()))

    fault = project.fault(pattern, "429:3", skip=1)
    assert post_network(cloud).status_code == 201
    assert post_network(cloud).headers["Retry-After"] == "3"
    assert (made(), fault.fired) == (1, 1)
    project.fault(pattern, "lose-reply")
    assert (post_network(cloud).status_code, made()) == (504, 2)
    project.fault(pattern, "drop-reply")
    with pytest.raises((exceptions.ConnectFailure, openstack.exceptions.SDKException)):
        post_network(cloud)
    assert made() == 3
    fault = project.fault(pattern, "late:1.5")
    assert (post_network(cloud).status_code, made()) == (504, 3)
    fault.wait()
    assert made() == 4
    fault = project.fault(pattern, "hold")
    with ThreadPoolExecutor() as pool:
        reply = pool.submit(post_network, cloud)
        fault.wait()
        time.sleep(0.2)
        assert (made(), reply.done()) == (5, False)
        fault.clear()
        assert reply.result().status_code == 201
    project.requests()
    project.fault(pattern, 401)
    post_network(cloud)
    assert [entry["status"] for entry in project.requests() if entry["method"] == "POST"] == [401, 201, 201]


def test_missing_services_and_extensions(project):
    missing = ["trunk", "standard-attr-tag", "port-security"]
    project.switch(no_cinder=True, no_octavia=True, no_extensions=missing, nova_max="2.53")
    cloud = connect(project)
    types = {entry["type"] for entry in cloud.service_catalog}
    assert types == {"identity", "image", "placement", "network", "compute"}
    assert not {item.alias for item in cloud.network.extensions()} & set(missing)
    network = post_network(cloud).json()["network"]
    assert not {"tags", "port_security_enabled"} & set(network)
    assert cloud.network.get("/trunks").status_code == 404
    assert cloud.network.put(f"/networks/{network['id']}/tags/a").status_code == 404
    assert cloud.network.get("/networks?tags=a").status_code == 400
    port = {"network_id": network["id"], "port_security_enabled": False}
    assert cloud.network.post("/ports", json={"ports": [port]}).status_code == 400
    assert cloud.compute.get_endpoint_data().max_microversion == (2, 53)
    asked = {"2.53": 200, "2.54": 406, "latest": 200}
    assert {version: cloud.compute.get("/servers", microversion=version).status_code for version in asked} == asked


def test_hidden_and_soft_deleted_servers_and_kept_addresses(project):
    cloud = connect(project)
    image, flavor = cloud.image.find_image("ubuntu-24.04"), cloud.compute.find_flavor("m1.small")
    server = cloud.compute.create_server(name="a", image_id=image.id, flavor_id=flavor.id, networks="none")
    cloud.compute.wait_for_server(server, interval=0.2)
    project.switch(hide_servers=["a"], soft_delete=True, keep_floating_ips=True)
    assert list(cloud.compute.servers()) == []
    cloud.compute.delete_server(server)
    cloud.compute.wait_for_server(cloud.compute.get_server(server.id), "SOFT_DELETED", interval=0.2, wait=20)
    assert project.census()["servers"][0]["status"] == "SOFT_DELETED"
    cloud.compute.delete_server(server, force=True)
    cloud.compute.wait_for_delete(server, interval=0.2, wait=20)
    address = cloud.network.create_ip(floating_network_id=cloud.network.find_network("public").id)
    assert cloud.network.delete(f"/floatingips/{address.id}").status_code == 403


def test_pages_and_quotas(project):
    cloud = connect(project)
    network = post_network(cloud).json()["network"]
    cloud.network.post("/ports", json={"ports": [{"network_id": network["id"]}] * 101})
    assert len(list(cloud.network.ports())) == len(project.census()["ports"]) == 101
    project.stock_quotas()
    project.quota(network=1, load_balancer=2, volumes=3, key_pairs=4)
    assert post_network(cloud).status_code == 409
    assert cloud.load_balancer.get_quota(project.id).load_balancers == 2
    assert cloud.block_storage.get_limits().absolute.max_total_volumes == 3
    limits = cloud.compute.get("/limits").json()["limits"]["absolute"]
    assert (limits["maxServerGroupMembers"], limits["maxTotalKeypairs"]) == (10, 4)
    project.grant_admin()
    assert list(project.sdk.compute.hypervisors())


def test_all_traffic_passes_the_tls_front(project):
    with fronts.tls_front(project, client_cert=True) as front:
        for options in ({}, {"cacert": front.ca_cert}):
            with pytest.raises((exceptions.ClientException, openstack.exceptions.SDKException)):
                connect(front, **options).authorize()
        list_everywhere(connect(front, cacert=front.ca_cert, cert=front.client_cert, key=front.client_key))
        assert len(front.seen) == len(project.requests()) > 6


def test_all_traffic_passes_the_proxy(project, monkeypatch):
    with fronts.http_proxy() as proxy, fronts.tls_front(project) as front:
        for name, value in proxy.env.items():
            monkeypatch.setenv(name, value)
        list_everywhere(connect(project))
        project.census()
        assert len(proxy.seen) == len(project.requests()) > 6
        list_everywhere(connect(front, cacert=front.ca_cert))
        assert proxy.seen[-1]["method"] == "CONNECT"
