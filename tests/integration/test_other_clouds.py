"""Clouds that differ: what is not needed is not called, and what is lacking is named before any write."""

import pytest
from support.driver import KEY, SMALL
from support.runs import build, destroy, eventually

NETWORK = {"cidr": "10.6.0.0/24"}
EXTENSIONS = ["trunk", "standard-attr-tag", "port-security"]


def test_a_bare_cloud(op):
    op.project.switch(no_cinder=True, no_octavia=True, no_extensions=EXTENSIONS, nova_max="2.53")
    template = SMALL | {"root_volume": {"size": 1}, "trunk": True, "tags": ["a"], "ports": [{"port_security": False}]}
    pool = {"name": "cp", "role": "control_plane", "size": 1, "policy": "anti-affinity"}
    definition = {"name": "c", "ssh_public_key": KEY, "network": NETWORK}
    wishes = {"api": {"load_balancer": True}, "pools": [pool | {"template": template, "max_server_per_host": 2}]}
    message = op.refused("plan", **definition, **wishes)
    for lack in (
        "needs Cinder",
        "needs Octavia",
        "microversion 2.64",
        *(f"Neutron's {each} extension" for each in EXTENSIONS),
    ):
        assert lack in message

    definition["pools"] = [pool | {"template": SMALL}]
    build(op, definition)
    assert op.held("servers")["c-cp-0"]["status"] == "ACTIVE"
    assert op.plan(**definition)["plan"] == []
    assert [each["name"] for each in op.info()["clusters"]] == ["c"]
    destroy(op, "c")
    assert op.project.census() == {}
    assert {each["service"] for each in op.project.requests()} == {"keystone", "nova", "neutron", "glance"}


@pytest.mark.variation
@pytest.mark.parametrize(("version", "works"), [("2.63", True), ("2.52", False)])
def test_older_novas(op, version, works):
    op.project.switch(nova_max=version)
    group = {"name": "g", "cluster": "c", "policy": "soft-affinity"}
    if works:
        op.pool(**group)
        assert op.unchanged("pool", **group)["server_group"]["policy"] == "soft-affinity"
    else:
        assert "Nova must offer microversion 2.53" in op.refused("pool", **group)


@pytest.mark.variation
def test_soft_deleted_servers(op):
    op.project.switch(soft_delete=True)
    op.network()
    machine = {"name": "m", "networks": [{"network": "own"}], "root_volume": {"size": 1}, **SMALL}
    first = op.instance(**machine)["machine"]["id"]
    op.sdk.compute.delete_server(first)
    eventually(lambda: op.held("servers")["m"]["status"] == "SOFT_DELETED")
    assert f"({first}), and Nova still holds it" in op.refused("instance", **machine)
    op.instance(**machine, replace=True)
    assert op.held("servers")["m"]["id"] != first
    op.instance(name="m", state="absent")
    assert sorted(op.project.census()) == ["networks", "subnets"]


def test_a_list_that_omits_live_servers(op):
    op.network()
    op.project.switch(hide_servers=["c-w-0", "c-w-1"])
    pool = {"name": "w", "cluster": "c", "size": 3, "template": {"networks": [{"network": "own"}], **SMALL}}
    op.pool(**pool)
    assert op.unchanged("pool", **pool)["server_group"]["ready"] == len(op.held("servers")) == 3
    op.cluster(name="c", state="absent")
    assert sorted(op.project.census()) == ["networks", "subnets"]


@pytest.mark.variation
def test_a_policy_that_forbids_releasing_floating_ips(op):
    op.project.switch(keep_floating_ips=True)
    address = op.cluster(name="c", network=NETWORK)["cluster"]["api_address"]
    assert f"{address} is detached but still held" in op.cluster(name="c", state="absent")["warnings"][0]
    assert list(op.project.census()) == ["floatingips"]
    assert op.cluster(name="c", network=NETWORK)["cluster"]["api_address"] == address
    assert [bool(each["port_id"]) for each in op.held("floatingips").values()] == [True]


@pytest.mark.variation
def test_a_shrink_finishes_where_addresses_cannot_be_released(op):
    pool = {"name": "w", "size": 1, "template": SMALL | {"floating_ip": True}}
    definition = {"name": "c", "network": {"cidr": "10.6.0.0/24"}, "pools": [pool], "cloud_only": True}
    build(op, definition)
    op.project.switch(keep_floating_ips=True)
    for _run in range(2):
        build(op, definition | {"w_size": 0})
        assert (op.held("servers"), [each["port_id"] for each in op.held("floatingips").values()]) == ({}, [None])
