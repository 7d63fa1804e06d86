"""A machine that fails is undone, and nothing else is."""

import pytest
from support.driver import KEY, SMALL
from support.runs import build, killed_after

NETWORK = {"cidr": "10.6.0.0/24"}
DISKS = {"root_volume": {"size": 1}, "data_volumes": [{"name": "data", "size": 1}]}


def test_a_failed_machine_is_undone_across_calls_and_its_sibling_stays(op):
    template = SMALL | DISKS | {"trunk": True, "floating_ip": True}
    pools = [{"name": "cp", "role": "control_plane", "size": 2, "template": template}]
    definition = {"name": "c", "network": NETWORK, "api": {"load_balancer": True, "floating_ip": False}, "pools": pools}
    op.project.fault("boot c-cp-1$", "fail", times=-1)
    with pytest.raises(
        AssertionError, match=r"(?s)The server c-cp-1 failed: it went to ERROR: \w.*Undone: .*port c-cp-1-0"
    ):
        build(op, definition)
    assert list(op.held("servers")) == ["c-cp-0"]
    assert sorted(op.held("volumes")) == ["c-cp-0-data", "c-cp-0-root"]
    assert [name for name in op.held("ports") if name.startswith("c-cp")] == list(op.held("trunks")) == ["c-cp-0-0"]
    assert len(op.held("floatingips")) == 1
    (pool,) = op.sdk.load_balancer.pools()
    assert [member.name for member in op.sdk.load_balancer.members(pool)] == ["c-cp-0"]

    survivor = op.held("servers")["c-cp-0"]["id"]
    op.project.calm()
    build(op, definition)
    servers = op.held("servers")
    assert {name: each["status"] for name, each in servers.items()} == {"c-cp-0": "ACTIVE", "c-cp-1": "ACTIVE"}
    assert servers["c-cp-0"]["id"] == survivor


@pytest.mark.variation
def test_every_undo_is_tried_and_an_earlier_runs_volume_is_spared(op):
    op.network()
    machine = {"name": "m", "networks": [{"network": "own"}], "ssh_public_key": KEY, **SMALL}
    op.instance(**machine, data_volumes=DISKS["data_volumes"])
    op.instance(name="m", state="absent")
    kept = op.held("volumes")["m-data"]["id"]

    op.project.fault("disk m-root$", "fail", times=-1)
    op.project.fault("neutron DELETE /v2.0/ports", 403, times=-1)
    message = op.fails("instance", **machine, **DISKS)
    assert "The volume m-root failed: it went to error: " in message
    assert "Left behind, for the next run to take up: port m-0" in message
    assert [each["id"] for each in op.held("volumes").values()] == [kept]
    assert op.held("keypairs") == op.held("servers") == {}


@pytest.mark.variation
def test_on_failure_keep_leaves_it_and_the_next_run_makes_it_again(op):
    op.network()
    machine = {"name": "m", "networks": [{"network": "own"}], **SMALL, **DISKS}
    op.project.fault("boot m$", "fail", times=-1)
    assert "kept for inspection" in op.fails("instance", **machine, on_failure="keep")
    assert op.held("servers")["m"]["status"] == "ERROR"
    port, data = op.held("ports")["m-0"]["id"], op.held("volumes")["m-data"]["id"]

    op.project.calm()
    assert "failed to boot in an earlier run" in op.instance(**machine)["warnings"][0]
    server = op.held("servers")["m"]
    assert server["status"] == "ACTIVE"
    assert (op.held("ports")["m-0"]["id"], op.held("volumes")["m-data"]["id"]) == (port, data)
    assert {each["attachments"][0]["server_id"] for each in op.held("volumes").values()} == {server["id"]}


def test_a_timeout_deletes_nothing(op):
    op.network()
    machine = {"name": "m", "networks": [{"network": "own"}], **SMALL}
    op.project.timing(boot=14)
    first = op.instance(**machine, wait=False)
    assert [(each["action"], each["kind"]) for each in first["pending"]] == [("wait", "server")]
    assert "Nothing was undone" in op.refused("instance", **machine, timeout=2)
    assert op.unchanged("instance", **machine)["machine"]["id"] == first["machine"]["id"]
    assert op.held("servers")["m"]["status"] == "ACTIVE"


@pytest.mark.variation
def test_too_few_hosts_for_hard_anti_affinity(op):
    op.network()
    template = {"networks": [{"network": "own"}], "availability_zone": "az1", **SMALL}
    for attempt in range(3):
        message = op.fails("pool", name="p", cluster="c", size=3, policy="anti-affinity", template=template)
        assert "needs a host to spare for each member" in message, attempt
        assert [each["status"] for each in op.held("servers").values()] == ["ACTIVE", "ACTIVE"]
        assert len(op.held("ports")) == 2
    assert "No valid host" in message


@pytest.mark.variation
def test_a_floating_ip_with_no_route_out(op):
    op.network()
    for network in ({}, {"floating_network": "public"}, {}):
        message = op.refused("instance", name="m", networks=[{"network": "own"}], floating_ip=True, **SMALL, **network)
        assert "has no route out" in message
    assert op.held("floatingips") == {}


@pytest.mark.variation
def test_killed_after_the_ports_of_two_trunks(op):
    first, second = op.network("first")[0], op.network("second", "10.8.0.0/24")[0]
    ports = [{"network": "first", "tags": ["one"]}, {"network": "second", "name_suffix": "b"}]
    machine = {"name": "m", "ports": ports, "trunk": True, "tags": ["all"], **SMALL}
    killed_after(op, "neutron POST /v2.0/ports$", lambda: op.instance(**machine))
    op.sdk.network.delete_port(op.held("ports")["m-b"]["id"])  # both came in one request; leave just the first
    op.instance(**machine)
    ports, trunks = op.held("ports"), op.held("trunks")
    for held in (ports, trunks):
        assert {name: sorted(each["tags"]) for name, each in held.items()} == {"m-0": ["all", "one"], "m-b": ["all"]}
    assert [trunks[name]["port_id"] for name in ports] == [port["id"] for port in ports.values()]
    assert [ports[name]["network_id"] for name in ("m-0", "m-b")] == [first.id, second.id]
    assert list(op.held("servers")["m"]["addresses"]) == ["first", "second"]


@pytest.mark.variation
def test_a_root_volume_whose_server_never_came_goes(op):
    op.network()
    root = {"size": 1, "delete_on_termination": False}
    op.instance(name="m", networks=[{"network": "own"}], root_volume=root, wait=False, **SMALL)
    assert (list(op.held("volumes")), op.held("servers")) == (["m-root"], {})
    op.instance(name="m", state="absent")
    assert sorted(op.project.census()) == ["networks", "subnets"]
