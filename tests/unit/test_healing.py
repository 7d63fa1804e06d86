"""What passes of `maintain` do about sick machines, and what they leave alone."""

import random
from collections import Counter
from dataclasses import replace
from datetime import timedelta

import pytest
from ansible_collections.capo.infra.plugins.module_utils._model.etcd import EtcdSize
from ansible_collections.capo.infra.plugins.module_utils._model.observation import MachineFacts
from support.memory_nodes import World

ALL = ["cp-0", "cp-1", "cp-2", "w-0", "w-1", "w-2", "w-3", "w-4"]


@pytest.fixture
def world(memory, monkeypatch):
    return World(memory, monkeypatch)


def is_idle(world):
    before = world.cloud.writes
    return (world.one_pass(), world.result["stages"], world.cloud.writes) == ("", [], before)


@pytest.mark.parametrize("name", ["w-1", "cp-1"])
@pytest.mark.parametrize(
    ("fault", "remedies"),
    [
        ("hang", ["Reboot"]),
        ("broken", ["Reboot", "Replace"]),
        ("crashed", ["Start"]),
        ("ERROR", ["Replace"]),
        ("deleted", ["Replace"]),
    ],
)
def test_each_fault_gets_its_remedy_and_then_nothing_is_written(world, name, fault, remedies):
    world.strike(name, fault)
    assert world.passes(12) == [f"{each} {name}" for each in remedies]
    assert (world.ready, len(world.members), world.failure) == (ALL, 3, "")
    assert is_idle(world)


def test_the_clock_is_the_nodes_own(world):
    world.strike("w-0", "hang")
    world.wait(4.9)
    assert is_idle(world)
    world.wait(0.1)
    assert world.one_pass() == "Reboot w-0"


def test_a_fault_that_the_node_does_not_show_is_timed_from_its_sighting(world):
    well = world.observe().etcd
    down = replace(well, members=(replace(well.members[0], healthy=False), *well.members[1:]))
    for _blip in range(2):
        world.shown["etcd"] = down
        assert world.passes(4) == []
        del world.shown["etcd"]
        assert world.passes(2) == []
    world.shown["etcd"] = down
    assert world.passes(6) == ["Reboot cp-0"]


def test_a_machine_that_keeps_falling_sick_is_replaced_and_then_given_up(world):
    done = []
    for _time in range(4):
        world.strike("w-0", "hang")
        done += world.passes(8)
    assert done == ["Reboot w-0", "Replace w-0", "Replace w-0"]
    assert "given up after 3 tries" in world.failure


def test_a_reboot_that_nova_never_ends_is_followed_by_a_replacement(world):
    world.strike("w-0", "broken")
    assert world.passes(6) == ["Reboot w-0"]
    world.strike("w-0", "REBOOT")
    assert world.passes(6) == ["Replace w-0"]


@pytest.mark.parametrize(
    ("fault", "server", "node", "said"),
    [
        ("stopped", {}, {}, "someone has made it SHUTOFF"),
        ("SHELVED_OFFLOADED", {}, {}, "someone has made it SHELVED"),
        ("RESCUE", {}, {}, "someone has made it RESCUE"),
        ("MIGRATING", {}, {}, "is in the state MIGRATING"),
        ("REBUILD", {}, {}, "is in the state REBUILD"),
        ("hang", {"OS-EXT-STS:task_state": "image_snapshot"}, {}, "Nova is at work"),
        ("ERROR", {"locked": True}, {}, "someone has locked it"),
        ("hang", {}, {"may_be_healed": False}, "capo.infra/heal"),
        ("ACTIVE", {}, {"blocking_taints": ["node.cloudprovider.kubernetes.io/uninitialized"]}, "an add-on's to lift"),
        ("ACTIVE", {}, {"cordoned": True}, "is cordoned"),
        ("ACTIVE", {}, {"pressure": ["DiskPressure"]}, "DiskPressure"),
    ],
)
def test_what_is_left_alone(world, fault, server, node, said):
    world.strike("w-0", fault)
    world.server("w-0").update(server)
    world.node("w-0").more.update(node)
    world.wait(600)
    assert is_idle(world)
    assert said in world.findings


def test_healing_can_be_turned_off(world):
    world.definition["healing"] = "false"
    world.strike("w-0", "hang")
    world.wait(600)
    assert is_idle(world)


def test_local_data_gets_a_reboot_and_no_replacement_unless_asked(world):
    world.shown["local_volumes"] = {"c-w-0": ["default/db"]}
    world.strike("w-0", "broken")
    assert world.passes(20) == ["Reboot w-0"]
    assert "it holds the data of default/db" in world.failure
    world.definition["discard_local_volumes"] = True
    assert world.one_pass() == "Replace w-0"


def test_a_lone_control_plane_is_never_replaced(memory, monkeypatch):
    world = World(memory, monkeypatch, plane=1)
    world.node("cp-0").more |= {"ready": False}
    assert world.passes(20) == ["Reboot cp-0"]
    assert "it is the whole control plane" in world.failure


@pytest.mark.parametrize(
    ("limit", "sick", "heals"),
    [(None, 2, True), (None, 3, False), (0, 1, True), (1, 2, False), ("60%", 3, True), ("100%", 5, True)],
)
def test_too_many_sick_machines_stop_all_healing(world, limit, sick, heals):
    world.definition["healing"] = {"max_unhealthy": limit}
    for index in range(sick):
        world.strike(f"w-{index}", "hang")
    assert len(world.passes(12)) == sick * heals
    assert heals or f"{sick} of 5 machines are sick in the pool w" in world.failure


def test_pools_of_one_do_not_get_past_the_brake(memory, monkeypatch):
    world = World(
        memory,
        monkeypatch,
        workers=1,
        pools=[{"name": each, "autoscale": True, "min_size": 1, "max_size": 1} for each in "ab"],
    )
    assert world.passes(2) == ["Add a-0", "Add b-0"]
    world.cut_off = {"c-a-0", "c-b-0"}
    assert world.passes(20) == []
    assert "2 of 3 machines are sick in all workers" in world.failure


def test_with_the_api_down_nothing_is_written(world):
    world.strike("w-0", "deleted")
    world.api_is_down = True
    assert is_idle(world)
    assert "Kubernetes cannot be read" in world.failure


def test_a_replacement_gets_its_siblings_image(world):
    world.definition["image"], world.bad_images = "ubuntu-26.04", {"ubuntu-26.04"}
    world.strike("w-0", "deleted")
    assert world.passes(2) == ["Replace w-0"]
    assert (world.ready, world.server("w-0")["image"]["id"]) == (ALL, "ubuntu-24.04")


@pytest.mark.parametrize("trouble", ["join", "boot"])
def test_it_gives_up_for_a_day_and_replaces_no_other_machine_meanwhile(world, trouble):
    world.bad_images, world.cloud.boots_fail = {"ubuntu-24.04"}, trouble == "boot"
    world.strike("w-0", "ERROR")
    assert len([each for each in world.passes(20) if each.endswith("w-0")]) == 3
    world.strike("w-1", "broken")
    assert [each for each in world.passes(90) if "Node objects" not in each] == ["Reboot w-1"]
    assert "given up after 3 tries" in world.failure
    assert "the replacement of c-w-0 has not come to work" in world.failure
    world.bad_images, world.cloud.boots_fail = set(), False
    world.wait(24 * 60)
    world.passes(20)
    assert (world.ready, world.failure) == (ALL, "")


def test_a_full_quota_is_told_and_costs_no_try(world):
    world.strike("w-0", "deleted")
    world.cloud.most_servers = 8
    assert world.passes(10) == ["Remove the old Node objects"]
    assert "quota instances is too low" in world.failure
    world.cloud.most_servers = 9
    assert world.one_pass() == "Replace w-0"


def test_an_omitted_setting_stops_a_replacement(world):
    world.node("w-1").more["own_labels"] = ["team"]
    world.strike("w-0", "ERROR")
    assert world.passes(8) == []
    assert "labels: is omitted" in world.failure


@pytest.mark.parametrize("action", ["check", "leave", "fence", "release", "join", "ready", "components"])
def test_a_killed_pass_is_finished_by_later_ones(world, action):
    world.strike("cp-2", "ERROR")
    world.kill_before = action
    world.passes(20)
    assert (world.kill_before, world.ready, len(world.members), world.failure) == (None, ALL, 3, "")
    assert is_idle(world)


@pytest.mark.parametrize(
    ("node", "shown", "said"),
    [
        ({"paused": True}, {}, "c-w-1 is not back in service"),
        ({"unchecked": True}, {}, "c-w-1 is not back in service"),
        ({"settings": {"join": ""}}, {}, "c-w-1 is half updated"),
        ({"version": "1.34.3"}, {}, "1.33.4 and 1.34.3"),
        ({}, {"settings": {"rotation": '{"what": ["authorities"]}'}}, "rotation of authorities is unfinished"),
    ],
)
def test_what_another_playbook_left_half_done_is_only_reported(world, node, shown, said):
    world.strike("w-0", "deleted")
    world.node("w-1").more, world.shown = node, shown
    assert is_idle(world)
    assert said in world.failure


def test_a_destroy_says_first_that_it_has_begun(world, monkeypatch):
    def die(server_id):
        raise KeyboardInterrupt

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(world.cloud, "delete_server", die)
        world.memory.cluster(name="c", state="absent", run_id="killed")
    world.strike("w-0", "deleted")
    assert world.one_pass() == ""
    assert world.result["busy"]
    world.memory.lease(cluster="c", run_id="killed", state="absent")
    assert is_idle(world)
    assert "A destroy is unfinished" in world.failure


def test_a_pass_changes_no_size_and_rolls_no_machine(world):
    for size in (2, 9):
        world.definition |= {"pool_sizes": {"w": size}, "generation": size, "kubernetes_version": "1.34.3"}
        assert is_idle(world)


@pytest.mark.parametrize(
    ("alarms", "total", "in_use", "done"),
    [
        ((), 60, 30, "Defragment etcd"),
        ((), 40, 1, ""),
        ((), 90, 80, ""),
        (("NOSPACE",), 100, 100, "Defragment etcd"),
        (("CORRUPT", "NOSPACE"), 100, 10, ""),
    ],
)
def test_when_etcd_is_defragmented(world, alarms, total, in_use, done):
    etcd = replace(world.observe().etcd, alarms=alarms)
    world.shown = {"etcd": etcd, "etcd_sizes": [EtcdSize(total, in_use)], "etcd_quota": 100}
    assert world.one_pass() == done
    assert ("CORRUPT" in world.failure) == ("CORRUPT" in alarms)


@pytest.mark.parametrize(
    ("days", "done"), [(61, ""), (59, "Renew the certificates of cp-0, cp-1, cp-2; Sign the kubelets of w-0")]
)
def test_when_certificates_are_renewed(world, days, done):
    end = world.now + timedelta(days=days)
    world.shown["machines"] = {world.server("cp-0")["id"]: MachineFacts(end, end + timedelta(days=999))}
    world.node("w-0").more["signed_until"] = end
    assert world.one_pass() == done


def test_work_on_a_worker_keeps_no_certificate_waiting(world):
    world.node("w-1").more["signed_until"] = world.now + timedelta(days=5)
    world.strike("w-0", "deleted")
    assert world.one_pass() == "Replace w-0; Sign the kubelets of w-1"


def test_an_etcd_that_cannot_be_read_fails_the_pass_and_spares_the_control_plane(world):
    world.shown = {"etcd": None, "etcd_unknown": "no answer"}
    world.strike("cp-0", "ERROR")
    assert world.passes(7) == []
    assert "etcd cannot be read" in world.failure


@pytest.mark.parametrize("seed", [0, *(pytest.param(each, marks=pytest.mark.variation) for each in range(1, 30))])
def test_the_properties_of_a_month_of_random_faults(world, seed):
    chance, tries, end = random.Random(seed), [], world.now + timedelta(days=30)
    struck = Counter()

    def night(minutes):
        for _each in range(minutes // 3):
            done = world.one_pass().split()
            if len(done) == 2:
                tries.append((done[1], world.now))
            world.wait(3)

    while world.now < end:
        trouble = chance.choice(["none"] * 4 + ["cut off", "api", "image", "hosts", "quota", "kill", "blip", "roll"])
        victims = [chance.choice(ALL), chance.choice(ALL[3:])][: chance.choice([1, 1, 2])]
        for name in dict.fromkeys(victims if trouble not in ("cut off", "blip") else ()):
            world.strike(name, chance.choice(["hang", "broken", "crashed", "ERROR", "deleted"]))
            struck[name] += 1
        before, servers = len(tries), set(world.cloud.records["server"])
        world.cut_off = {f"c-{name}" for name in chance.sample(ALL[3:], {"cut off": 4, "blip": 1}.get(trouble, 0))}
        world.api_is_down, world.cloud.boots_fail = trouble == "api", trouble == "hosts"
        world.bad_images = {"ubuntu-24.04"} if trouble == "image" else set()
        world.cloud.most_servers = len(servers) if trouble == "quota" else -1
        world.kill_before = chance.choice(["reboot", "fence", "join", "ready"]) if trouble == "kill" else None
        world.shown = {"api_versions": frozenset(["1.34.3"])} if trouble == "roll" else {}
        night(3 if trouble == "blip" else 45)
        if trouble in ("cut off", "api", "roll", "blip"):
            assert (len(tries), set(world.cloud.records["server"])) == (before, servers), trouble
            assert bool(world.failure) == (trouble != "blip")
        assert world.ready == ALL or world.failure or trouble == "blip"
        world.cut_off, world.bad_images, world.shown, world.kill_before = set(), set(), {}, None
        world.api_is_down, world.cloud.boots_fail, world.cloud.most_servers = False, False, -1
        if world.ready != ALL:
            world.wait(24 * 60)
            night(45)
        assert world.ready == ALL, world.failure
        world.one_pass()
        assert is_idle(world)
        world.wait(chance.randrange(2 * 60, 36 * 60))
    assert world.deleted_while_working == []
    for name, time in tries:
        assert struck[name]
        assert sum(other == name and time <= at < time + timedelta(hours=1) for other, at in tries) <= 3
    assert len(tries) > 10
