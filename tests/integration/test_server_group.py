"""Nova's server groups, and where a pool's machines land."""

from collections import Counter

import pytest
from support.driver import SMALL
from support.steps import converge, user_data

POOL = {"cluster": "demo", "name": "p"}
TEMPLATE = SMALL | {"networks": [{"network": "own"}]}


def groups(op):
    return [(each.policy, each.rules, len(each.member_ids)) for each in op.sdk.compute.server_groups()]


def placed(op, key="OS-EXT-SRV-ATTR:host"):
    return Counter(server[key] for server in op.held("servers").values())


@pytest.mark.variation
def test_an_empty_group_takes_each_policy(op):
    namesake = op.sdk.compute.create_server_group(name="p", policy="affinity")
    converge(op, "pool", **POOL)
    assert op.sdk.compute.find_server_group("demo/p").policy == "soft-anti-affinity"
    for policy in ("affinity", "anti-affinity", "soft-affinity", "soft-anti-affinity"):
        converge(op, "pool", **POOL, policy=policy)
        assert op.sdk.compute.find_server_group("demo/p").policy == policy
    converge(op, "pool", **POOL, state="absent")
    assert [each["id"] for each in op.held("server_groups").values()] == [namesake.id]


@pytest.mark.parametrize(
    ("policy", "hosts"), [pytest.param("affinity", [2], marks=pytest.mark.variation), ("anti-affinity", [1, 1])]
)
def test_hard_policies_hold(op, policy, hosts):
    op.network()
    converge(op, "pool", **POOL, policy=policy, size=2, availability_zones=["az1"], template=TEMPLATE)
    assert groups(op) == [(policy, {}, 2)]
    assert list(placed(op).values()) == hosts


@pytest.mark.variation
def test_max_server_per_host_lets_three_share_two_hosts(op):
    op.network()
    pool = POOL | {"policy": "anti-affinity", "size": 3, "availability_zones": ["az2"], "template": TEMPLATE}
    converge(op, "pool", **pool, max_server_per_host=2)
    assert groups(op) == [("anti-affinity", {"max_server_per_host": 2}, 3)]
    assert sorted(placed(op).values()) == [1, 2]
    assert op.unchanged("pool", **pool)["server_group"]["drift"] == []
    assert op.unchanged("pool", **pool, max_server_per_host=3)["server_group"]["drift"] == ["policy"]


@pytest.mark.variation
def test_zones_take_turns_and_a_changed_policy_is_reported(op):
    op.network()
    template = TEMPLATE | {"user_data": "@index@ @name@", "user_data_placeholders": True}
    pool = POOL | {"size": "2", "min_size": 1, "max_size": 3, "availability_zones": ["az1", "az3"]}
    pool |= {"template": template}
    result = converge(op, "pool", **pool, policy="soft-affinity")["server_group"]
    assert placed(op, "OS-EXT-AZ:availability_zone") == {"az1": 1, "az3": 1}
    assert sorted(map(user_data, op.held("servers").values())) == ["0 demo-p-0", "1 demo-p-1"]
    assert [result[key] for key in ("min_size", "max_size", "size", "ready", "outdated")] == [1, 3, 2, 2, 0]
    assert {(each["flavor"], each["role"], each["status"]) for each in result["members"]} == {
        ("m1.small", "worker", "ACTIVE")
    }
    assert op.unchanged("pool", **pool)["server_group"]["policy"] == "soft-affinity"
    moved = op.unchanged("pool", **pool | {"availability_zones": ["az1", "az2"]})["server_group"]
    assert [each["drift"] for each in moved["members"]] == [[], ["availability_zone"]]
    assert op.unchanged("pool", **pool, generation=1)["server_group"]["outdated"] == 2

    for policy in ("none", "soft-anti-affinity"):
        result = op.unchanged("pool", **pool, policy=policy)
        assert result["server_group"]["drift"] == ["policy"]
        assert [each["drift"] for each in result["server_group"]["members"]] == [["server_group"]] * 2
        assert "Nova cannot change a group" in " ".join(result["warnings"])
    converge(op, "pool", **pool, policy="soft-anti-affinity", replace=True, max_unavailable=2)
    assert groups(op) == [("soft-anti-affinity", {}, 2)]
