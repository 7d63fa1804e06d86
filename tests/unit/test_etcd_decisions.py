"""May a member go, restart or come, and is a version step allowed: tables, and seeded properties."""

import itertools

import pytest
from ansible_collections.capo.infra.plugins.module_utils._model.etcd import (
    abandoned,
    against_joining,
    against_leaving,
    against_restart,
    next_leader,
)
from ansible_collections.capo.infra.plugins.module_utils._model.versions import against_upgrade
from support.observations import etcd_of


def verdict(why, expected):
    assert (why is None) if expected is None else (expected in (why or "")), why


@pytest.mark.parametrize(
    ("states", "expected"),
    [
        ("up", "it is etcd's last member"),
        ("up learner", "it is etcd's last member"),
        ("up up", None),
        ("down up", "1 healthy of 2 members, and needs 2: c-cp-0 is down"),
        ("up up up", None),
        ("down up up", None),
        ("up down up", "1 healthy of 2 members, and needs 2: c-cp-1 is down"),
        ("up unproven up", "c-cp-1 is unproven"),
        ("unproven up up", None),
        ("up up learner", None),
        ("up down learner", "c-cp-1 is down"),
        ("learner up", None),
        ("unstarted up up", None),
        ("up up unstarted", "the unstarted member at 10.6.0.102 is down"),
        ("up up up down", None),
        ("up up up up down", None),
        ("up up up down down", "2 healthy of 4 members, and needs 3"),
        ("down down up up up", None),
        ("absent down up", None),
        ("up up stranger", None),
        ("up up dead-stranger", "other is down"),
        ("up up up NOSPACE", "etcd has raised an alarm (NOSPACE)"),
    ],
)
def test_may_the_first_member_go(states, expected):
    etcd, unproven = etcd_of(states)
    verdict(against_leaving(etcd, etcd.of("c-cp-0", "10.6.0.100"), unproven), expected)


@pytest.mark.parametrize(
    ("states", "expected"),
    [
        ("up", None),
        ("up up", None),
        ("up down", "c-cp-1 is down"),
        ("up up up", None),
        ("down up up", None),
        ("up up down", "1 healthy of 3 members, and needs 2"),
        ("up up unproven", "c-cp-2 is unproven"),
        ("up up up down", "2 healthy of 4 members, and needs 3"),
        ("up up up up down", None),
        ("up CORRUPT", "alarm (CORRUPT)"),
    ],
)
def test_may_the_first_member_restart(states, expected):
    etcd, unproven = etcd_of(states)
    verdict(against_restart(etcd, etcd.of("c-cp-0", None), unproven), expected)


@pytest.mark.parametrize(
    ("states", "expected"),
    [
        ("up unproven", None),
        ("up up down", "c-cp-2 is down"),
        ("up learner", "c-cp-1 is a learner"),
        ("up up unstarted", "the unstarted member at 10.6.0.102"),
        ("up NOSPACE", "alarm"),
    ],
)
def test_may_a_member_come(states, expected):
    verdict(against_joining(etcd_of(states)[0]), expected)


@pytest.mark.parametrize("size", range(1, 6))
def test_no_removal_that_is_allowed_costs_the_quorum(size):
    for states in itertools.product(("up", "down", "learner", "unstarted", "unproven"), repeat=size):
        etcd, unproven = etcd_of(" ".join(states))
        voters = [each for each in states[1:] if each != "learner"]
        if not against_leaving(etcd, etcd.members[:1], unproven):
            assert 2 * voters.count("up") > len(voters), states
        elif states[0] == "up":
            assert 2 * voters.count("up") <= len(voters), states


@pytest.mark.parametrize(
    ("states", "expected"),
    [("leader up up", "c-cp-1"), ("leader down up", "c-cp-2"), ("leader learner up", "c-cp-2"), ("up leader", None)],
)
def test_who_leads_once_the_first_member_goes(states, expected):
    etcd = etcd_of(states)[0]
    assert getattr(next_leader(etcd, etcd.of("c-cp-0", None)), "name", None) == expected


@pytest.mark.parametrize(
    ("state", "has_a_server", "goes"),
    [
        ("down", False, True),
        ("unstarted", False, True),
        ("down", True, False),
        ("unstarted", True, False),
        ("up", False, False),
        ("dead-stranger", False, False),
    ],
)
def test_only_our_dead_members_with_no_server_are_cleared_away(state, has_a_server, goes):
    etcd = etcd_of(f"{state} up up")[0]
    machines = [(f"c-cp-{index}", f"10.6.0.10{index}") for index in range(0 if has_a_server else 1, 3)]
    assert abandoned(etcd, "C", machines) == [etcd.members[0]] * goes


@pytest.mark.parametrize(
    ("wanted", "plane", "workers", "expected"),
    [
        ("1.34.3", "1.34.3", "1.34.3", None),
        ("1.34.10", "1.34.9", "", None),
        ("1.34.3", "1.33.4", "1.31.0", None),
        ("1.34.3", "1.33.4 1.34.3", "1.33.4", None),
        ("1.35.0", "1.33.4", "", "upgrade to 1.34 first"),
        ("1.35.0", "1.33.4 1.34.3", "", "upgrade to 1.34 first"),
        ("1.33.4", "1.33.4 1.34.3", "", "cannot be downgraded"),
        ("1.34.9", "1.34.10", "", "cannot be downgraded"),
        ("1.35.0", "1.34.3", "1.34.3 1.31.2", "a worker runs 1.31.2"),
    ],
)
def test_version_steps(wanted, plane, workers, expected):
    verdict(against_upgrade(wanted, plane.split(), workers.split()), expected)
