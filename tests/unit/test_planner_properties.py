"""Seeded properties of the pure planner and of the marks."""

import itertools
import uuid

import pytest
from ansible_collections.capo.infra.plugins.module_utils._jobs.definition import read_definition
from ansible_collections.capo.infra.plugins.module_utils._model.kinds import SERVICE_NAMES
from ansible_collections.capo.infra.plugins.module_utils._model.marks import (
    MARK_KEY,
    Mark,
    Slot,
    mark_of,
    parse_mark,
    text_beside_mark,
)
from ansible_collections.capo.infra.plugins.module_utils._model.resources import Resource
from ansible_collections.capo.infra.plugins.module_utils._model.snapshot import Query, Snapshot, Unread
from ansible_collections.capo.infra.plugins.module_utils._plan.common.context import Context
from ansible_collections.capo.infra.plugins.module_utils._plan.common.infrastructure import read_infrastructure
from ansible_collections.capo.infra.plugins.module_utils._plan.common.ledger import settle
from ansible_collections.capo.infra.plugins.module_utils._plan.common.owned import OwnedResources
from ansible_collections.capo.infra.plugins.module_utils._plan.definition import plan_definition
from ansible_collections.capo.infra.plugins.module_utils._plan.teardown import plan_teardown
from ansible_collections.capo.infra.plugins.module_utils._spec.fields import Fields, to_text
from ansible_collections.capo.infra.plugins.module_utils._spec.problems import Problems
from ansible_collections.capo.infra.plugins.module_utils._spec.run import Run
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

SEEDED = settings(
    derandomize=True, deadline=None, max_examples=200, database=None, suppress_health_check=list(HealthCheck)
)
labels = st.from_regex(r"[A-Za-z0-9][A-Za-z0-9._-]{0,20}", fullmatch=True)
texts = st.text(
    st.characters(min_codepoint=32, max_codepoint=0xFFFF, exclude_categories=["Cs"], exclude_characters="\x7f"),
    max_size=63,
)
names = texts.map(to_text).filter(bool)
slots = st.one_of(
    st.builds(Slot, labels),
    st.builds(Slot, st.just("") | labels, names),
    st.builds(Slot.in_pool, labels, labels, st.none() | st.integers(0, 1000)),
)
marks = st.builds(Mark, slots, names, labels, st.dictionaries(st.sampled_from(["z", "tm", "keep"]), names))


@SEEDED
@given(marks, texts.map(to_text) | marks.map(str))
def test_a_mark_survives_any_text_beside_it(mark, text):
    assert parse_mark(mark.beside(text)) == mark
    assert text_beside_mark(mark.beside(text)) == text


@SEEDED
@given(slots, slots)
def test_different_machines_never_share_a_mark_even_if_they_share_a_name(one, other):
    assert (str(Mark(one, "server")) == str(Mark(other, "server"))) == (one == other)


@SEEDED
@given(st.sets(labels, max_size=8), st.sets(labels, max_size=8), st.sets(labels, max_size=8))
def test_a_ledger_removes_only_what_it_added(theirs, first, second):
    theirs = {f"their {each}" for each in theirs}
    made = settle(theirs, {"t": sorted(first)}, {})
    now = theirs | set(made.add)
    assert settle(now, {"t": None}, made.notes).remove == []
    change = settle(now, {"t": sorted(second)}, made.notes)
    assert (now | set(change.add)) - set(change.remove) == theirs | second


# Each part that the cluster `c` can have, with the name that it would get.
MEMBERS = [Slot.in_pool("c", "w", index) for index in range(3)] + [Slot.in_pool("c", "bastion")]
PARTS = [
    ("network", Slot("c"), "network", "c"),
    ("subnet", Slot("c"), "subnet:4", "c-ipv4"),
    ("router", Slot("c"), "router", "c"),
    ("port", Slot("c"), "api-port", "c-api"),
    ("floating_ip", Slot("c"), "api-address", ""),
    ("load_balancer", Slot("c"), "balancer", "c-api"),
    *(("security_group", Slot("c"), f"group:{role}", f"c-{role}") for role in ("control_plane", "worker", "bastion")),
    *(("server", slot, "server", slot.name) for slot in MEMBERS),
    *(("port", slot, "port:0", f"{slot.name}-0") for slot in MEMBERS),
    *(("floating_ip", slot, "address", "") for slot in MEMBERS),
    *(("volume", slot, f"volume:{name}", f"{slot.name}-{name}") for slot in MEMBERS for name in ("root", "d")),
]
NETWORK, SUBNET = "00000000-network", "00000000-subnet"
FIELDS = {
    "network": {"subnets": []},
    "subnet": {"network_id": NETWORK, "cidr": "10.6.0.0/24", "ip_version": 4, "allocation_pools": []},
    "router": {"ip": {}},
    "port": {"network_id": NETWORK, "fixed_ips": [], "ip": {}, "device_id": "", "device_owner": "", "mac_address": ""},
    "floating_ip": {"port_id": None, "router_id": None, "floating_network_id": "public"},
    "load_balancer": {
        "provisioning_status": "ACTIVE",
        "vip_port_id": "",
        "vip_address": "10.6.0.9",
        "provider": "",
        "vip_subnet_id": SUBNET,
    },
    "security_group": {"security_group_rules": []},
    "server": {"status": "ACTIVE", "flavor": {}, "tags": []},
    "volume": {"status": "available", "size": 1, "volume_type": "", "attachments": [], "availability_zone": ""},
}
CATALOG = {
    "image": [{"id": "image", "name": "image", "status": "active"}],
    "flavor": [{"id": "flavor", "name": "flavor", "disk": 1, "ram": 1, "vcpus": 1}],
    "network": [{"id": "public", "name": "public", "router:external": True, "project_id": "admin"}],
}


def snapshot(holdings):
    """Returns the records by kind, and the ids of those that are not the cluster's."""
    records, foreign = {kind: list(found) for kind, found in CATALOG.items()}, set()
    for number, ((kind, slot, part, name), whose) in enumerate(holdings):
        if whose == "another cluster":
            slot = Slot.in_pool("c-w", "x", slot.index) if slot.pool else Slot("C")
        mark = "" if whose == "unmarked" else str(Mark(slot, part, "earlier"))
        record = {"id": str(uuid.UUID(int=number + 1)), "name": name, "floating_ip_address": f"192.0.2.{number}"}
        record |= {"metadata": {MARK_KEY: mark}} if kind in ("server", "volume") else {"description": mark}
        record["project_id"] = "other" if whose == "another project" else "own"
        records.setdefault(kind, []).append(record | FIELDS[kind])
        foreign |= {record["id"]} if whose != "ours" else set()
    return records, foreign


def planned(records, planner):
    snapshot = Snapshot("own", set(SERVICE_NAMES))
    while True:
        ctx = Context.start(
            snapshot,
            Run("now", force=True, purge_volumes=True),
            Problems(),
            Slot("c"),
            Query("server"),
            with_volumes=True,
        )
        try:
            planner(ctx)
        except Unread as unread:
            for query in unread.queries:
                snapshot.answers[query] = [
                    each for each in records.get(query.kind, ()) if query.id in (None, each["id"])
                ]
        else:
            return ctx.plan


holdings = st.lists(
    st.tuples(st.sampled_from(PARTS), st.sampled_from(["ours", "unmarked", "another cluster", "another project"])),
    min_size=8,
    max_size=60,
    unique=True,
)
definitions = st.fixed_dictionaries(
    {
        "name": st.just("c"),
        "machine_defaults": st.just({"image": "image", "flavor": "flavor"}),
        "network": st.just({"cidr": "10.6.0.0/24"}),
        "api": st.fixed_dictionaries({"load_balancer": st.booleans(), "floating_ip": st.booleans()}),
        "bastion": st.fixed_dictionaries({"enabled": st.booleans()}),
        "prune": st.booleans(),
        "replace": st.booleans(),
        "pools": st.tuples(
            st.fixed_dictionaries(
                {
                    "name": st.just("w"),
                    "state": st.sampled_from(["present", "absent"]),
                    "size": st.integers(0, 3),
                    "template": st.sampled_from(
                        [
                            {},
                            {
                                "root_volume": {"size": 2},
                                "data_volumes": [{"name": "d", "size": 2}],
                                "floating_ip": True,
                            },
                        ]
                    ),
                }
            )
        ),
    }
)


def both_plans(records, definition):
    fields = Fields(definition, "", None, Problems())
    desired = read_definition(fields, Run.read(fields))
    yield planned(records, lambda ctx: plan_definition(ctx, desired))
    yield planned(records, lambda ctx: plan_teardown(ctx, read_infrastructure(ctx)))


def touched(plan, ids):
    return {each for step in plan.steps for each in ids if each in repr(step.operation)}


@SEEDED
@given(holdings, definitions)
def test_no_step_touches_what_is_not_ours(held, definition):
    records, foreign = snapshot(held)
    for plan in both_plans(records, definition):
        assert touched(plan, foreign) == set()
        assert all(earlier < step.key for step in plan.steps for earlier in step.after)


@pytest.mark.parametrize("whose", ["unmarked", "another cluster", "another project"])
def test_that_check_catches_a_planner_that_takes_all_for_ours(monkeypatch, whose):
    ours = snapshot([(part, "ours") for part in PARTS])[0]
    marks = {each["id"]: mark_of(kind, each) for kind, found in ours.items() for each in found}
    records, foreign = snapshot([(part, whose) for part in PARTS])
    definition = {"name": "c", "bastion": {"enabled": False}, "pools": [{"name": "w", "state": "absent"}]}
    definition["parts"] = ["bastion", "pools"]
    assert [touched(plan, foreign) for plan in both_plans(records, definition)] == [set(), set()]

    def careless(self, kind, record):
        return marks[record["id"]] and Resource(kind, marks[record["id"]], record)

    monkeypatch.setattr(OwnedResources, "ours", careless)
    by_definition, by_teardown = (touched(plan, foreign) for plan in both_plans(records, definition))
    assert by_teardown == foreign
    assert {each["id"] for each in records["server"]} <= by_definition


@SEEDED
@given(holdings)
def test_teardown_reaches_all_that_is_ours(held):
    records, foreign = snapshot(held)
    ours = {each["id"] for each in itertools.chain(*records.values()) if "floating_ip_address" in each} - foreign
    plan = planned(records, lambda ctx: plan_teardown(ctx, read_infrastructure(ctx)))
    reached = repr([step.operation for step in plan.steps]) + repr(plan.leftovers)
    # A subnet is reached through its network, and these records put it on none.
    subnets = {each["id"] for each in records.get("subnet", ())}
    assert [each for each in ours - subnets if each not in reached] == []
