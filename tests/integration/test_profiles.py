"""The main job, a roll and a destroy on each of the sandbox's profiles, and what each cloud would refuse."""

import pytest
from labcloud.profiles import PROFILES
from support.driver import KEY, SMALL
from support.runs import build, destroy, ids, roll

NETWORK = {"cidr": "10.6.0.0/24"}
BALANCED = {"load_balancer": True, "allowed_cidrs": ["203.0.113.0/24"]}
DISKS = {"root_volume": {"size": 1}, "data_volumes": [{"name": "etcd", "size": 1}]}
# By profile: what works there, and each wish that it would refuse with the words that must be in the refusal.
CLOUDS = {
    "ovn": (
        {"api": BALANCED},
        [({"api": BALANCED | {"provider": "ovn"}, "security": {"managed": False}}, "api.allowed_cidrs: ", "managed")],
    ),
    "no-balancer-role": ({}, [({"api": BALANCED}, "api.load_balancer: ", "load-balancer_member", "api.vip")]),
    "octavia-down": ({}, [({"api": BALANCED, "timeout": 3}, "api.load_balancer: ", "is down", "api.vip")]),
    "shared-network": (
        {"network": {"network": "shared"}, "api": {"load_balancer": True}},
        [
            ({"api": {"vip": True}}, "api.vip: needs address pairs", "api.load_balancer"),
            ({"machine_defaults": SMALL | {"pod_cidrs": ["10.244.0.0/16"]}}, "machine_defaults.pod_cidrs: needs"),
            ({"bastion": {}}, "quota floatingip", "floating_ip: false"),
        ],
    ),
    "stock-quotas": (
        {"machine_defaults": SMALL | DISKS},
        [
            ({"machine_defaults": SMALL | {"root_volume": {"size": 101}}}, "gigabytes___DEFAULT__", "another type"),
            ({"machine_defaults": SMALL | {"root_volume": {"size": 1, "type": "ssd"}}, "cp_size": 3}, "volumes_ssd"),
        ],
    ),
    "oldest-nova": (
        {"machine_defaults": SMALL | DISKS},
        [({"machine_defaults": SMALL | {"root_volume": {"size": 1, "type": "shared"}}}, "root_volume.type: ", "2.60")],
    ),
}


@pytest.mark.parametrize(
    "profile", [pytest.param(each, marks=[pytest.mark.variation] * (each != "ovn")) for each in PROFILES]
)
def test_a_cluster_lives_and_goes_there_and_what_the_cloud_would_refuse_is_told_first(op, profile):
    PROFILES[profile](op.project)
    works, refusals = CLOUDS[profile]
    pools = [{"name": "cp", "role": "control_plane", "size": 1}]
    wanted = {"name": "c", "ssh_public_key": KEY, "network": NETWORK, "machine_defaults": SMALL, "pools": pools}
    wanted |= {"cloud_only": True, "ignore_quorum": True} | works
    op.project.requests()
    for wish, *words in refusals:
        with pytest.raises(AssertionError) as refusal:
            build(op, wanted | wish)
        assert [each for each in words if each not in str(refusal.value)] == []
    assert op.project.writes() == []

    build(op, wanted)
    before = ids(op)
    roll(op, wanted | {"generation": 1})
    assert ids(op).keys() == before.keys() == {"c-cp-0"}
    assert ids(op) != before
    if profile == "ovn":
        (pool,) = op.sdk.load_balancer.pools()
        assert (pool.lb_algorithm, len(pool.members)) == ("SOURCE_IP_PORT", 1)
    destroy(op, "c")
    assert op.project.census() == {}
