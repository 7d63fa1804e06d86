"""Slips that must cost no data and open nothing, through the playbooks."""

import json
import stat

import pytest
from ansible_collections.capo.infra.plugins.module_utils._apply.engine import Host
from ansible_collections.capo.infra.plugins.module_utils._jobs.call import Module, call
from ansible_collections.capo.infra.plugins.module_utils._jobs.nodes import job_on
from ansible_collections.capo.infra.plugins.module_utils._plan.cluster.members import plan_serving
from ansible_collections.capo.infra.plugins.module_utils._plan.common.infrastructure import read_infrastructure
from ansible_collections.capo.infra.plugins.module_utils._spec.connection import CONNECTION_OPTIONS
from labcloud.client import Project
from support.driver import ROOT, SMALL, Operator
from support.runs import build, ids, roll, variables
from support.steps import ingress

INSIDE = {"cidr": "10.6.0.0/24", "external_network": False}
HOOKS = {"before_delete": "hook.yml", "after_create": "hook.yml"}


def definition(*pools, **more):
    return {"name": "c", "network": INSIDE, "machine_defaults": SMALL, "pools": list(pools)} | more


def test_a_typo_a_forced_name_a_protection_or_a_limit_deletes_nothing(op, tmp_path):
    wanted = definition({"name": "w", "size": 2}, {"name": "x", "size": 1}, cloud_only=True)
    build(op, wanted)
    given, servers = variables(wanted), ids(op)
    (tmp_path / "fleet.json").write_text(json.dumps({"capo_fleet": {"hosts": {"c": {}, "d": {}}}}))
    op.project.requests()
    for playbook, more, flags, expected in (
        ("cluster", {"w_size": 1, "remove_machine": "c-w-0"}, (), "nearest: capo_cluster_remove_machines"),
        ("destroy", {"protect": True}, (), "nearest: capo_cluster_protected"),
        ("destroy", {"protected": True}, (), "The cluster c is protected"),
        ("cluster", {"w_size": 1}, ("-i", tmp_path / "fleet.json"), "would be applied to the cluster c"),
    ):
        output = op.playbook(playbook, given | variables(more), *flags, fails=True)
        assert expected in " ".join(output.split())
        assert "Nothing was changed." in output
    assert op.project.writes() == []

    limited = {"w_size": 1, "x_size": 0, "only_pools": "x", "helper": 1, "own_variables": ["capo_cluster_help*"]}
    op.playbook("cluster", given | variables(limited))
    assert servers.keys() - ids(op).keys() == {"c-x-0"}


@pytest.mark.variation
@pytest.mark.parametrize("playbook", sorted(each.stem for each in (ROOT / "playbooks").glob("*.yml")))
def test_every_playbook_refuses_a_typo(op, playbook):
    output = op.playbook(playbook, {"capo_cluster_name": "c", "capo_cluster_flavour": "a"}, fails=True)
    assert "nearest: capo_cluster_flavor" in " ".join(output.split())


@pytest.mark.variation
def test_a_renamed_volume_stays_attached_until_its_machine_is_replaced(op):
    def wanted(name):
        return definition({"name": "w", "size": 1, "template": {"data_volumes": [{"name": name, "size": 1}]}}, **HOOKS)

    def attached():
        return {name: bool(each["attachments"]) for name, each in op.held("volumes").items()}

    build(op, wanted("etcd"))
    shown = build(op, wanted("data"))
    assert (shown["cluster"]["machines"][0]["drift"], attached()) == (["data_volumes"], {"c-w-0-etcd": True})
    grown = definition({"name": "w", "size": 2}, **HOOKS)
    assert "data_volumes: is omitted" in op.refused("plan", **grown)
    roll(op, wanted("data"))
    assert attached() == {"c-w-0-etcd": False, "c-w-0-data": True}


@pytest.mark.variation
@pytest.mark.parametrize("provider", ["lab", pytest.param("ovn", marks=pytest.mark.variation)])
def test_only_the_whole_world_opens_a_balancer(op, provider):
    def admitted(**sources):
        web = {"name": "web", "pools": ["w"], "ports": [{"port": 80}], "provider": provider, **sources}
        op.cluster(name="c", network=INSIDE, control_plane_size=0, load_balancers=[web])
        if provider == "ovn":
            return {rule[3] or "0.0.0.0/0" for rule in ingress(op, "c-worker")["IPv4"] if rule[1] == 80} - {
                "10.6.0.0/24"
            }
        return set(next(op.sdk.load_balancer.listeners()).allowed_cidrs or [None]) - {"10.6.0.0/24"}

    op.project.switch(providers=[provider])
    assert admitted(allowed_cidrs=["192.0.2.0/24"]) == admitted() == admitted(allowed_cidrs="") == {"192.0.2.0/24"}
    assert admitted(allowed_cidrs=[]) == admitted() == set()
    everyone = {"0.0.0.0/0"}
    assert admitted(allowed_cidrs=["0.0.0.0/0"]) == admitted() == everyone


def test_the_control_plane_stands_on_three_hosts_and_a_shared_one_is_a_finding(op):
    plane = {"name": "cp", "role": "control_plane", "size": 3}
    build(op, definition(plane))
    assert len({each["hostId"] for each in op.held("servers").values()}) == 3
    assert op.plan(**definition(plane))["findings"] == []

    crowded = plane | {"availability_zones": ["az1"], "size": 3}  # a zone has two hosts
    build(op, definition(crowded, name="d"))
    assert "share a host" in " ".join(op.plan(**definition(crowded, name="d"))["findings"])
    accepted = crowded | {"template": {"ignore_drift": ["server_group"]}}
    assert op.plan(**definition(accepted, name="d"))["findings"] == []


@pytest.mark.variation
def test_only_our_own_files_are_touched(op, tmp_path):
    mine, wanted = tmp_path / "mine", variables(definition({"name": "w", "size": 1}))
    mine.write_text("Host work\n")
    for option in ("capo_bastion_ssh_config_path", "capo_cluster_report_path"):
        output = op.playbook("cluster", wanted | {option: str(mine)}, fails=True)
        assert "which would be lost" in " ".join(output.split())
    assert op.project.census() == {}

    other, home = Operator(Project.create()), {"HOME": str(tmp_path)}
    for each in (op, other):
        each.playbook("cluster", wanted, env=home)
    configs = sorted((tmp_path / ".ssh/capo").iterdir())
    assert [ids(op)["c-w-0"] in each.read_text() for each in configs] == [False, True]
    other.playbook("destroy", wanted, env=home)
    op.playbook("destroy", wanted | {"capo_bastion_ssh_config_path": str(mine)}, env=home)
    assert ([each.exists() for each in configs], mine.read_text()) == ([False, True], "Host work\n")


@pytest.mark.variation
def test_a_member_of_an_ovn_balancer_comes_back_as_a_new_one(op):
    """Most releases of that provider never send to a member again once it was off."""

    def turn(serving):
        def work(engine):
            def add_steps(ctx):
                plan_serving(ctx, read_infrastructure(ctx), ["c-cp-0"], serving=serving)

            engine.carry_out(job_on(engine, "c", add_steps))
            return {}

        assert not call(Module(CONNECTION_OPTIONS, lambda fields, run: work), op.connection, Host()).get("failed")

    def members():
        return {each.name: each for each in op.sdk.load_balancer.members(next(op.sdk.load_balancer.pools()))}

    op.project.switch(providers=["ovn"])
    wanted = definition({"name": "cp", "role": "control_plane", "size": 1}, api={"load_balancer": True})
    build(op, wanted)
    before = members()["c-cp-0"]
    turn(serving=False)
    build(op, wanted | {"cp_size": 2})
    assert not members()["c-cp-0"].is_admin_state_up
    turn(serving=True)
    after = members()["c-cp-0"]
    assert (after.id != before.id, after.is_admin_state_up, after.address) == (True, True, before.address)


def test_a_converted_file_is_private_and_takes_the_place_of_no_other(op, tmp_path):
    source, dest = ROOT / "tests/fixtures/manifests/gardener.yaml", tmp_path / "vars.yml"
    asked = {"capo_convert_source": str(source), "capo_convert_dest": str(dest)}
    dest.write_text("mine: true\n")
    assert "would be lost" in op.playbook("convert", asked, fails=True)
    dest.unlink()
    op.playbook("convert", asked)
    assert stat.S_IMODE(dest.stat().st_mode) == 0o600


@pytest.mark.variation
def test_a_root_volume_is_not_lost_to_a_new_flavor(op):
    build(op, definition({"name": "w", "size": 1, "template": {"root_volume": {"size": 1}}}))
    resized = definition({"name": "w", "size": 1, "template": {"flavor": "m1.medium"}}, cloud_only=True)
    assert "root_volume: is omitted" in op.refused("plan", **resized, replace=True)


@pytest.mark.variation
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[]\n" + "#" * (2**20 - 3), None),
        ("[]\n" + "#" * (2**20 - 2), "is larger than 1 MiB"),
        ("[" * 65 + "]" * 65, "is nested more than 64 levels deep"),
    ],
    ids=["at the size", "past it", "too deep"],
)
def test_a_hook_has_limits(op, tmp_path, text, expected):
    (tmp_path / "hook.yml").write_text(text)
    given = variables(definition(after_create=str(tmp_path / "hook.yml")))
    output = " ".join(op.playbook("cluster", given, "--check", fails=bool(expected)).split())
    assert (f"hook.yml {expected}" if expected else "failed=0") in output
