"""What changes in place, what needs a new server, and what is not ours to touch."""

import time

import pytest
from labcloud.client import admin
from support.driver import KEY
from support.steps import addresses, converge, floating, lone, pairs, wait_until


@pytest.mark.variation
def test_what_the_user_drops_goes_and_what_others_added_stays(op):
    op.network()
    net, nova = op.sdk.network, op.sdk.compute
    one, two, theirs = (net.create_security_group(name=name).id for name in ("one", "two", "theirs"))
    server = op.instance(**lone(metadata={"a": "1", "b c": "2"}, tags=["x", "y z"], pod_cidrs=["100.64.0.0/16"]))
    server, port = server["machine"]["id"], op.held("ports")["node-0"]
    assert port["security_groups"] == [net.find_security_group("default").id]
    nova.set_server_metadata(server, theirs="1")
    nova.put(f"/servers/{server}/tags/theirs", microversion="2.53")
    net.put(f"/ports/{port['id']}/tags/theirs")
    more_pairs = [*port["allowed_address_pairs"], {"ip_address": "100.99.0.0/24"}]
    net.update_port(port["id"], security_groups=[*port["security_groups"], theirs], allowed_address_pairs=more_pairs)

    def state():
        held, port = op.held("servers")["node"], op.held("ports")["node-0"]
        assert held["id"] == server
        assert set(port["tags"]) == set(held["tags"])
        metadata = {key: value for key, value in held["metadata"].items() if not key.startswith("capo:")}
        return metadata, set(held["tags"]), set(port["security_groups"]), pairs(port)

    changed = {"metadata": {"a": "9", "d": ""}, "tags": ["x", "w"], "pod_cidrs": ["100.65.0.0/16"]}
    converge(op, "instance", **lone(**changed, security_groups=["one", "two"]))
    assert state() == (
        {"a": "9", "d": "", "theirs": "1"},
        {"x", "w", "theirs"},
        {one, two, theirs},
        {"100.65.0.0/16", "100.99.0.0/24"},
    )
    op.unchanged("instance", name="node")

    converge(op, "instance", **lone(metadata={}, tags=[], pod_cidrs=[], security_groups=[]))
    assert state() == ({"theirs": "1"}, {"theirs"}, {theirs}, {"100.99.0.0/24"})


@pytest.mark.variation
def test_parts_removed_by_hand_are_put_back(op):
    op.network()
    net = op.sdk.network
    group = net.create_security_group(name="web").id
    ports = [{"network": "own", "trunk": True}, {"network": "own"}]
    machine = lone(ports=ports, security_groups=["web"], metadata={"a": "1"}, tags=["x"])
    server = op.instance(**machine)["machine"]["id"]
    ports = op.held("ports")
    net.update_port(ports["node-0"]["id"], security_groups=[])
    op.sdk.compute.delete_server_metadata(server, ["a"])
    op.sdk.compute.delete(f"/servers/{server}/tags/x", microversion="2.53")
    for port in ports.values():  # the sandbox, like Open vSwitch, deletes no trunk of a bound port
        op.sdk.compute.delete_server_interface(port["id"], server)
    wait_until(lambda: not any(net.get_port(port["id"]).device_id for port in ports.values()))
    net.delete_trunk(op.held("trunks")["node-0"]["id"])
    net.delete_port(ports["node-1"]["id"])

    converge(op, "instance", **machine)
    held = op.held("servers")["node"]
    assert (held["id"], held["metadata"]["a"], held["tags"]) == (server, "1", ["x"])
    assert [(port["device_id"], port["security_groups"]) for port in op.held("ports").values()] == [
        (server, [group])
    ] * 2
    assert list(op.held("trunks")) == ["node-0"]


def test_drift_is_reported_and_mended_only_on_request(op):
    op.network(routed=True)
    op.network("other", "10.8.0.0/24")
    nova = op.sdk.compute
    group = nova.create_server_group(name="spread", policy="soft-anti-affinity")
    nova.create_keypair(name="mine", public_key=KEY)
    machine = lone(
        user_data="#one",
        availability_zone="az1",
        floating_ip=True,
        provider_id_style="gardener",
        data_volumes=[{"name": "d", "size": 1, "delete_on_termination": True}],
    )
    before = op.instance(**machine)["machine"]
    changes = {
        "image": "ubuntu-26.04",
        "flavor": "m1.medium",
        "user_data": "#two",
        "key_name": "mine",
        "availability_zone": "az2",
        "root_volume": {"size": 5},
        "networks": [{"network": "own"}, {"network": "other"}],
        "server_group": "spread",
        "config_drive": True,
        "scheduler_hints": {"rack": "r1"},
    }
    result = op.unchanged("instance", **machine | changes)
    assert sorted(result["machine"]["drift"]) == sorted(changes)
    assert result["machine"]["needs_update"]
    assert "replace: true" in " ".join(result["warnings"])
    assert op.unchanged("instance", **machine, ssh_public_key=KEY)["machine"]["drift"] == ["ssh_public_key"]
    ignoring = op.unchanged("instance", **machine | changes, ignore_drift=list(changes), replace=True)
    assert (ignoring["machine"]["drift"], ignoring["warnings"]) == ([], [])

    by_id = {
        "image": op.sdk.image.find_image("ubuntu-24.04").id,
        "flavor": nova.find_flavor("m1.small").id,
        "networks": [{"network": before["ports"][0]["network_id"]}],
        "user_data": "#one\n",
    }
    assert op.unchanged("instance", **machine | by_id, replace=True)["machine"]["drift"] == []

    omitted = {"provider_id_style": None, "floating_ip": None, "data_volumes": None}
    after = converge(op, "instance", **machine | changes | omitted, replace=True)["machine"]
    server, port, volumes = op.held("servers")["node"], op.held("ports")["node-0"], op.held("volumes")
    assert server["id"] == after["id"] != before["id"]
    assert (server["flavor"]["original_name"], server["key_name"]) == ("m1.medium", "mine")
    assert (server["OS-EXT-AZ:availability_zone"], server["config_drive"]) == ("az2", "True")
    assert volumes["node-root"]["volume_image_metadata"]["image_name"] == "ubuntu-26.04"
    assert nova.get_server_group(group.id).member_ids == [server["id"]]
    assert addresses(port) == [before["private_ip"]]
    assert floating(op) == {before["floating_ip"]: port["id"]}
    assert volumes["node-d"]["id"] == before["volumes"][0]["id"]
    assert volumes["node-d"]["attachments"][0]["server_id"] == server["id"]
    assert after["provider_id"] == before["provider_id"].replace(before["id"], after["id"])
    assert after["drift"] == []

    nova.stop_server(server["id"])
    nova.wait_for_server(nova.get_server(server["id"]), "SHUTOFF", interval=0.3)
    stopped = op.unchanged("instance", **machine | changes, replace=True)["machine"]
    assert (stopped["status"], stopped["healthy"], stopped["needs_update"]) == ("SHUTOFF", False, False)
    retyped = machine | changes | {"root_volume": {"size": 5, "type": "ssd"}}
    assert op.unchanged("instance", **retyped)["machine"]["drift"] == ["root_volume"]

    admin().compute.reset_server_state(server["id"], "error")
    broken = op.unchanged("instance", **machine | changes)
    assert (broken["machine"]["status"], broken["machine"]["needs_update"]) == ("ERROR", True)
    assert "are in ERROR" in " ".join(broken["warnings"])


@pytest.mark.variation
def test_only_the_newest_image_outdates_a_machine(op):
    op.network()

    def upload():
        formats = {"disk_format": "raw", "container_format": "bare"}
        return op.sdk.image.create_image("nightly", data=b"x" * 512, allow_duplicates=True, **formats)

    old = upload()
    op.instance(**lone(image="nightly"))
    time.sleep(1)  # Glance tells time in whole seconds
    new = upload()
    op.unchanged("instance", **lone(image="nightly"), replace=True)
    message = op.refused("instance", **lone("second", image="nightly"))
    assert old.id in message
    assert new.id in message
    newest = op.unchanged("instance", **lone(image={"name": "nightly", "newest": True}))
    assert newest["machine"]["drift"] == ["image"]

    for image in (old, new):
        op.sdk.image.delete_image(image)
    assert op.unchanged("instance", **lone(image="nightly"), replace=True)["machine"]["drift"] == []
