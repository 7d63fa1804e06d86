"""Which stored backup is the latest, which ones go, and when one is taken."""

import random
from datetime import UTC, datetime, timedelta

import pytest
from ansible_collections.capo.infra.plugins.module_utils._kubernetes.store.store import Store
from ansible_collections.capo.infra.plugins.module_utils._model.backups import (
    StoredBackup,
    backups_among,
    choose_latest,
    name_of_a_backup,
    to_thin,
)
from ansible_collections.capo.infra.plugins.plugin_utils._arguments import arguments_for
from support.memory_nodes import World

NOW = datetime(2026, 6, 1, tzinfo=UTC)
S3 = {"destination": "s3://bucket/prod", "recipients": ["age1" + "q" * 58]}


def stored(*entries):
    """Each is the hours since, and an identity's letter. A capital one was never read back."""
    names = []
    for hours, letter in entries:
        name = name_of_a_backup("c", letter.lower() * 8, NOW - timedelta(hours=hours), encrypted=True)
        names += [name, *[f"{name}.sha256"] * letter.islower()]
    return backups_among(names, "c")


@pytest.mark.parametrize(
    ("entries", "identity", "chosen"),
    [
        ([(3, "a"), (2, "a"), (1, "A")], "a", 2),
        ([(3, "a"), (1, "b")], "a", 3),
        ([(3, "a"), (-48, "a")], "a", 3),
        ([(3, "a"), (1, "B")], None, 3),
        ([(3, "a"), (1, "b")], None, "several clusters"),
        ([(1, "b")], "a", "only of another"),
        ([(1, "A")], "a", "no good backup"),
    ],
)
def test_the_latest_never_crosses_to_another_cluster_of_that_name(entries, identity, chosen):
    if isinstance(chosen, str):
        with pytest.raises(ValueError, match=chosen):
            choose_latest(stored(*entries), identity and identity * 8, NOW)
    else:
        assert choose_latest(stored(*entries), identity and identity * 8, NOW).created == NOW - timedelta(hours=chosen)


@pytest.mark.parametrize("seed", range(50))
def test_the_properties_of_thinning(seed):
    chance = random.Random(seed)
    backups = stored((0, "a"), *((hours, chance.choice("aaaAb")) for hours in chance.sample(range(1, 600), 60)))
    last, daily = chance.randint(1, 9), chance.randint(0, 15)
    going = to_thin(backups, backups[-1], last=last, daily=daily)
    good = [each for each in backups if each.is_good and each.identity == "a" * 8]
    left = [each for each in good if each not in going]
    assert {each.identity for each in going} == {"a" * 8}
    assert left[-last:] == good[-last:]
    assert len({each.created.date() for each in left}) >= min(daily, len({each.created.date() for each in good}))
    assert len(left) <= last + 2 * daily
    assert to_thin([each for each in backups if each not in going], backups[-1], last=last, daily=daily) == []


@pytest.fixture
def world(memory, monkeypatch):
    world = World(memory, monkeypatch, workers=1, backups=S3)
    identity = memory.held("security_groups")["c-control-plane"]["id"][:8]
    world.stored = [StoredBackup(world.now, "the-last", identity)]
    monkeypatch.setattr(Store, "backups", lambda store: world.stored)
    return world


def status(world):
    return " ".join(world.memory.plan(**arguments_for("plan", world.definition), on_problem="warn")["findings"])


@pytest.mark.parametrize(("hours", "is_due", "is_overdue"), [(5.9, False, False), (6, True, False), (9.1, True, True)])
def test_when_one_is_due_and_overdue(world, hours, is_due, is_overdue):
    world.wait(hours * 60)
    assert world.one_pass() == "Take a backup" * is_due
    assert ("A backup is overdue: the last good one is the-last" in status(world)) == is_overdue


def test_a_pass_backs_up_also_while_it_may_do_nothing_else(world):
    world.stored, world.node("w-0").more = [], {"paused": True}
    assert (world.one_pass(), "unfinished" in world.failure) == ("Take a backup", True)


def test_a_store_that_is_down_holds_up_no_repair(world, monkeypatch):
    def down(store):
        raise ValueError("connection refused")

    monkeypatch.setattr(Store, "backups", down)
    world.strike("w-0", "deleted")
    assert (world.one_pass(), world.failure) == ("Replace w-0", "No backup can be taken. connection refused.")
    assert "could not be listed. connection refused" in status(world)


@pytest.mark.parametrize(
    ("variables", "shown", "first"),
    [
        ({"kubernetes_version": "1.34.3"}, {}, True),
        ({"rotate": ["encryption_key"]}, {}, True),
        ({"generation": 1}, {}, False),
        ({"kubernetes_version": "1.34.3"}, {"api_versions": frozenset(["1.33.4", "1.34.3"])}, False),
    ],
)
def test_a_roll_takes_one_before_an_upgrade_or_a_rotation(cluster, variables, shown, first):
    made = cluster()
    for name in ("cp-1", "cp-2"):
        made.machine(name)
    made.show(**shown)
    made.plan(backups=S3, **variables)
    assert (made.phases.startswith("store |"), made.phases.count("store")) == (first, first)


@pytest.mark.parametrize(
    ("variables", "said"),
    [
        ({"backups": {"destination": "s3://bucket"}}, "backups.recipients: are required"),
        ({"backups": S3 | {"destination": "s3:/bucket"}}, "must be s3://BUCKET/PREFIX"),
        ({"backups": S3 | {"destination": "https://id:hush@example.org/b"}}, "must be s3://BUCKET/PREFIX"),
        ({"backups": S3 | {"recipients": ["AGE-SECRET-KEY-1hush"]}}, "must be public keys"),
        ({"backups": S3 | {"keep": {"last": 0}}}, "keep.last"),
        ({"backups": S3 | {"every": "0h"}}, "backups.every"),
        ({"backups": {"destination": "folder", "endpoint": "https://example.org"}}, "endpoint: has no use"),
        ({"backups": S3, "restore_from": "../other"}, "restore_from: must be latest"),
        ({"restore_from": "latest"}, "restore_from: needs backups"),
        ({"backups": S3, "kubernetes": None}, "backups: needs kubernetes"),
    ],
)
def test_bad_input_is_refused(cluster, variables, said):
    message = cluster().plan(**variables)
    assert said in message
    assert "hush" not in message
