"""Which resources are ours, and how a machine is named and found."""

import pytest
from ansible_collections.capo.infra.plugins.module_utils._provider_id import server_id
from support.driver import KEY, SMALL
from support.steps import converge, lone, user_data


@pytest.mark.variation
def test_a_name_never_reaches_its_lookalikes(op):
    op.network()
    for name in ("node-10", "nodeX1", "NODE-1"):
        op.instance(**lone(name), wait=False)
    for name in ("node-10", "nodeX1", "NODE-1"):
        op.instance(**lone(name))

    def others():
        return {kind: {name: each["id"] for name, each in op.held(kind).items()} for kind in ("servers", "ports")}

    before = others()
    for name in ("node.1", "node-1+", "node(1"):
        op.unchanged("instance", name=name, state="absent")
    for name in ("node-1", "n.d+ ([1"):
        machine = lone(name, data_volumes=[{"name": "d", "size": 1, "delete_on_termination": True}])
        made = op.instance(**machine)["machine"]
        assert op.held("servers")[name]["id"] == made["id"] not in before["servers"].values()
        op.unchanged("instance", **machine)
        converge(op, "instance", name=name, state="absent")
        assert others() == before
        assert not op.held("volumes")


def test_namesakes_without_our_mark_are_left_alone(op):
    network, _ = op.network()
    stranger = op.server_by_hand("node", network)
    assert stranger.id in op.refused("instance", **lone(), replace=True)
    assert stranger.id in op.refused("instance", name="node", state="absent")

    theirs = [op.sdk.network.create_port(name=name, network_id=network.id).id for name in ("mine-0", "added")]
    mine = op.instance(**lone("mine"))["machine"]
    assert mine["ports"][0]["id"] not in theirs
    assert mine["id"] in op.refused("instance", **lone("mine"), cluster="demo")
    op.sdk.compute.create_server_interface(mine["id"], port_id=theirs[1])
    op.unchanged("instance", **lone("mine"))
    op.instance(name="mine", state="absent")
    assert list(op.held("servers")) == ["node"]
    assert set(theirs) <= {port["id"] for port in op.held("ports").values()}


@pytest.mark.variation
def test_machines_are_found_by_cluster_role_and_provider_id(op):
    cluster = op.cluster(name="demo", network={"cidr": "10.6.0.0/24"}, tags=["both", "cluster"])["cluster"]
    text = "#!/bin/sh\n@name@ @index@ @api_address@ @other@ é\n"
    first = {"name": "first", "cluster": "demo", **SMALL, "role": "control_plane", "tags": ["own", "both"]}
    first |= {"user_data": text, "user_data_placeholders": True, "ssh_public_key": KEY}
    second = {"name": "second", "cluster": "demo", **SMALL, "provider_id_style": "gardener", "user_data": text}
    one, two = converge(op, "instance", **first)["machine"], op.instance(**second)["machine"]
    servers = op.held("servers")
    assert user_data(servers["first"]) == f"#!/bin/sh\nfirst 0 {cluster['api_address']} @other@ é\n"
    assert user_data(servers["second"]) == text
    assert sorted(servers["first"]["tags"]) == ["both", "cluster", "own"]
    assert op.held("keypairs")[servers["first"]["key_name"]]["public_key"] == KEY
    groups = cluster["security_group_ids"]
    assert {name: port["security_groups"] for name, port in op.held("ports").items() if name != "demo-api"} == {
        "first-0": [groups["control_plane"]],
        "second-0": [groups["worker"]],
    }
    region = op.project.profile["region_name"]
    assert one["provider_id"] == f"openstack:///{servers['first']['id']}"
    assert two["provider_id"] == f"openstack:///{region}/{servers['second']['id']}"

    def found(**query):
        return [machine["name"] for each in op.info(**query)["clusters"] for machine in each["machines"]]

    assert found() == found(cluster="demo") == ["first", "second"]
    assert found(cluster="demo", role="Control-Plane") == ["first"]
    assert found(cluster="dem") == []
    for spelling in (two["provider_id"], f"openstack:///{two['id']}", f"openstack://{region}/{two['id']}"):
        assert server_id(spelling) == two["id"]
        assert found(provider_id=spelling) == ["second"]

    assert "cannot change their role" in op.refused("instance", **second, role="control_plane")
    op.cluster(name="demo", tags=["new"])
    converge(op, "instance", **first)
    assert sorted(op.held("servers")["first"]["tags"]) == ["both", "new", "own"]


@pytest.mark.variation
def test_loose_spellings_mean_the_same(op):
    op.network()
    loose = lone(
        cluster="demo",
        role="Control-Plane",
        root_volume={"size": "5", "type": ""},
        data_volumes=[{"name": "d", "size": "3"}],
        config_drive="yes",
        metadata={"rack": 7, 8: 1.5, "spot": True},
        ssh_public_key=f"{KEY}\n",
        tags="a, b",
        **dict.fromkeys(("key_name", "server_group", "availability_zone", "floating_ip", "trunk", "ports"), ""),
    ) | {"networks": {"network": " own "}}
    assert op.instance(**loose)["machine"]["role"] == "control_plane"
    metadata = {"rack": "7", "8": "1.5", "spot": "true"}
    server = op.held("servers")["node"]
    assert metadata.items() <= server["metadata"].items()
    assert (server["config_drive"], sorted(server["tags"])) == ("True", ["a", "b"])
    assert op.held("volumes")["node-d"]["size"] == 3
    clean = lone(cluster="demo", role="control_plane", root_volume={"size": 5}, config_drive=True, ssh_public_key=KEY)
    clean |= {"data_volumes": [{"name": "d", "size": 3}], "metadata": metadata, "tags": ["a", "b"]}
    op.unchanged("instance", **clean, replace=True)
