"""The whole plan is held against the quotas before the first write."""

import pytest
from support.driver import KEY, SMALL

NETWORK = {"cidr": "10.6.0.0/24"}


def test_every_shortfall_is_named_together_with_the_other_faults(op):
    op.project.quota(instances=2, cores=1, port=2, floatingip=0, gigabytes=10, volumes=2, load_balancer=0, key_pairs=0)
    pools = [
        {"name": "w", "size": 3, "template": {"root_volume": {"size": 5}}},
        {"name": "x", "size": 1, "template": {"image": "ubuntu-24.4", "tags": ["a/b"]}},
    ]
    definition = {"network": NETWORK, "api": {"load_balancer": True}, "machine_defaults": SMALL, "pools": pools}
    message = op.refused("plan", name="c", ssh_public_key=KEY, **definition)
    for expected in (
        "Nova's quota instances is too low: needed 4, used 0, limit 2",
        "Nova's quota cores is too low",
        "Nova's quota key_pairs is too low: needed 1, used 0, limit 0",
        "Neutron's quota port is too low",
        "Neutron's quota floatingip is too low: needed 1, used 0, limit 0",
        "Cinder's quota gigabytes is too low: needed 15, used 0, limit 10",
        "Cinder's quota volumes is too low: needed 3, used 0, limit 2",
        "Octavia's quota loadbalancer is too low: needed 1, used 0, limit 0",
        "pools[x].template.image: no image matches 'ubuntu-24.4'; nearest: ubuntu-24.04",
        "pools[x].template.tags: the tag 'a/b'",
    ):
        assert expected in message


@pytest.mark.variation
def test_stock_quotas_hold_a_small_cluster_but_not_eleven_in_a_group(op):
    op.project.stock_quotas()
    op.cluster(name="c", network=NETWORK, security={"cni": "calico"})
    pool = {"name": "w", "cluster": "c", "policy": "soft-anti-affinity", "template": SMALL}
    op.pool(**pool, size=1)
    op.project.quota(instances=50, cores=100, ram=10**6)
    assert "quota server_group_members is too low in c/w: needed 10, used 1, limit 10" in op.refused(
        "pool", **pool, size=11
    )

    op.project.quota(instances=1)
    outdated = pool | {"size": 1, "generation": 1, "replace": True}
    assert "instances is too low: needed 1, used 1, limit 1" in op.refused("pool", **outdated, max_surge=1)
    before = op.held("servers")["c-w-0"]["id"]
    op.pool(**outdated)  # with no surge, a replacement frees what it needs
    assert op.held("servers")["c-w-0"]["id"] != before


def test_a_quota_that_cannot_be_read_is_a_warning(op):
    op.project.fault("neutron GET /v2.0/quotas", 403, times=-1)
    result = op.cluster(name="c", network=NETWORK | {"external_network": False})
    assert "Neutron's quotas could not be read" in result["warnings"][0]
    assert list(op.held("networks")) == ["c"]


def test_no_run_id_spares_a_call_the_check(op):
    op.network()
    op.project.quota(instances=0)
    machine = {"name": "m", "networks": [{"network": "own"}], **SMALL}
    for run_id in ("planned-x", op.plan(name="c")["run_id"]):
        assert "quota instances is too low" in op.refused("instance", **machine, run_id=run_id)
