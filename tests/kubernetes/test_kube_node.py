"""capo.infra.kube_node, run by ansible-playbook and judged by what the API server then holds."""

import base64
import json
import os
import re
import subprocess
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest

from kubernetes.control_plane import BUDGETS, NODES

COLLECTIONS = Path(__file__).parents[2] / ".work/collections"


def machine(name):
    return {"name": name, "id": str(uuid.uuid5(uuid.NAMESPACE_DNS, name)), "status": "ACTIVE"}


def provider_id(of):
    return f"openstack:///{of['id']}"


A, B, C, D, OTHER = map(machine, ["a", "b", "c", "d", "other"])


def call(state, *machines, check=False, **options):
    return {"capo.infra.kube_node": {"state": state, "machines": machines, **options}, "check_mode": check}


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.1)


@pytest.fixture
def play(control_plane, tmp_path):
    """Run calls as one playbook, since starting Ansible is the slow part, and return their results."""

    def run(*calls):
        defaults = {"kubeconfig": str(control_plane.kubeconfig), "timeout": 30}
        tasks = [{**each, "register": f"r{index}", "ignore_errors": True} for index, each in enumerate(calls)]
        results = ", ".join(task["register"] for task in tasks)
        tasks.append({"ansible.builtin.debug": {"msg": f"RESULTS {{{{ [{results}] | to_json | b64encode }}}}"}})
        book = {"hosts": "localhost", "gather_facts": False, "module_defaults": {"capo.infra.kube_node": defaults}}
        (tmp_path / "play.yml").write_text(json.dumps([{**book, "tasks": tasks}]))
        done = subprocess.run(
            [Path(sys.executable).with_name("ansible-playbook"), "-vvv", "play.yml"],
            cwd=tmp_path,
            env={
                "HOME": str(tmp_path),
                "PATH": f"{control_plane.kubectl.parent}{os.pathsep}{os.defpath}",
                "LC_ALL": "C.UTF-8",
                "ANSIBLE_COLLECTIONS_PATH": os.environ.get("ANSIBLE_COLLECTIONS_PATH", str(COLLECTIONS)),
                "ANSIBLE_PIPELINING": "true",
            },
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=120,
        )
        assert done.returncode == 0, done.stdout
        assert control_plane.token not in done.stdout
        return json.loads(base64.b64decode(re.search(r'"RESULTS ([\w+/=]+)"', done.stdout)[1]))

    return run


def outcomes(*results):
    return ["failed" if each["failed"] else "changed" if each["changed"] else "ok" for each in results]


def test_drain_matches_by_provider_id_and_moves_only_what_can_move(play, control_plane, kubelet):
    kubelet.register("host-1", provider_id(A))
    kubelet.register("b", f"openstack:///RegionOne/{B['id']}")
    kubelet.register("dead", f"openstack://RegionOne/{C['id']}", ready=False)
    kubelet.register("other", provider_id(OTHER))
    kubelet.run_pod("web", "host-1", labels={"app": "web"})
    kubelet.add_budget("web", {"app": "web"}, allowed=1)
    kubelet.run_pod("daemon", "host-1", owner="DaemonSet")
    kubelet.run_pod("static", "b", owner=None, annotations={"kubernetes.io/config.mirror": "x"})
    kubelet.run_pod("finished", "b", owner=None, phase="Succeeded")
    kubelet.run_pod("stranded", "dead")
    kubelet.run_pod("bystander", "other")
    drain = call("drained", A, B, C, D, {"name": "unborn", "id": None})

    first, second = play(drain, drain)

    assert outcomes(first, second) == ["changed", "ok"]
    assert control_plane.cordoned() == {"host-1", "b", "dead"}
    pods = control_plane.pods()
    assert set(pods) == {"daemon", "static", "finished", "stranded", "bystander"}
    assert [name for name, pod in pods.items() if "deletionTimestamp" in pod["metadata"]] == ["stranded"]
    assert first["nodes"][0] == {"machine": "a", "node": "host-1", "ready": True, "schedulable": False}
    assert first["nodes"][3] == {"machine": "d", "node": None, "ready": False, "schedulable": False}
    assert "Machine d has no Kubernetes node" in str(first["warnings"])


def test_blocked_drain_names_the_obstacles_and_undoes_only_its_own_cordons(play, control_plane, kubelet):
    kubelet.register("a", provider_id(A))
    kubelet.register("b", provider_id(B), cordoned=True)
    kubelet.run_pod("db", "a", labels={"app": "db"})
    kubelet.add_budget("quorum", {"app": "db"})
    kubelet.add_budget("unrelated", {"app": "web"})
    kubelet.run_pod("slow", "b")
    kubelet.stuck.add("slow")

    [result] = play(call("drained", A, B, timeout=1, force=True))

    assert "default/db on a is held by disruption budget default/quorum" in result["msg"]
    assert "default/slow on b has not stopped" in result["msg"]
    assert "unrelated" not in result["msg"]
    assert control_plane.cordoned() == {"b"}
    assert "deletionTimestamp" not in control_plane.pods()["db"]["metadata"]


def test_drain_follows_a_cluster_that_changes_under_it(play, control_plane, kubelet):
    kubelet.register("a", provider_id(A))
    kubelet.register("b", provider_id(B))
    kubelet.run_pod("db", "a", labels={"app": "db"})
    kubelet.add_budget("quorum", {"app": "db"})
    kubelet.run_pod("slow", "b")
    kubelet.stuck.add("slow")

    with ThreadPoolExecutor() as pool:
        running = pool.submit(play, call("drained", A, B))
        wait_until(lambda: "deletionTimestamp" in control_plane.pods()["slow"]["metadata"])
        kubelet.run_pod("tolerates-cordon", "a")
        kubelet.set_ready("b", False)
        kubelet.allow_disruptions("quorum", 1)

    assert outcomes(*running.result()) == ["changed"]
    assert set(control_plane.pods()) == {"slow", "tolerates-cordon"}


def test_unmanaged_pods_need_force(play, control_plane, kubelet):
    for each in (A, B):
        kubelet.register(each["name"], provider_id(each))
        kubelet.run_pod(f"bare-{each['name']}", each["name"], owner=None)

    refused, forced = play(call("drained", A), call("drained", B, force=True))

    assert outcomes(refused, forced) == ["failed", "changed"]
    assert "default/bare-a on a" in refused["msg"]
    assert (control_plane.cordoned(), set(control_plane.pods())) == ({"b"}, {"bare-a"})


def test_drain_refuses_a_cluster_without_openstack_nodes(play, kubelet):
    kubelet.register("elsewhere", "aws:///eu-west-1a/i-0123")

    [result] = play(call("drained", A))

    assert "None of the cluster's 1 nodes has an OpenStack provider id" in result["msg"]


def test_drain_refuses_nodes_that_only_share_a_name(play, control_plane, kubelet):
    kubelet.register("a", provider_id(A))
    kubelet.register("b.novalocal", None)
    kubelet.register("c", provider_id(OTHER))

    [result] = play(call("drained", A, B, C))

    assert "node b.novalocal has no provider id" in result["msg"]
    assert f"node c has the provider id of another server, {provider_id(OTHER)}" in result["msg"]
    assert control_plane.cordoned() == set()


def test_absent_deletes_by_provider_id_only(play, control_plane, kubelet):
    kubelet.register("host-1", provider_id(A))
    kubelet.register("b", provider_id(OTHER))
    kubelet.register("unborn", None)
    remove = call("absent", A, B, {"name": "unborn", "id": None})

    assert outcomes(*play(remove, remove)) == ["changed", "ok"]
    assert set(control_plane.nodes()) == {"b", "unborn"}


def test_check_mode_predicts_and_writes_nothing(play, control_plane, kubelet):
    kubelet.register("a", provider_id(A))
    kubelet.register("b", provider_id(OTHER), ready=False)
    kubelet.run_pod("db", "a", labels={"app": "db"})
    kubelet.add_budget("quorum", {"app": "db"})
    before = control_plane.nodes(), control_plane.pods()

    drained, absent, ready = play(
        call("drained", A, check=True), call("absent", A, check=True), call("ready", B, remove_stale=True, check=True)
    )

    assert outcomes(drained, absent, ready) == ["changed"] * 3
    assert "default/quorum" in str(drained["warnings"])
    assert (control_plane.nodes(), control_plane.pods()) == before


def test_ready_says_why_each_machine_is_not(play, control_plane, kubelet):
    kubelet.register("a", provider_id(A))
    kubelet.register("b", provider_id(B), ready=False)
    kubelet.register("c", provider_id(OTHER), ready=False)

    failed, tolerated, hopeless = play(
        call("ready", A, B, C, D, tolerate=2, timeout=1),
        call("ready", A, B, C, D, tolerate=3),
        call("ready", {"name": "unborn", "id": None}),
    )

    assert outcomes(failed, tolerated, hopeless) == ["failed", "ok", "failed"]
    assert "b: node b is not Ready (Kubelet stopped posting" in failed["msg"]
    assert "c: node c has the provider id of another server" in failed["msg"]
    assert "d: no node has registered" in failed["msg"]
    assert "waiting cannot help: unborn: it has no server" in hopeless["msg"]
    assert [each["ready"] for each in tolerated["nodes"]] == [True, False, False, False]
    assert set(control_plane.nodes()) == {"a", "b", "c"}


@pytest.mark.variation
def test_ready_clears_only_a_dead_predecessor_and_outlasts_an_outage(play, control_plane, kubelet, tmp_path):
    kubelet.register("a", provider_id(machine("old-a")), ready=False)
    kubelet.register("b", provider_id(machine("old-b")))
    kubelet.register("c", None, ready=False)
    failed_once = tmp_path / "failed-once"
    kubectl = tmp_path / "kubectl"
    kubectl.write_text(f'#!/bin/sh\nkubectl "$@" || {{ touch "{failed_once}"; exit 1; }}\n')
    kubectl.chmod(0o755)

    with ThreadPoolExecutor() as pool:
        wait = call("ready", A, B, C, remove_stale=True, tolerate=2, kubectl=str(kubectl), timeout=90)
        running = pool.submit(play, wait)
        wait_until(lambda: "a" not in control_plane.nodes())
        control_plane.stop_apiserver()
        wait_until(failed_once.exists)
        control_plane.start_apiserver()
        kubelet.register("a", provider_id(A))

    [result] = running.result()
    assert outcomes(result) == ["changed"]
    assert result["nodes"][0]["ready"]
    assert set(control_plane.nodes()) == {"a", "b", "c"}


def test_a_machine_is_replaced_under_its_own_name(play, control_plane, kubelet):
    servers = [A, B]
    successor = {**machine("new-a"), "name": "a"}
    kubelet.follow(servers.copy)
    kubelet.run_pod("web", "a")

    assert outcomes(*play(call("ready", A, B), call("drained", A))) == ["ok", "changed"]
    servers[0] = successor
    removed, ready = play(call("absent", A), call("ready", successor, B))

    assert outcomes(removed, ready) == ["changed", "ok"]
    assert ready["nodes"][0] == {"machine": "a", "node": "a", "ready": True, "schedulable": True}
    assert control_plane.nodes()["a"]["spec"]["providerID"] == provider_id(successor)
    assert (control_plane.pods(), kubelet.lost_in_service) == ({}, [])


@pytest.mark.variation
def test_a_successor_that_never_joined_can_be_replaced_in_turn(play, control_plane, kubelet):
    servers = [A]
    successor = {**machine("new-a"), "name": "a"}
    kubelet.follow(servers.copy)
    kubelet.broken.add("a")
    servers[0] = successor
    kubelet.sync()

    drained, ready = play(call("drained", successor), call("ready", successor, remove_stale=True, timeout=1))

    assert outcomes(drained, ready) == ["ok", "failed"]
    assert "a: no node has registered" in ready["msg"]
    assert (control_plane.nodes(), kubelet.lost_in_service) == ({}, ["a"])


def test_budgets_are_named_whatever_their_selector(play, control_plane, kubelet):
    kubelet.register("a", provider_id(A))
    kubelet.run_pod("db", "a", labels={"app": "db"})
    for name, expression in {
        "in": {"key": "app", "operator": "In", "values": ["db"]},
        "lacks": {"key": "tier", "operator": "DoesNotExist"},
        "unrelated": {"key": "app", "operator": "NotIn", "values": ["db"]},
    }.items():
        spec = {"minAvailable": 1, "selector": {"matchExpressions": [expression]}}
        control_plane.request("POST", BUDGETS, {"metadata": {"name": name}, "spec": spec})
        kubelet.allow_disruptions(name, 1)

    [result] = play(call("drained", A, timeout=1))

    assert "held by disruption budget default/in (allows 1) and disruption budget default/lacks" in result["msg"]
    assert "unrelated" not in result["msg"]


def test_absent_fails_while_a_finalizer_holds_the_name(play, control_plane, kubelet):
    kubelet.register("a", provider_id(A))
    control_plane.request("PATCH", f"{NODES}/a", {"metadata": {"finalizers": ["example.com/hold"]}})
    try:
        [result] = play(call("absent", A, timeout=1))
    finally:
        control_plane.request("PATCH", f"{NODES}/a", {"metadata": {"finalizers": None}})

    assert "still held by finalizers after 1 s: a" in result["msg"]


def test_a_failing_credential_plugin_does_not_reveal_its_secret(play, control_plane, tmp_path):
    plugin = tmp_path / "login"
    plugin.write_text('#!/bin/sh\necho "cannot log in with $1" >&2\nexit 1\n')
    plugin.chmod(0o755)
    config = json.loads(control_plane.kubeconfig.read_text())
    command = {"command": str(plugin), "args": [control_plane.token], "interactiveMode": "Never"}
    config["users"][0]["user"] = {"exec": {"apiVersion": "client.authentication.k8s.io/v1", **command}}
    (tmp_path / "config").write_text(json.dumps(config))

    [result] = play(call("absent", A, kubeconfig=str(tmp_path / "config"), timeout=1))

    assert "cannot log in with ***" in result["msg"]
    assert str(plugin) in result["msg"]


@pytest.mark.variation
def test_bad_input_is_explained_without_quoting_the_kubeconfig(play, control_plane, tmp_path):
    broken = tmp_path / "broken"
    broken.write_text(f"apiVersion: v1\nkind: {control_plane.token}\n")
    guest = control_plane.write_kubeconfig(tmp_path / "guest", control_plane.guest_token)
    stranger = control_plane.write_kubeconfig(tmp_path / "stranger", "an-unknown-token")
    content = control_plane.kubeconfig.read_text()
    cases = {
        "Install kubectl": call("ready", A, kubectl=str(tmp_path / "nothing")),
        "not a file that can be read": call("ready", A, kubeconfig=str(tmp_path / "nothing")),
        "not a valid kubeconfig with a current context": call("ready", A, kubeconfig=str(broken)),
        "with context typo": call("ready", A, context="typo"),
        "not its content": call("ready", A, kubeconfig=f"---\n{content}"),
        "path of a file": call("ready", A, kubeconfig=json.loads(content)),
        "takes the path": call("ready", A, kubeconfig=base64.b64encode(f"apiVersion: v1\n{content}".encode()).decode()),
        "needs a name and an id": call("ready", {"name": "a"}),
        "tolerate must be 0 or more": call("ready", A, tolerate=-1),
        "not a server's UUID": call("ready", {"name": "a", "id": "a"}),
        "nodes is forbidden": call("drained", A, kubeconfig=str(guest)),
        "does not accept the kubeconfig's credentials": call("absent", A, kubeconfig=str(stranger)),
        "You must be logged in": call("ready", A, kubeconfig=str(stranger), timeout=900),
    }

    for expected, result in zip(cases, play(*cases.values()), strict=True):
        assert expected in result["msg"]
        assert "Gave up" not in result["msg"]


def test_an_etcd_that_cannot_be_asked_stops_the_call(play, control_plane, kubelet):
    kubelet.register("a", provider_id(A))
    ask = partial(call, "etcd_removable", timeout=2)
    no_pods, left_to_a_hook, anothers = play(ask(A, force=True), ask(A, require_etcd=False), ask(B, require_etcd=False))
    assert outcomes(no_pods, left_to_a_hook, anothers) == ["failed", "ok", "failed"]
    assert "No node has the provider id" in anothers["msg"]

    metadata = {"name": "etcd-a", "labels": {"component": "etcd", "tier": "control-plane"}}
    spec = {"nodeName": "a", "containers": [{"name": "etcd", "image": "none"}], "automountServiceAccountToken": False}
    pods = "/api/v1/namespaces/kube-system/pods"
    control_plane.request("POST", pods, {"metadata": metadata, "spec": spec})
    silent, lifted = play(ask(A, require_etcd=False), ask(A, ignore_quorum=True))
    control_plane.request("DELETE", f"{pods}/etcd-a?gracePeriodSeconds=0")
    assert outcomes(silent, lifted) == ["failed", "ok"]
    assert "No pod of etcd could be asked" in silent["msg"]
