"""Where the roles' tasks and the user's hooks run, and what a play is left with."""

import json
import sys

import pytest
from support.driver import SMALL
from support.runs import build, ids, variables

CLUSTER = {
    "name": "c",
    "network": {"cidr": "10.6.0.0/24", "external_network": False},
    "machine_defaults": SMALL,
    "pools": [{"name": "w", "size": 1}],
}
# Stands in for ssh, since nothing may be sent to a server's address. It runs the command here, and says for whom.
SSH = """#!/bin/bash
SSH_TO="${@: -2:1} $(grep -o 'HostKeyAlias=[^ ]*' <<<"$*")" exec sh -c "${@: -1}"
"""


@pytest.mark.parametrize("fleet", [False, pytest.param(True, marks=pytest.mark.variation)], ids=["localhost", "fleet"])
def test_a_delegated_task_runs_on_its_machine_and_all_else_on_the_controller(op, tmp_path, fleet):
    build(op, CLUSTER)
    old, address = ids(op)["c-w-0"], op.held("ports")["c-w-0-0"]["fixed_ips"][0]["ip_address"]
    (tmp_path / "ssh").write_text(SSH)
    (tmp_path / "ssh").chmod(0o700)
    (tmp_path / "python").write_text(f'#!/bin/sh\nPYTHON=theirs exec {sys.executable} "$@"\n')
    (tmp_path / "python").chmod(0o700)
    note = {"shell": f'echo "${{SSH_TO:-controller}} ${{PYTHON:-ours}}" >> {tmp_path / "log"}'}
    hook = [note, note | {"delegate_to": "{{ item.name }}", "loop": "{{ capo_machines }}"}]
    (tmp_path / "hook.yml").write_text(json.dumps(hook))
    theirs = {"ansible_python_interpreter": str(tmp_path / "python")}
    inventory = {"all": {"vars": theirs, "hosts": {"localhost": theirs | {"ansible_connection": "local"}}}}
    if fleet:  # and the user's own word on how to reach the machine
        inventory["all"]["hosts"]["c-w-0"] = {"ansible_host": "node.example.org"}
        inventory["capo_fleet"] = {"hosts": {"c": theirs}}
    (tmp_path / "inventory.json").write_text(json.dumps(inventory))
    later_play = {"hosts": "localhost", "gather_facts": False, "tasks": [note]}
    (tmp_path / "site.yml").write_text(json.dumps([{"import_playbook": "capo.infra.rolling_update"}, later_play]))

    hooks = dict.fromkeys(("before_delete", "after_create"), str(tmp_path / "hook.yml"))
    environment = {"ANSIBLE_SSH_EXECUTABLE": str(tmp_path / "ssh"), "ANSIBLE_PIPELINING": "true"}
    definition = variables(CLUSTER | hooks | {"generation": 1})
    op.playbook(tmp_path / "site.yml", definition, "-i", tmp_path / "inventory.json", env=environment)
    reached = (
        ["node.example.org "] * 2 if fleet else [f"{address} HostKeyAlias={each}" for each in (old, ids(op)["c-w-0"])]
    )
    assert (tmp_path / "log").read_text().splitlines() == [
        *("controller ours", f"{reached[0]} theirs"),
        *("controller ours", f"{reached[1]} theirs"),
        "controller theirs",
    ]


@pytest.mark.variation
def test_two_clusters_in_one_play_both_reach_the_inventory_and_the_results(op):
    role = {"include_role": {"name": "capo.infra.capo_cluster"}, "vars": {"capo_cluster_name": "{{ item }}"}}
    lists = "[groups.capo_cluster_a, groups.capo_cluster_b, groups.kube_node]"
    shown = "{{ " + lists + " | map('join') | join(' ') }}"
    definition = variables({key: value for key, value in CLUSTER.items() if key != "name"})
    output = op.playbook(
        [role | {"loop": ["a", "b"]}, {"debug": {"msg": shown}}], definition, env={"ANSIBLE_SHOW_CUSTOM_STATS": "true"}
    )
    assert '"msg": "a-w-0 b-w-0 a-w-0"' in output
    assert list(json.loads(output.rpartition("RUN:")[2])["capo_results"]) == ["a", "b"]
    assert "Kubespray's groups already hold the cluster a, so b stays out." in output
    assert sorted(ids(op)) == ["a-w-0", "b-w-0"]


@pytest.mark.variation
def test_renaming_the_control_plane_is_refused(op):
    plane = {"name": "cp", "role": "control_plane", "size": 1}
    definition = CLUSTER | {"api": {"vip": True}, "pools": [plane]}
    build(op, definition)
    op.project.requests()
    output = op.playbook("cluster", variables(definition | {"pools": [plane | {"name": "masters"}]}), fails=True)
    assert "pools[masters].name: the control plane is the pool cp, which the definition lacks" in output
    assert op.project.writes() == []


def test_a_write_with_no_effect_fails_the_run_and_is_named(op):
    build(op, CLUSTER)
    ignored = op.project.fault("nova POST /v2.1/servers/[^/]+/metadata", "ignore", times=-1)
    labelled = CLUSTER | {"machine_defaults": SMALL | {"metadata": {"team": "a"}}}
    output = op.playbook("cluster", variables(labelled), fails=True)
    assert "The cloud accepted this, but it had no effect: update server c-w-0 (metadata team)" in output
    assert ignored.fired == 1
    assert "capo-lease-c" not in op.held("security_groups")


@pytest.mark.variation
def test_work_that_turns_up_during_a_run_is_named_and_not_done(op, tmp_path):
    build(op, CLUSTER)
    unasked = {"cluster": "c", "name": "w", "size": 3, "template": SMALL, "run_id": "{{ __capo_cluster_plan.run_id }}"}
    (tmp_path / "hook.yml").write_text(json.dumps([{"capo.infra.os_server_group": unasked}]))
    grown = CLUSTER | {"w_size": 2, "after_create": str(tmp_path / "hook.yml")}
    output = op.playbook("cluster", variables(grown), fails=True)
    assert "The run did not converge. Still to do: delete server c-w-2 (the pool is smaller)" in output
    assert sorted(ids(op)) == ["c-w-0", "c-w-1", "c-w-2"]


def test_ten_thousand_rules_or_pools_are_refused_with_no_request(op):
    rules = [{"protocol": "tcp", "port_range_min": port + 1} for port in range(10_000)]
    pools = [{"name": f"p{index}"} for index in range(10_000)]
    for option, value, most in (("security", {"rules": rules}, 5000), ("pools", pools, 500)):
        output = op.playbook("cluster", variables(CLUSTER | {option: value}), fails=True)
        assert f"has 10000 entries; the most is {most}" in output
    assert op.project.requests() == []
