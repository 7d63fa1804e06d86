"""Through the playbooks: what was shown is what is done, and a machine is unproven until its gate has passed."""

import json

import pytest
from support.driver import SMALL
from support.runs import build, ids, killed_after, roll, variables

NEWER = {"image": "ubuntu-26.04"}
PLANE = {"name": "cp", "role": "control_plane", "size": 3}


class Hooks:
    """Both hooks. They log each machine and whether it is up, and after_create fails for the names in `failing`."""

    def __init__(self, folder):
        self.log = folder / "log"
        self.log.touch()
        self.variables = {}
        for hook in ("before_delete", "after_create"):
            line = hook + " {{ capo_machines | map(attribute='name') | join(',') }} {{ capo_machines[0].status }}"
            tasks = [{"shell": f"echo {line} >> {self.log}"}]
            if hook == "after_create":
                failing = (
                    "capo_machines | selectattr('name', 'in', capo_test_failing | default([])) | list | length > 0"
                )
                tasks.append({"fail": {"msg": "not healthy"}, "when": failing})
            (folder / f"{hook}.yml").write_text(json.dumps(tasks))
            self.variables[hook] = str(folder / f"{hook}.yml")

    def of(self, definition, failing=()):
        return variables(definition | self.variables) | {"capo_test_failing": list(failing)}

    def calls(self):
        """Since the last time."""
        lines = self.log.read_text().splitlines()
        self.log.write_text("")
        return [line.removesuffix(" ACTIVE") for line in lines]


@pytest.fixture
def hooks(tmp_path):
    return Hooks(tmp_path)


def cluster(*pools):
    network = {"cidr": "10.6.0.0/24", "external_network": False}
    return {"name": "c", "network": network, "machine_defaults": SMALL, "pools": list(pools)}


def test_a_failed_gate_outlasts_a_cluster_run(op, hooks):
    build(op, cluster(PLANE))
    before, newer = ids(op), hooks.of(cluster(PLANE) | NEWER, failing=["c-cp-0"])
    output = op.playbook("rolling_update", newer, fails=True)
    assert output.index("3. Replace c-cp-2 (image)") < output.index("before_delete")
    assert hooks.calls() == ["before_delete c-cp-0", "after_create c-cp-0"]
    stopped = ids(op)

    op.playbook("cluster", newer, fails=True)
    assert "stay unproven" in op.playbook("cluster", variables(cluster(PLANE) | NEWER))  # with no hook at all
    op.playbook("rolling_update", newer, fails=True)
    assert hooks.calls() == ["after_create c-cp-0"] * 2
    assert ids(op) == stopped == before | {"c-cp-0": stopped["c-cp-0"]}
    assert " gate=hook " in op.held("servers")["c-cp-0"]["metadata"]["capo:mark"]


@pytest.mark.variation
def test_going_back_to_the_old_image_starts_with_the_machine_that_failed(op, hooks):
    build(op, cluster(PLANE))
    op.playbook("rolling_update", hooks.of(cluster(PLANE) | NEWER, failing=["c-cp-1"]), fails=True)
    stopped = ids(op)
    hooks.calls()
    op.deleted_servers()
    op.playbook("rolling_update", hooks.of(cluster(PLANE)))
    assert op.deleted_servers() == [stopped["c-cp-1"], stopped["c-cp-0"]]
    assert hooks.calls() == [f"{hook} c-cp-{index}" for index in (1, 0) for hook in ("before_delete", "after_create")]
    assert not [each for each in op.held("servers").values() if "gate=" in each["metadata"]["capo:mark"]]


@pytest.mark.parametrize(
    ("size", "calls", "volumes"),
    [
        (1, ["after_create c-w-0", "before_delete c-w-1"], ["c-w-0-d", "c-w-1-d"]),
        (2, ["after_create c-w-0"], ["c-w-0-d", "c-w-1-d"]),
    ],
)
@pytest.mark.variation
def test_cluster_after_a_roll_that_was_killed_with_only_the_surge_up(op, hooks, size, calls, volumes):
    pool = {"name": "w", "size": 1, "max_surge": 1, "template": {"data_volumes": [{"name": "d", "size": 1}]}}
    build(op, cluster(pool))
    op.host["lease_seconds"] = 4
    killed_after(op, "nova DELETE /v2.1/servers/", lambda: roll(op, cluster(pool) | NEWER | hooks.variables))
    surge = ids(op)["c-w-1"]
    op.project.requests()
    op.playbook("cluster", hooks.of(cluster(pool | {"size": size}) | NEWER))
    assert hooks.calls() == calls
    assert sum((each["method"], each["path"]) == ("POST", "/v2.1/servers") for each in op.project.writes()) == 1
    assert (len(ids(op)), ids(op).get("c-w-1", surge)) == (size, surge)
    assert sorted(op.held("volumes")) == volumes


@pytest.mark.variation
def test_an_unproven_replacement_that_is_down_is_in_the_plan_and_is_drained(op, hooks):
    definition = cluster({"name": "w", "size": 1})
    build(op, definition)
    op.playbook("rolling_update", hooks.of(definition | NEWER, failing=["c-w-0"]), fails=True)
    unproven = ids(op)["c-w-0"]
    op.stop_by_hand(unproven)
    hooks.calls()
    output = op.playbook("rolling_update", hooks.of(definition | NEWER), "--check")
    assert "-/+ replace server c-w-0 (SHUTOFF)" in output
    assert "1. Replace c-w-0 (SHUTOFF)" in output
    op.playbook("rolling_update", hooks.of(definition | NEWER))
    assert hooks.calls() == ["before_delete c-w-0 SHUTOFF", "after_create c-w-0"]
    assert ids(op)["c-w-0"] != unproven


@pytest.mark.variation
def test_a_successor_is_up_and_proven_before_the_old_pool_is_drained(op, hooks):
    build(op, cluster({"name": "old", "size": 1}))
    definition = cluster({"name": "old", "state": "absent"}, {"name": "new", "size": 1})
    op.playbook("cluster", hooks.of(definition, failing=["c-new-0"]), fails=True)
    assert sorted(ids(op)) == ["c-new-0", "c-old-0"]
    op.playbook("cluster", hooks.of(definition))
    assert hooks.calls() == ["after_create c-new-0", "after_create c-new-0", "before_delete c-old-0"]
    assert list(ids(op)) == ["c-new-0"]


@pytest.mark.variation
def test_each_cluster_of_a_fleet_walks_its_own_stages_in_order(op, hooks, tmp_path):
    sizes = {"a": (2, 1), "b": (1, 2)}
    for name, (before, _after) in sizes.items():
        build(op, cluster({"name": "w", "size": before}) | {"name": name})
    hosts = {name: {"capo_cluster_name": name, "capo_cluster_w_size": after} for name, (_, after) in sizes.items()}
    (tmp_path / "fleet.json").write_text(json.dumps({"capo_fleet": {"hosts": hosts}}))
    shared = hooks.of(cluster({"name": "w"}) | NEWER)
    del shared["capo_cluster_name"]
    op.playbook("rolling_update", shared, "-i", tmp_path / "fleet.json")
    calls = hooks.calls()
    assert [each for each in calls if " a-" in each] == [
        "before_delete a-w-1",
        "before_delete a-w-0",
        "after_create a-w-0",
    ]
    assert [each for each in calls if " b-" in each] == [
        "after_create b-w-1",
        "before_delete b-w-0",
        "after_create b-w-0",
    ]
    assert sorted(ids(op)) == ["a-w-0", "b-w-0", "b-w-1"]
