"""Teardown works from marks alone, and spares all that is not ours."""

import pytest
from labcloud.client import Project
from support.driver import KEY, SMALL, Operator
from support.runs import build, destroy
from support.services import service_balancer

INSIDE = {"cidr": "10.6.0.0/24", "external_network": False}
DATA = {"data_volumes": [{"name": "etcd", "size": 1}]}


def test_foreign_things_survive_and_blockers_are_named(op):
    cluster = op.cluster(name="c", network={"cidr": "10.6.0.0/24"})["cluster"]
    template = SMALL | {"root_volume": {"size": 1}, "floating_ip": True}
    op.pool(name="w", cluster="c", size=2, template=template)
    servers, sdk = op.held("servers"), op.sdk
    op.delete_by_hand(servers["c-w-1"]["id"])
    port = sdk.network.create_port(name="theirs", network_id=op.network()[0].id)
    sdk.compute.create_server_interface(servers["c-w-0"]["id"], port_id=port.id)
    volume = sdk.block_storage.wait_for_status(
        sdk.block_storage.create_volume(name="pvc", size=1), "available", interval=0.3
    )
    attachment = {"volumeAttachment": {"volumeId": volume.id, "delete_on_termination": True}}
    sdk.compute.post(f"/servers/{servers['c-w-0']['id']}/os-volume_attachments", json=attachment, microversion="2.79")
    sdk.block_storage.wait_for_status(volume, "in-use", interval=0.3)
    balancer = sdk.load_balancer.create_load_balancer(name="kube_service_web", vip_subnet_id=cluster["subnet_ids"][0])
    sdk.load_balancer.wait_for_load_balancer(balancer.id, interval=0.3)
    assert "capo_cluster_purge_services=true would delete" in op.refused("cluster", name="c", state="absent")
    sdk.load_balancer.update_load_balancer(balancer, name="theirs")
    sdk.load_balancer.wait_for_load_balancer(balancer.id, interval=0.3)

    message = op.fails("cluster", name="c", state="absent")
    assert "the network c" in message
    assert balancer.id in message
    census = {kind: sorted(each["name"] for each in records) for kind, records in op.project.census().items()}
    assert "theirs" in census.pop("ports")
    assert census == {
        "volumes": ["pvc"],
        "networks": ["c", "own"],
        "subnets": ["c-ipv4", "own"],
        "loadbalancers": ["theirs"],
    }

    sdk.load_balancer.delete_load_balancer(balancer)
    sdk.load_balancer.wait_for_delete(balancer, interval=0.3)
    op.cluster(name="c", state="absent")
    assert (list(op.held("networks")), list(op.held("ports"))) == (["own"], ["theirs"])
    op.unchanged("cluster", name="c", state="absent")


def test_protection_locks_orphans_and_old_etcd_data(op):
    pools = [{"name": "cp", "role": "control_plane", "size": 1, "template": SMALL | DATA}]
    definition = {"name": "c", "network": INSIDE, "pools": pools}
    build(op, definition | {"protected": True})
    assert "is protected" in op.refused("cluster", name="c", state="absent")
    build(op, definition)  # saying nothing leaves it protected
    assert "is protected" in op.refused("cluster", name="c", state="absent")
    build(op, definition | {"protected": False})
    server = op.held("servers")["c-cp-0"]["id"]
    op.sdk.compute.lock_server(server)
    assert f"({server}) is locked" in op.refused("cluster", name="c", state="absent")
    op.sdk.compute.unlock_server(server)

    op.delete_by_hand(op.instance(name="extra", cluster="c", **SMALL, **DATA)["machine"]["id"])
    (cluster,) = op.info(cluster="c")["clusters"]
    assert [(each["kind"], each["name"]) for each in cluster["orphans"]] == [("port", "extra-0")]
    assert [each["name"] for each in cluster["kept_volumes"]] == ["extra-etcd"]
    op.playbook("cluster", {f"capo_cluster_{key}": value for key, value in (definition | {"prune": "true"}).items()})
    assert list(op.held("ports")) == ["c-cp-0-0"]
    etcd = op.held("volumes")["c-cp-0-etcd"]["id"]

    kept = op.cluster(name="c", state="absent")["kept_volumes"]
    assert [each["name"] for each in kept] == sorted(op.held("volumes")) == ["c-cp-0-etcd", "extra-etcd"]
    assert f"({etcd}) holds data of an earlier cluster" in op.refused("plan", **definition)
    build(op, definition | {"reuse_volumes": True})
    assert op.held("volumes")["c-cp-0-etcd"]["id"] == etcd
    assert op.held("volumes")["c-cp-0-etcd"]["status"] == "in-use"
    assert op.plan(**definition)["plan"] == []
    destroy(op, "c")
    assert op.project.census() == {}


@pytest.mark.variation
def test_two_clusters_with_a_pool_of_one_name(op):
    op.network()
    template = {"networks": [{"network": "own"}], **SMALL}
    for cluster in ("a", "a-nodes"):
        op.pool(name="nodes", cluster=cluster, size=1, template=template)
    members = op.unchanged("pool", name="nodes", cluster="a", size=1, template=template)["server_group"]["members"]
    assert [each["name"] for each in members] == ["a-nodes-0"]
    op.pool(name="nodes", cluster="a", state="absent")
    assert (list(op.held("servers")), list(op.held("server_groups"))) == (["a-nodes-nodes-0"], ["a-nodes/nodes"])


@pytest.mark.variation
def test_one_user_with_the_same_cluster_in_two_projects_and_admin_in_one(op):
    other = Operator(Project.create(user=op.project))
    op.project.grant_admin()
    pools = [{"name": "w", "size": 1, "policy": "soft-affinity", "template": SMALL | DATA}]
    for each in (other, op):
        build(each, {"name": "c", "ssh_public_key": KEY, "network": INSIDE, "pools": pools})
        if each is other:
            before = other.project.census()
    assert len(op.held("keypairs")) == 2
    destroy(op, "c")
    assert other.project.census() == before
    assert op.project.census() == {"keypairs": before["keypairs"]}


@pytest.mark.variation
def test_a_copy_of_a_marked_volume_is_refused_with_both_names(op):
    op.network()
    machine = {"name": "m", "networks": [{"network": "own"}], **SMALL, **DATA}
    op.instance(**machine)
    original = op.held("volumes")["m-etcd"]
    copy = op.sdk.block_storage.create_volume(name="restored", size=1, metadata=original["metadata"])
    for arguments in (machine, {"name": "m", "state": "absent", "purge_volumes": True}):
        message = op.refused("instance", **arguments)
        assert original["id"] in message
        assert copy.id in message


@pytest.mark.variation
def test_a_destroy_finishes_after_kubernetes_has_lived_there(op):
    cluster = op.cluster(name="c", network={"cidr": "10.6.0.0/24"})["cluster"]
    (node,) = op.pool(name="w", cluster="c", role="worker", size=1, template=SMALL)["server_group"]["members"]
    neutron, (subnet,) = op.sdk.network, cluster["subnet_ids"]
    neutron.update_router(
        cluster["router_id"], routes=[{"destination": "10.244.0.0/24", "nexthop": node["private_ip"]}]
    )
    group = neutron.create_security_group(name="lb-sg")
    remote = cluster["security_group_ids"]["worker"]
    neutron.create_security_group_rule(security_group_id=group.id, direction="ingress", remote_group_id=remote)
    neutron.update_port(node["ports"][0]["id"], security_groups=[group.id, remote])
    web = service_balancer(op, "web", subnet, node["private_ip"], cluster="kubernetes")
    text = "Floating IP for Kubernetes external service default/web from cluster c"
    neutron.create_ip(floating_network_id=neutron.find_network("public").id, port_id=web.vip_port_id, description=text)
    other = service_balancer(op, "other", subnet, "192.0.2.7")

    absent = {"name": "c", "state": "absent"}
    assert f"({web.id}), which capo_cluster_purge_services=true would delete" in op.refused("cluster", **absent)
    foretold = op.cluster(check_mode=True, **absent, purge_services=True)
    assert "The run would then fail, since this stays:" in foretold["summary"]
    assert "The security group lb-sg stays, and loses its rules that refer to c-worker." in foretold["warnings"]

    message = op.fails("cluster", **absent, purge_services=True)
    assert f"({other.id}), whose member 192.0.2.7 is no machine of the cluster" in message
    assert (list(op.held("loadbalancers")), op.held("floatingips")) == ([other.name], {})
    op.sdk.load_balancer.delete_load_balancer(other, cascade=True)
    op.sdk.load_balancer.wait_for_delete(other, interval=0.3)
    op.cluster(**absent)
    assert {kind: [each["name"] for each in held] for kind, held in op.project.census().items()} == {
        "security_groups": ["lb-sg"]
    }


@pytest.mark.variation
def test_on_the_users_network_only_the_clusters_own_services_are_purged(op):
    network, subnet = op.network()
    op.cluster(name="c", network={"network": "own"}, control_plane_size=0)
    (node,) = op.pool(name="w", cluster="c", size=1, template=SMALL)["server_group"]["members"]
    neighbour = op.sdk.network.create_port(network_id=network.id).fixed_ips[0]["ip_address"]
    for name, address in (("ours", node["private_ip"]), ("neighbours", neighbour), ("unknown", "10.9.0.254")):
        service_balancer(op, name, subnet.id, address)
    op.playbook("destroy", {"capo_cluster_name": "c"})
    assert sorted(op.held("loadbalancers")) == [f"kube_service_c_default_{name}" for name in ("neighbours", "unknown")]
    assert op.held("servers") == {}
