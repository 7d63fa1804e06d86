"""Machines are replaced in order, keep what is theirs, and a stopped roll resumes."""

import json

import pytest
from support.driver import SMALL
from support.runs import build, ids, killed_after, variables
from support.watcher import counts, watching

INSIDE = {"cidr": "10.6.0.0/24", "external_network": False}
NEWER = SMALL | {"image": "ubuntu-26.04"}


def addresses(op):
    public = {each["port_id"]: each["floating_ip_address"] for each in op.held("floatingips").values()}
    return {name: (port["fixed_ips"], public.get(port["id"])) for name, port in op.held("ports").items()}


@pytest.mark.variation
def test_a_new_image_rolls_through_ten_machines(op):
    workers = {"name": "w", "size": 6, "max_surge": 1, "max_unavailable": 0}
    plane = {
        "name": "cp",
        "role": "control_plane",
        "size": 3,
        "template": {"data_volumes": [{"name": "etcd", "size": 1}]},
    }
    definition = {"name": "c", "network": {"cidr": "10.6.0.0/24"}, "api": {"load_balancer": True}, "bastion": {}}
    definition |= {"pools": [workers, plane], "machine_defaults": SMALL}
    build(op, definition)
    before, volumes, places = ids(op), ids(op, "volumes"), addresses(op)

    newer = variables(definition | {"machine_defaults": NEWER})
    op.project.requests()
    outdated = op.playbook("cluster", newer).partition("Next: Outdated: ")[2].splitlines()[0]
    assert (outdated.count("c-"), outdated.endswith(" and 2 more. Run the playbook rolling_update.")) == (8, True)
    assert "capo_cluster_cloud_only=true" in op.playbook("rolling_update", newer, fails=True)
    assert op.project.writes() == []

    with watching(op) as seen:
        output = op.playbook("rolling_update", newer | {"capo_cluster_cloud_only": "true"})
    assert "Outdated" not in output
    assert (min(counts(seen, "c-w-")), max(counts(seen, "c-w-")), min(counts(seen, "c-cp-"))) == (6, 7, 2)
    order = [
        each["path"].rpartition("/")[2]
        for each in op.project.writes()
        if (each["method"], each["service"]) == ("DELETE", "nova")
    ]
    names = ["c-bastion", "c-cp-0", "c-cp-1", "c-cp-2", *(f"c-w-{index}" for index in range(6))]
    assert order[:-1] == [before[name] for name in names]  # and last the surge machine
    image = op.sdk.image.find_image(NEWER["image"]).id
    assert {name: each["image"]["id"] for name, each in op.held("servers").items()} == dict.fromkeys(before, image)
    assert (ids(op, "volumes"), addresses(op)) == (volumes, places)
    assert {each["status"] for each in op.held("volumes").values()} == {"in-use"}


@pytest.mark.variation
def test_a_failure_stops_the_roll_and_the_rerun_finishes_it(op, tmp_path):
    log = tmp_path / "log"
    definition = {"name": "c", "network": INSIDE, "pools": [{"name": "w", "size": 3}], "machine_defaults": SMALL}
    for hook in ("before_delete", "after_create"):
        line = {"path": str(log), "create": True, "line": hook + " {{ item.name }} {{ item.id }}"}
        definition[hook] = str(tmp_path / f"{hook}.yml")
        (tmp_path / f"{hook}.yml").write_text(json.dumps([{"lineinfile": line, "loop": "{{ capo_machines }}"}]))
    build(op, definition)
    before, places = ids(op), addresses(op)

    newer = variables(definition | {"generation": 1})
    op.project.fault("boot c-w-1$", "fail", times=-1)
    assert "The server c-w-1 failed" in op.playbook("rolling_update", newer, fails=True)
    between = ids(op)
    assert between == {"c-w-0": between["c-w-0"], "c-w-2": before["c-w-2"]}
    assert op.info(cluster="c")["clusters"][0]["orphans"] == []

    op.project.calm()
    op.playbook("rolling_update", newer)
    after = ids(op)
    assert after["c-w-0"] == between["c-w-0"]
    assert addresses(op) == places
    hooks = (("before_delete", before), ("after_create", after))
    assert log.read_text().splitlines() == [
        f"{hook} {name} {known[name]}" for name in sorted(before) for hook, known in hooks
    ]
    assert not set(before.values()) & set(after.values())


def test_a_killed_replacement_resumes_with_its_data(op):
    op.cluster(name="c", network=INSIDE)
    template = {"root_volume": {"size": 1}, "data_volumes": [{"name": "d", "size": 1}]}
    pool = {"name": "w", "cluster": "c", "role": "worker", "size": 2}
    op.pool(**pool, template=SMALL | template)
    volumes, places = ids(op, "volumes"), addresses(op)
    roll = pool | {"template": NEWER | template, "replace": True, "max_surge": "50%"}
    killed_after(op, "nova DELETE /v2.1/servers/", lambda: op.pool(**roll))
    op.pool(**roll, purge_volumes=True)
    now = op.held("volumes")
    assert sorted(ids(op)) == ["c-w-0", "c-w-1"]
    assert {name for name, each in now.items() if each["id"] == volumes[name]} == {"c-w-0-d", "c-w-1-d"}
    assert {now[f"c-w-{index}-root"]["volume_image_metadata"]["image_name"] for index in (0, 1)} == {NEWER["image"]}
    assert addresses(op) == places
    op.unchanged("pool", **roll)


@pytest.mark.variation
def test_a_surge_with_no_spare_host_fails_harmlessly(op):
    op.cluster(name="c", network=INSIDE)
    pool = {"name": "w", "cluster": "c", "size": 2, "policy": "anti-affinity", "availability_zones": ["az1"]}
    op.pool(**pool, template=SMALL)
    before = ids(op), ids(op, "ports")
    assert "no image matches" in op.refused("pool", **pool, template=SMALL | {"image": "gone"}, members=["c-w-0"])
    message = op.fails("pool", **pool, template=NEWER, replace=True, max_surge=1, max_unavailable=0)
    assert "No valid host" in message
    assert "max_surge: 0 with max_unavailable: 1" in message
    assert (ids(op), ids(op, "ports")) == before


@pytest.mark.variation
def test_a_roll_can_be_limited_to_a_pool_or_to_one_machine(op):
    pools = [{"name": "a", "size": 1}, {"name": "b", "size": 2}]
    definition = {"name": "c", "network": INSIDE, "pools": pools, "machine_defaults": SMALL, "cloud_only": True}
    build(op, definition)
    for limit, replaced in (({"replace_machines": "c-b-1"}, "c-b-1"), ({"only_pools": "a", "generation": 1}, "c-a-0")):
        before = ids(op)
        op.playbook("rolling_update", variables(definition | limit))
        assert [name for name, now in ids(op).items() if now != before[name]] == [replaced]
