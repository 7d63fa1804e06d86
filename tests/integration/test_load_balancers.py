"""Load balancers in front of pools."""

import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from ansible_collections.capo.infra.plugins.plugin_utils._arguments import arguments_for
from labcloud.client import admin
from labcloud.profiles import PROFILES
from support.driver import SMALL
from support.runs import build, destroy, ids, killed_after, roll
from support.steps import addresses, floating, ingress, own_address, wait_until

WEB = {"name": "web", "pools": ["w"], "ports": [{"port": 80, "target_port": 8080}]}


def cluster(*balancers, size=1, **more):
    pools = [{"name": "w", "size": size, "max_surge": 1}]
    base = {"name": "c", "network": {"cidr": "10.6.0.0/24"}, "machine_defaults": SMALL, "pools": pools}
    return base | {"load_balancers": list(balancers), "before_delete": "hook.yml", "after_create": "hook.yml"} | more


def members(op):
    """By pool of Octavia, the machines that its members lead to, with their ports."""
    names = {address: name.removesuffix("-0") for name, port in op.held("ports").items() for address in addresses(port)}
    octavia = op.sdk.load_balancer
    return {
        pool.name: sorted(f"{names[each.address]}:{each.protocol_port}" for each in octavia.members(pool))
        for pool in octavia.pools()
    }


def test_members_follow_a_pool_and_are_only_ever_proven_machines_that_are_not_being_drained(op):
    seen = []

    def look(step, machines):
        seen.append((step["hook"], *step["machines"], *members(op)["c-web-80"]))

    build(op, cluster(WEB), look)
    assert ("tcp", 8080, 8080, "10.6.0.0/24") in ingress(op, "c-worker")["IPv4"]
    assert op.held("loadbalancers")["c-web"]["vip_port_id"] in floating(op).values()
    roll(op, cluster(WEB, generation=1), look)

    assert seen == [
        ("after_create", "c-w-0"),
        ("after_create", "c-w-1", "c-w-0:8080"),
        ("before_delete", "c-w-0", "c-w-1:8080"),
        ("after_create", "c-w-0", "c-w-1:8080"),
        ("before_delete", "c-w-1", "c-w-0:8080"),
    ]
    assert members(op) == {"c-web-80": ["c-w-0:8080"]}

    def fail(step, machines):
        raise InterruptedError

    with pytest.raises(InterruptedError):
        build(op, cluster(WEB, size=0), fail)
    assert members(op) == {"c-web-80": []}
    roll(op, cluster(WEB, generation=1))
    assert members(op) == {"c-web-80": ["c-w-0:8080"]}

    assert "is left alone" in " ".join(build(op, cluster())["warnings"])
    assert ("tcp", 8080, 8080, "10.6.0.0/24") in ingress(op, "c-worker")["IPv4"]
    destroy(op, "c")
    assert op.project.census() == {}


@pytest.mark.variation
def test_it_is_changed_in_place_repaired_and_removed(op):
    build(op, cluster(WEB))
    mine, octavia = own_address(op), op.sdk.load_balancer
    ports = [{"port": 80, "target_port": 9080}, {"port": 443}]
    changed = WEB | {"ports": ports, "proxy_protocol": True, "allowed_cidrs": ["192.0.2.0/24"], "floating_ip": mine}

    build(op, cluster(changed))
    assert members(op) == {"c-web-80": ["c-w-0:9080"], "c-web-443": ["c-w-0:443"]}
    assert {each.protocol for each in octavia.pools()} == {"PROXY"}
    assert all("192.0.2.0/24" in each.allowed_cidrs and each.default_pool_id for each in octavia.listeners())
    assert {rule[1] for rule in ingress(op, "c-worker")["IPv4"]} == {443, 9080, 10250, 30000}

    octavia.delete_load_balancer(ids(op, "loadbalancers")["c-web"], cascade=True)
    wait_until(lambda: not op.held("loadbalancers"))
    build(op, cluster(changed))
    assert members(op) == {"c-web-80": ["c-w-0:9080"], "c-web-443": ["c-w-0:443"]}
    assert floating(op)[mine] == op.held("loadbalancers")["c-web"]["vip_port_id"]
    assert build(op, cluster(changed))["stages"] == []

    build(op, cluster({"name": "web", "state": "absent"}))
    assert (op.held("loadbalancers"), floating(op)) == ({}, {mine: None})
    assert {rule[1] for rule in ingress(op, "c-worker")["IPv4"]} == {10250, 30000}


@pytest.mark.variation
def test_octavias_flavor_and_zone_are_set_and_cannot_change(op):
    name, octavia = f"big-{uuid.uuid4().hex[:8]}", admin().load_balancer
    provider = next(each.name for each in op.sdk.load_balancer.providers() if each.name != "ovn")
    profile = octavia.create_flavor_profile(name=name, provider_name=provider, flavor_data="{}")
    flavor = octavia.create_flavor(name=name, flavor_profile_id=profile.id)
    place = octavia.create_availability_zone_profile(name=name, provider_name=provider, availability_zone_data="{}")
    octavia.create_availability_zone(name=name, availability_zone_profile_id=place.id)
    chosen = {"flavor": name, "availability_zone": name}
    base = {"name": "c", "network": {"cidr": "10.6.0.0/24"}, "load_balancers": [WEB | chosen]}

    message = op.refused("cluster", **base, api={"load_balancer": True, "flavor": "huge", "availability_zone": "moon"})
    assert "api.flavor: no balancer flavor matches 'huge'" in message
    assert "api.availability_zone: Octavia has no zone 'moon'" in message
    op.cluster(**base, api={"load_balancer": True, **chosen})
    assert [(each.flavor_id, each.availability_zone) for each in op.sdk.load_balancer.load_balancers()] == [
        (flavor.id, name)
    ] * 2
    op.unchanged("cluster", **base, api=chosen)
    assert f"uses {name}, and that cannot change" in op.refused("cluster", **base, api={"flavor": "other"})


def test_bad_entries_and_short_quota_are_refused_before_any_write(op):
    def refusal(*balancers, size=1):
        return op.refused("plan", **cluster(*balancers, size=size))

    message = refusal(
        WEB | {"name": "api"}, WEB | {"pools": ["x"]}, {"name": "bare"}, WEB | {"ports": [{"port": 1}] * 2}
    )
    for fault in ("'api' is kept", "there is no pool 'x'", "needs at least one entry", "port 1 twice", "two have"):
        assert fault in message
    op.project.quota(member=2, load_balancer=1)
    message = refusal(WEB, WEB | {"name": "second"}, size=2)
    assert "quota member is too low: needed 4" in message
    assert "quota loadbalancer is too low: needed 2" in message


@pytest.mark.variation
def test_with_ovn_the_groups_keep_the_list(op):
    PROFILES["ovn"](op.project)
    assert "ovn has none" in op.refused("plan", **cluster(WEB | {"provider": "ovn", "proxy_protocol": True}))

    build(op, cluster(WEB | {"allowed_cidrs": ["192.0.2.0/24"]}))

    assert members(op) == {"c-web-80": ["c-w-0:8080"]}
    assert {rule[3] for rule in ingress(op, "c-worker")["IPv4"] if rule[1] == 8080} == {"10.6.0.0/24", "192.0.2.0/24"}


@pytest.mark.variation
@pytest.mark.parametrize("request_", ["POST .*/loadbalancers", "POST /v2.0/floatingips", "PUT .*/members"])
def test_a_killed_run_is_finished_by_the_next(op, request_):
    killed_after(op, request_, lambda: build(op, cluster(WEB)))
    build(op, cluster(WEB))

    assert members(op) == {"c-web-80": ["c-w-0:8080"]}
    assert list(floating(op).values()) == [op.held("loadbalancers")["c-web"]["vip_port_id"]]


def test_balancers_that_are_being_deleted_are_made_again_behind_their_addresses(op):
    definition = cluster(WEB | {"allowed_cidrs": ["192.0.2.0/24"]}, api={"load_balancer": True})
    build(op, definition)
    old, before = ids(op, "loadbalancers"), ids(op, "floatingips")
    slow = op.project.fault("^linger", "fail", times=-1)
    for each in old.values():
        op.sdk.load_balancer.delete_load_balancer(each, cascade=True)
    op.host["log"] = lambda text: "waiting for" in text and slow.clear()

    build(op, definition)

    assert slow.fired > 3
    new = op.held("loadbalancers")
    assert new.keys() == old.keys()
    assert not {each["id"] for each in new.values()} & {*old.values()}
    assert ids(op, "floatingips") == before
    assert {*floating(op).values()} == {each["vip_port_id"] for each in new.values()}
    assert members(op)["c-web-80"] == ["c-w-0:8080"]
    assert "192.0.2.0/24" in op.sdk.load_balancer.find_listener("c-web-80").allowed_cidrs


@pytest.mark.variation
def test_a_pool_that_goes_between_two_reads_is_made_again(op):
    build(op, cluster(WEB))
    octavia = op.sdk.load_balancer
    read = op.project.fault("GET .*/members", "hang")
    with ThreadPoolExecutor() as threads:
        run = threads.submit(op.plan, **arguments_for("plan", cluster(WEB), None))
        wait_until(lambda: read.fired)
        octavia.delete_pool(octavia.find_pool("c-web-80"))
        wait_until(lambda: not list(octavia.pools()))
        read.clear()
        assert run.result()["writes"]
    build(op, cluster(WEB))
    assert members(op) == {"c-web-80": ["c-w-0:8080"]}


@pytest.mark.variation
def test_a_direct_call_takes_each_batch_out_and_puts_it_back(op):
    op.cluster(name="c", network={"cidr": "10.6.0.0/24"}, control_plane_size=0, load_balancers=[WEB])
    pool = {"cluster": "c", "name": "w", "role": "worker", "size": 2, "template": SMALL}
    op.pool(**pool)

    events = op.pool(**pool, generation=1, replace=True)["events"]

    assert [each["reason"] for each in events if each["kind"] == "member"] == [
        f"{verb} c-w-{index}" for index in range(2) for verb in ("remove", "add")
    ]
    assert members(op) == {"c-web-80": ["c-w-0:8080", "c-w-1:8080"]}
