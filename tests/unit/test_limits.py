"""Past a stated limit, input is refused at once. Below it, the work grows in proportion."""

import sys

import pytest
from support.driver import SMALL

BASE = {"name": "c", "network": {"cidr": "10.6.0.0/16", "external_network": False}, "machine_defaults": SMALL}


def rules(count):
    return {"security": {"rules": [{"protocol": "tcp", "port_range_min": port + 1} for port in range(count)]}}


def faulty_rules(count):
    return {"security": {"rules": [{"protocol": "tcp", "port_range_min": "x"}] * count}}


def pools(count, size=1):
    return {"pools": [{"name": f"p{index}", "size": size} for index in range(count)]}


def machines(count):
    return pools(1, count)


def ports(count):
    return {"pools": [{"name": "p", "size": 1, "template": {"ports": [{"tags": []}] * count}}]}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (rules(5001), "security.rules: has 5001 entries; the most is 5000"),
        (pools(501), "pools: has 501 entries; the most is 500"),
        (ports(101), "pools[p].template.ports: has 101 entries; the most is 100"),
        (pools(6, 1000), "pools: have 6000 machines in all; the most is 5000"),
        ({"security": {"ssh_cidrs": ["10.0.0.1"] * 5001}}, "security.ssh_cidrs: has 5001 entries; the most is 5000"),
    ],
    ids=["rules", "pools", "ports", "machines", "any list"],
)
def test_past_a_limit_the_cloud_is_not_even_asked(memory, options, message):
    memory.cloud.records.clear()  # so that any request would fail
    assert memory.fails("plan", **BASE, **options) == message


def function_calls(work):
    """A measure of work that the machine's speed does not change."""
    count = 0

    def note(frame, event, argument):
        nonlocal count
        count += 1

    sys.setprofile(note)
    try:
        work()
    finally:
        sys.setprofile(None)
    return count


@pytest.mark.parametrize(
    ("make", "count"), [(rules, 150), (faulty_rules, 150), (pools, 30), (machines, 50), (ports, 25)]
)
def test_planning_grows_linearly(memory, make, count):
    def cost(size):
        results = []
        calls = function_calls(lambda: results.append(memory.call("plan", **BASE, **make(size))))
        assert len(results[0].get("plan") or results[0]["problems"]) >= size
        return calls

    cost(count)  # the first call also fills caches
    small, double, fourfold = cost(count), cost(2 * count), cost(4 * count)
    assert fourfold - double < 2.1 * (double - small)
