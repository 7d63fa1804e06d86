"""Pools grow, shrink and report on themselves."""

import pytest
from support.driver import SMALL
from support.runs import eventually, ids

INSIDE = {"cidr": "10.6.0.0/24", "external_network": False}


def zones(op):
    return {name: each["OS-EXT-AZ:availability_zone"] for name, each in op.held("servers").items()}


@pytest.mark.variation
def test_workers_fill_the_lowest_indexes_and_leave_from_the_top(op):
    op.cluster(name="c", network=INSIDE)
    pool = {"name": "w", "cluster": "c", "role": "worker", "min_size": 1, "max_size": 4, "template": SMALL}
    pool["availability_zones"] = ["az1", "az2"]
    op.pool(**pool, size=3)
    assert zones(op) == {"c-w-0": "az1", "c-w-1": "az2", "c-w-2": "az1"}
    before = ids(op)
    assert "5 is above max_size, 4" in op.refused("pool", **pool, size=5)
    assert "0 is below min_size, 1" in op.refused("pool", **pool, size=0)

    op.delete_by_hand(before["c-w-1"])
    op.sdk.network.delete_port(op.held("ports")["c-w-1-0"]["id"])
    op.unchanged("pool", **pool, size="")
    op.unchanged("pool", **pool, size=2)
    op.pool(**pool, size=4)
    assert zones(op) == {"c-w-0": "az1", "c-w-1": "az2", "c-w-2": "az1", "c-w-3": "az2"}

    op.sdk.compute.stop_server(before["c-w-0"])
    eventually(lambda: op.held("servers")["c-w-0"]["status"] == "SHUTOFF")
    group = op.unchanged("pool", **pool, size=4)["server_group"]
    assert [each["healthy"] for each in group["members"]] == [False, True, True, True]
    assert (group["ready"], group["outdated"]) == (3, 0)
    assert op.unchanged("pool", **pool, size=4, generation=1)["server_group"]["members"][1]["drift"] == ["generation"]

    op.pool(**pool, size=1)
    assert list(ids(op)) == ["c-w-1"]  # the one that is off goes before the highest
    assert sorted(op.held("ports")) == ["c-api", "c-w-1-0"]


@pytest.mark.variation
def test_the_control_plane_guards_its_size_and_its_quorum(op):
    op.cluster(name="c", network=INSIDE, api={"load_balancer": True})
    pool = {"name": "cp", "cluster": "c", "role": "control_plane", "template": SMALL}
    op.pool(**pool, size=3)
    before = ids(op)
    op.unchanged("pool", **pool, size=3, generation=1, replace=True)  # only `members` replaces these
    assert "set force to allow that" in op.refused("pool", **pool, size=2)
    assert "set force to allow that" in op.refused("pool", name="cp", cluster="c", state="absent")

    op.sdk.compute.stop_server(before["c-cp-2"])
    eventually(lambda: op.held("servers")["c-cp-2"]["status"] == "SHUTOFF")
    assert "etcd needs 2; c-cp-2 is SHUTOFF" in op.refused("pool", **pool, size=3, members=["c-cp-0"])
    op.pool(**pool, size=3, members=["c-cp-2"])  # replacing the sick one costs nothing
    assert {name for name, now in ids(op).items() if now != before[name]} == {"c-cp-2"}

    op.project.requests()
    op.pool(**pool, size=2, force=True)
    writes = [each["path"] for each in op.project.writes() if "security-groups" not in each["path"]]
    assert writes[0].endswith("/members")
    assert "/servers/" in writes[1]
    (backend,) = op.sdk.load_balancer.pools()
    assert (
        sorted(each.name for each in op.sdk.load_balancer.members(backend)) == sorted(ids(op)) == ["c-cp-0", "c-cp-1"]
    )
