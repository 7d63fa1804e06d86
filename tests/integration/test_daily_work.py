"""What an operator reads in a week's work: plans, results, the status and reports."""

import json

import pytest
from support.driver import KEY, SMALL
from support.golden import assert_golden
from support.runs import build, ids, variables
from support.steps import floating, ingress

SHOP = {
    "name": "shop",
    "ssh_public_key": KEY,
    "machine_defaults": SMALL | {"availability_zone": "az1", "user_data": "the first secret"},
    "network": {"cidr": "10.6.0.0/24"},
    "api": {"load_balancer": True},
    "bastion": {},
    "load_balancers": [{"name": "ingress", "pools": ["w"], "ports": [{"port": 80, "target_port": 30080}]}],
    "pools": [
        {"name": "cp", "role": "control_plane", "size": 1, "template": {"data_volumes": [{"name": "etcd", "size": 1}]}},
        {"name": "w", "size": 3},
    ],
    "cloud_only": True,
}
NEWER = SHOP["machine_defaults"] | {"flavor": "m1.medium", "user_data": "the second secret"}


def test_a_week_with_one_cluster(op, tmp_path):
    def play(playbook, *flags, fails=False, **changes):
        definition = variables(SHOP | {"report_path": str(tmp_path / "reports/shop.json")} | changes)
        output = op.playbook(playbook, definition, *flags, fails=fails)
        written = (tmp_path / "reports/shop.json").read_text()
        assert "secret" not in output + written
        assert "skipping" not in output
        return output, json.loads(written)

    output, report = play("cluster", "--check", "--diff")
    assert_golden("plan-of-a-new-cluster", output)
    assert (report["outcome"], op.project.writes()) == ("planned", [])

    output, report = play("cluster")
    assert_golden("result-of-a-build", output)
    assert {each["name"]: each["id"] for each in report["cluster"]["machines"]} == ids(op)
    assert {each["address"] for each in report["cluster"]["load_balancers"]} <= floating(op).keys()

    workers = {"machine_defaults": NEWER, "only_pools": ["w"]}
    assert_golden("plan-of-a-roll", play("rolling_update", "--check", "--diff", **workers)[0])
    before = ids(op)
    output, report = play("rolling_update", **workers)
    assert_golden("result-of-a-roll", output)
    assert len(output.splitlines()) <= 80
    replaced = [each["name"] for each in report["plan"]["changes"] if each["action"] == "replace"]
    assert replaced == sorted(name for name, each in ids(op).items() if each != before[name])

    settled = {"machine_defaults": NEWER | {"ignore_drift": ["flavor", "user_data"]}, "fail_on_drift": "true"}
    groups = op.held("security_groups")
    world = {"direction": "ingress", "protocol": "tcp", "port_range_min": 2379, "port_range_max": 2379}
    op.sdk.network.create_security_group_rule(security_group_id=groups["shop-control-plane"]["id"], **world)
    output, report = play("status", **settled)
    assert_golden("status-of-a-healthy-cluster", output)
    assert (report["outcome"], report["findings"]) == ("unchanged", [])

    for address in (report["cluster"]["api_address"], report["cluster"]["bastion"]["floating_ip"]):
        op.sdk.network.delete_ip(op.sdk.network.find_ip(address))
    (etcd,) = (each for each in groups["shop-control-plane"]["security_group_rules"] if each["port_range_max"] == 2380)
    op.sdk.network.delete_security_group_rule(etcd["id"])
    op.delete_by_hand(ids(op)["shop-w-1"])
    op.project.requests()
    output, report = play("status", fails=True, **settled)
    assert_golden("status-of-a-damaged-cluster", output.partition("[ERROR]")[0])
    assert (report["outcome"], op.project.writes()) == ("drifted", [])

    output, report = play("cluster", **settled)
    assert " ".join(output.split()).count("THE API'S ADDRESS CHANGES") == 1
    assert ("tcp", 2379, 2379, None) in ingress(op, "shop-control-plane")["IPv4"]
    assert report["findings"] == []

    assert_golden("plan-of-a-destroy", play("destroy", "--check", "--diff", purge_volumes=True)[0])
    (tmp_path / "reports/shop.json").unlink()  # a run replaces no report on another cluster
    output, report = play("destroy", name="shpo")
    assert "There is no such cluster as shpo in this project; there are: shop." in output
    assert report["outcome"] == "unchanged"

    (tmp_path / "reports/shop.json").unlink()
    output, report = play("cluster", fails=True, flavor="m1.huge")
    assert report["outcome"] == "refused"
    assert report["problems"][0].startswith("flavor: no flavor matches 'm1.huge'")


@pytest.mark.variation
def test_a_module_shows_the_old_and_new_values_of_a_listener(op):
    def cluster(cidrs, **options):
        api = {"load_balancer": True, "allowed_cidrs": cidrs, "floating_ip": False}
        return op.cluster(name="c", network={"cidr": "10.6.0.0/24", "external_network": False}, api=api, **options)

    assert not cluster(["192.0.2.0/24"])["warnings"]

    shown = cluster(["198.51.100.0/24"], check_mode=True)["diff"]["after"]
    assert "allowed_cidrs: 10.6.0.0/24, 192.0.2.0/24 -> 10.6.0.0/24, 198.51.100.0/24" in shown
    cluster([])
    assert [each.allowed_cidrs for each in op.sdk.load_balancer.listeners()] == [["10.6.0.0/24"]]


@pytest.mark.variation
def test_a_plan_warns_of_a_bastion_with_no_key_and_of_a_purge_that_does_not_apply(op):
    pool = {
        "name": "w",
        "size": 1,
        "template": {"root_volume": {"size": 2}, "data_volumes": [{"name": "d", "size": 1}]},
    }
    definition = {"name": "c", "network": {"cidr": "10.6.0.0/24"}, "machine_defaults": SMALL, "pools": [pool]}
    build(op, definition)

    assert "nobody can log in" in op.bastion(cluster="c", **SMALL, check_mode=True)["warnings"][0]
    plan = op.plan(**definition, replace=True, replace_machines="c-w-0", purge_volumes=True, cloud_only=True)
    assert "a replacement always keeps its data volumes" in plan["warnings"][0]
    assert [(each["action"], each["name"], each["risk"]) for each in plan["changes"]] == [
        ("replace", "c-w-0", None),
        ("replace", "c-w-0-root", None),
    ]
    assert plan["cluster"]["machines"][0]["image"] == SMALL["image"]


@pytest.mark.parametrize(
    ("playbook", "variable", "value", "message"),
    [
        ("destroy", "report_path", "/", "cannot be written as a file"),
        pytest.param("status", "fail_on_drift", "maybe", "is not true or false", marks=pytest.mark.variation),
    ],
)
def test_a_bad_variable_of_the_roles_is_refused_before_any_request(op, playbook, variable, value, message):
    assert message in op.playbook(playbook, variables({"name": "c", variable: value}), fails=True)
    assert op.project.requests() == []
