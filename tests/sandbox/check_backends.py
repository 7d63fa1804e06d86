"""Checks that a member can do on the pretend back ends what real ones allow. See docs/sandbox.md."""

import time
from concurrent.futures import ThreadPoolExecutor

import openstack
import pytest
from labcloud.client import Project


@pytest.fixture(scope="module")
def project():
    made = Project.create()
    made.timing(boot=0, volume=0)
    yield made
    made.purge()
    assert made.census() == {}


@pytest.fixture(scope="module")
def cloud(project):
    return openstack.connect(load_yaml_config=False, load_envvars=False, auth=project.auth)


@pytest.fixture(scope="module")
def subnet(cloud):
    net = cloud.network
    network = net.create_network(name="n")
    four = net.create_subnet(network_id=network.id, cidr="10.6.0.0/24", ip_version=4)
    modes = {"ipv6_ra_mode": "slaac", "ipv6_address_mode": "slaac"}
    six = net.create_subnet(network_id=network.id, cidr="fd00:6::/64", ip_version=6, **modes)
    router = net.create_router(external_gateway_info={"network_id": net.find_network("public").id})
    for each in (four, six):
        net.add_interface_to_router(router, subnet=each.id)
    return four


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.2)


def test_load_balancer(project, cloud, subnet):
    def call(method, path, body=None):
        return cloud.load_balancer.request(f"/lbaas/{path}", method, json=body, raise_exc=True)

    def settle():
        until(lambda: call("GET", path).json()["loadbalancer"]["provisioning_status"] == "ACTIVE")

    def members(*hosts):
        return [{"address": f"10.6.0.{host}", "protocol_port": 6443, "name": f"m{host}"} for host in hosts]

    monitor = {"type": "TCP", "delay": 5, "timeout": 3, "max_retries": 3}
    pool = {"name": "p", "protocol": "TCP", "lb_algorithm": "ROUND_ROBIN", "healthmonitor": monitor}
    listener = {"protocol": "TCP", "protocol_port": 6443, "allowed_cidrs": ["10.0.0.0/8"]}
    listener["default_pool"] = pool | {"members": members(5, 6)}
    body = {"loadbalancer": {"vip_subnet_id": subnet.id, "listeners": [listener]}}
    made = call("POST", "loadbalancers", body).json()["loadbalancer"]
    path = f"loadbalancers/{made['id']}"
    settle()
    public = cloud.network.find_network("public")
    cloud.network.create_ip(floating_network_id=public.id, port_id=made["vip_port_id"])
    listener_path = f"listeners/{made['listeners'][0]['id']}"
    assert call("GET", listener_path).json()["listener"]["allowed_cidrs"] == ["10.0.0.0/8"]
    change = {"allowed_cidrs": ["10.1.0.0/16", "10.2.0.0/16"], "timeout_client_data": 99000}
    call("PUT", listener_path, {"listener": change})
    settle()
    assert (change | {"provisioning_status": "ACTIVE"}).items() <= call("GET", listener_path).json()["listener"].items()
    members_path = f"pools/{made['pools'][0]['id']}/members"
    for wanted in (members(6, 7), [members(6)[0] | {"name": "renamed"}], []):
        call("PUT", members_path, {"members": wanted})
        settle()
        found = {(item["name"], item["provisioning_status"]) for item in call("GET", members_path).json()["members"]}
        assert found == {(item["name"], "ACTIVE") for item in wanted}
    call("DELETE", f"{path}?cascade=true")
    until(lambda: not project.census("loadbalancers"))
    assert cloud.network.find_port(made["vip_port_id"]) is None
    assert call("GET", "listeners").json()["listeners"] == call("GET", "pools").json()["pools"] == []


def test_server_with_trunk_and_volumes(cloud, subnet):
    nova, cinder = cloud.compute, cloud.block_storage

    def volume_is(volume, status, size):
        until(lambda: (now := cinder.get_volume(volume.id)).status == status and now.size == size)

    port = cloud.network.create_port(network_id=subnet.network_id)
    assert len(port.fixed_ips) == 2
    cloud.network.create_trunk(port_id=port.id)
    root = cinder.create_volume(size=1, image_id=cloud.image.find_image("ubuntu-24.04").id)
    data = cinder.create_volume(size=1)
    volume_is(root, "available", 1)
    disk = {"uuid": root.id, "source_type": "volume", "destination_type": "volume", "boot_index": 0}
    flavor = nova.find_flavor("m1.diskless")
    server = nova.create_server(
        name="s", flavor_id=flavor.id, networks=[{"port": port.id}], block_device_mapping=[disk]
    )
    nova.wait_for_server(server, interval=0.2)
    nova.create_volume_attachment(server, volume=data.id)
    for volume in (data, root):
        volume_is(volume, "in-use", 1)
        extend = {"os-extend": {"new_size": 2}}
        cinder.post(f"/volumes/{volume.id}/action", json=extend, microversion="3.42", raise_exc=True)
        volume_is(volume, "in-use", 2)
    nova.delete(f"/servers/{server.id}/os-volume_attachments/{data.id}", raise_exc=True)
    volume_is(data, "available", 2)
    nova.stop_server(server)
    until(lambda: nova.get_server(server.id).status == "SHUTOFF")
    nova.lock_server(server)
    assert nova.get_server(server.id).is_locked
    assert nova.delete(f"/servers/{server.id}").status_code == 409


def test_boot_and_disk_failures(project, cloud):
    faults = project.fault("boot bad$", "fail"), project.fault("disk bad$", "fail", times=-1)
    image, flavor = cloud.image.find_image("ubuntu-24.04"), cloud.compute.find_flavor("m1.small")
    server = cloud.compute.create_server(name="bad", image_id=image.id, flavor_id=flavor.id, networks="none")
    volume = cloud.block_storage.create_volume(name="bad", size=1)
    until(lambda: cloud.compute.get_server(server.id).status == "ERROR")
    until(lambda: cloud.block_storage.get_volume(volume.id).status == "error")
    assert all(fault.fired for fault in faults)


def test_stale_revision_is_refused(cloud):
    group = cloud.network.create_security_group(name="g")
    headers = {"If-Match": f"revision_number={group.revision_number}"}
    path = f"/security-groups/{group.id}"
    replies = [cloud.network.put(path, json={"security_group": {"description": t}}, headers=headers) for t in "ab"]
    assert [reply.status_code for reply in replies] == [200, 412]


def test_application_credential(project):
    secret = project.sdk.identity.create_application_credential(project.user_id, "c")
    auth = {"application_credential_id": secret.id, "application_credential_secret": secret.secret}
    auth["auth_url"] = project.auth["auth_url"]
    cloud = openstack.connect(
        load_yaml_config=False, load_envvars=False, auth_type="v3applicationcredential", auth=auth
    )
    assert cloud.current_project_id == project.id
    assert list(cloud.compute.flavors())


def test_a_member_keeps_its_own_roles_beside_the_admins_requests():
    def roles_of_a_new_member(_):
        made = Project.create()
        credential = made.sdk.identity.create_application_credential(made.user_id, "c")
        return tuple(sorted(role["name"] for role in credential.roles))

    with ThreadPoolExecutor(5) as pool:
        assert set(pool.map(roles_of_a_new_member, range(40))) == {("member", "reader")}
