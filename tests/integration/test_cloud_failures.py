"""A failure that the cloud shows is reported at once, and in the status."""

import pytest
from support.driver import SMALL
from support.runs import build, destroy, eventually
from support.steps import lone

CLUSTER = {"name": "c", "network": {"cidr": "10.6.0.0/24", "external_network": False}}
BALANCED = CLUSTER | {"api": {"load_balancer": True}}
PATIENT = {"timeout": 1800}


def status(op):
    return "\n".join(op.info()["table"])


@pytest.mark.variation
def test_a_rejected_balancer_leaves_no_port_and_a_destroy_takes_one_that_was_left(op):
    op.project.fault("provide ", "fail", times=2)
    assert "the provider rejects" in op.fails("cluster", **BALANCED)
    assert op.held("ports") == {}
    with pytest.raises(Exception, match="the provider rejects"):
        op.sdk.load_balancer.create_load_balancer(vip_subnet_id=op.held("subnets")["c-ipv4"]["id"])
    assert len(op.held("ports")) == 1
    destroy(op, "c")
    assert op.project.census() == {}


@pytest.mark.variation
def test_a_balancer_in_error_shows_and_stops_only_what_needs_it(op):
    pools = [{"name": "cp", "role": "control_plane", "size": 1}, {"name": "w", "size": 0}]
    wanted = BALANCED | {"machine_defaults": SMALL, "pools": pools}
    op.project.fault("settle members", "fail")
    build(op, wanted)
    assert "member c-cp-0 of c-api-6443 is in ERROR" in status(op)
    op.project.fault("settle (listeners|loadbalancers)", "fail", times=2)
    assert "went to ERROR" in op.fails("cluster", **CLUSTER, api={"idle_timeout": 60})
    assert "The load balancer c-api is in ERROR" in status(op)
    assert "listener c-api-6443 is in ERROR" in status(op)

    build(op, wanted | {"w_size": 1})
    assert sorted(op.held("servers")) == ["c-cp-0", "c-w-0"]
    refusal = op.refused("plan", **wanted, pool_sizes={"cp": 2})
    assert "api.load_balancer: c-api is in ERROR" in refusal
    assert "add c-cp-1" in refusal
    destroy(op, "c")
    assert op.project.census() == {}


@pytest.mark.variation
def test_a_failed_delete_ends_the_wait(op):
    op.network()
    op.instance(**lone(data_volumes=[{"name": "data", "size": 1, "type": "shared"}]))
    assert op.held("volumes")["node-data"]["multiattach"]
    op.project.fault("delete node", "fail")
    assert "it stays ERROR: Failed to terminate" in op.fails("instance", name="node", state="absent", **PATIENT)
    assert "node is in ERROR: Failed to terminate" in status(op)

    snapshot = op.sdk.block_storage.create_snapshot(
        name="monday", volume_id=op.held("volumes")["node-data"]["id"], force=True
    )
    purge = {"name": "node", "state": "absent", "purge_volumes": True}
    assert f"the snapshot monday ({snapshot.id})" in op.instance(check_mode=True, **purge)["warnings"][0]
    assert f"the snapshot monday ({snapshot.id})" in op.fails("instance", **purge)
    assert (op.held("servers"), list(op.held("volumes"))) == ({}, ["node-data"])


def test_a_server_that_was_resized_or_rebuilt_by_hand_has_drifted(op):
    op.network()
    nova, server = op.sdk.compute, op.instance(**lone())["machine"]["id"]

    def settle(wanted):
        eventually(lambda: (each := nova.get_server(server)).status == wanted and not each.task_state)

    nova.resize_server(server, nova.find_flavor("m1.medium").id)
    settle("VERIFY_RESIZE")
    nova.confirm_server_resize(server)
    settle("ACTIVE")
    assert op.unchanged("instance", **lone())["machine"]["drift"] == ["flavor"]
    nova.rebuild_server(server, op.sdk.image.find_image("ubuntu-26.04").id)
    settle("ACTIVE")
    assert op.unchanged("instance", **lone())["machine"]["drift"] == ["image", "flavor"]
    assert op.unchanged("instance", **lone(image="ubuntu-26.04", flavor="m1.medium"))["machine"]["drift"] == []

    message = op.refused("instance", check_mode=True, **lone(availability_zone="az9", key_name="nobodys"))
    assert "availability_zone: Nova has no zone 'az9'" in message
    assert "key_name: no keypair matches" in message
