"""What makes a machine working, sick, held or unknown, and what the plan and the status then do and say."""

import re

import pytest
from ansible_collections.capo.infra.plugins.module_utils._kubernetes.node_state import state_of
from ansible_collections.capo.infra.plugins.module_utils._model.health import Server, health_of
from ansible_collections.capo.infra.plugins.module_utils._model.observation import Fault, Observation
from ansible_collections.capo.infra.plugins.plugin_utils._ending import of_a_run
from support.driver import KEY, SMALL
from support.observations import etcd_of
from support.runs import ROLL

IMAGE, NEWER = {"image": "ubuntu-26.04"}, {"kubernetes_version": "1.34.3"}
STATUS = {"on_problem": "warn", "cloud_only": True}
UNINITIALIZED = "node.cloudprovider.kubernetes.io/uninitialized"


def node(ready="True", conditions=(), annotations=None, **spec):
    listed = [{"type": "Ready", "status": ready}, *({"type": each, "status": "True"} for each in conditions)]
    metadata = {"name": "c-cp-0", "uid": "uid", "annotations": annotations or {}}
    return {"nodes": {"id": state_of({"metadata": metadata, "spec": spec, "status": {"conditions": listed}})}}


def tainted(key, effect="NoSchedule"):
    return node(taints=[{"key": key, "effect": effect}])


@pytest.mark.parametrize(
    ("status", "proven", "seen", "expected"),
    [
        ("ACTIVE", True, {}, "working"),
        ("ACTIVE", True, node(), "working"),
        ("ACTIVE", False, node(), "sick"),
        ("SHUTOFF", True, node(), "sick"),
        ("ERROR", True, {"unknown": "down"}, "sick"),
        *((each, True, node(), "unknown") for each in ("MIGRATING", "HARD_REBOOT", "UNKNOWN", "BUILD")),
        ("ACTIVE", True, {"unknown": "down"}, "unknown"),
        ("ACTIVE", False, {"unknown": "down"}, "unknown"),
        ("ACTIVE", True, {"has_nodes": True}, "sick"),
        ("ACTIVE", True, node("False"), "sick"),
        ("ACTIVE", True, node("Unknown", unschedulable=True), "sick"),
        ("ACTIVE", True, tainted(UNINITIALIZED), "sick"),
        ("ACTIVE", True, tainted("node.cilium.io/agent-not-ready", "NoExecute"), "sick"),
        ("ACTIVE", True, tainted("gpu"), "working"),
        ("ACTIVE", True, node(unschedulable=True), "held"),
        *(("ACTIVE", True, node(conditions=[f"{each}Pressure"]), "held") for each in ("Disk", "Memory", "PID")),
        ("ACTIVE", True, node(annotations={"capo.infra/paused": "schedulable"}), "held"),
        ("ACTIVE", True, node(annotations={"capo.infra/unchecked": "true"}), "sick"),
        ("ACTIVE", True, node() | {"etcd": etcd_of("up")[0]}, "working"),
        *(
            ("ACTIVE", True, node() | {"etcd": etcd_of(f"{each} up")[0]}, "sick")
            for each in ("down", "learner", "absent")
        ),
        ("ACTIVE", True, node() | {"etcd_unknown": "timeout"}, "unknown"),
    ],
)
def test_a_machines_health(status, proven, seen, expected):
    server = Server("id", "c-cp-0", status, proven, is_control_plane=True)
    assert health_of(server, Observation(**seen)).state == expected


def put(c, states):
    for name, state in states.items():
        if isinstance(state, str):
            c.server(name, state)
        else:
            c.node(name, **state)


SICK, CORDONED, PAUSED = {"ready": False}, {"cordoned": True}, {"paused": True}
ORDERS = {
    "the sick one goes first": (2, {"w-1": SICK}, IMAGE, "w-1 w-0"),
    "also in place": (2, {"w-1": SICK}, NEWER, "w-1 w-0"),
    "also if it only lacks its cloud controller": (2, {"w-1": {"blocking_taints": [UNINITIALIZED]}}, IMAGE, "w-1 w-0"),
    "what is off leads, then what a run had in hand": (
        4,
        {"w-1": SICK, "w-2": PAUSED, "w-3": "SHUTOFF"},
        IMAGE,
        "w-3 w-2 w-1 w-0",
    ),
    "a pool that is all sick goes one by one": (3, dict.fromkeys(("w-0", "w-1", "w-2"), SICK), IMAGE, "w-0 w-1 w-2"),
    "a held one goes when no other can": (2, {"w-1": CORDONED}, IMAGE, "w-1 w-0"),
    "a sick one that stays uses up the allowance": (
        2,
        {"w-1": "SHUTOFF"},
        {"replace_machines": "c-w-0"},
        "w-1 is SHUTOFF",
    ),
    "as it does in an upgrade": (2, {"w-1": "SHUTOFF"}, NEWER, "w-1 is SHUTOFF"),
    "a cordon outlasts an upgrade": (2, {"w-1": CORDONED}, NEWER, "w-1 is cordoned"),
    "one that Nova is moving is not counted on": (2, {"w-1": "MIGRATING"}, {"replace_machines": "c-w-0"}, "MIGRATING"),
}


@pytest.mark.parametrize(("workers", "states", "variables", "expected"), ORDERS.values(), ids=ORDERS)
def test_the_order_of_the_workers(cluster, workers, states, variables, expected):
    c = cluster(3, workers)
    put(c, states)
    planned = c.plan(**variables)
    if c.result.get("failed"):
        assert re.search(f"c-w-0 cannot be taken down, .*{expected}", planned)
    else:
        assert re.findall(r"(?:drain|update):(w\S+)", planned) == expected.split()


def test_a_sick_control_plane_machine_goes_first_too(cluster):
    c = cluster()
    c.node("cp-2", ready=False)
    assert re.findall(r"update:(cp\S+)", c.plan(**NEWER)) == ["cp-2", "cp-0", "cp-1"]


@pytest.mark.parametrize(
    ("states", "expected"),
    [({}, "w-2"), ({"w-0": "SHUTOFF"}, "w-0"), ({"w-1": SICK}, "w-1"), ({"w-0": CORDONED, "w-1": "MIGRATING"}, "w-2")],
)
def test_a_shrink_takes_the_sick_and_otherwise_the_highest(cluster, states, expected):
    c = cluster(1, 3)
    put(c, states)
    assert c.plan({}, w_size=2) == f"drain:{expected} forget:{expected}"


@pytest.mark.parametrize(("options", "variables"), [(ROLL, IMAGE | {"only_pools": "w"}), ({}, {"w_size": 2})])
def test_with_the_api_unread_no_worker_goes_and_a_missing_one_still_comes(cluster, options, variables):
    c = cluster(3, 3)
    c.seen = Observation(unknown="No API server is ready.")
    assert c.plan(options, **variables).startswith("join")
    assert "drain" not in c.phases
    assert re.search("could not be seen in Kubernetes|Kubernetes cannot be read", c.warnings)
    c.server("w-2", "gone")
    assert c.plan(options, **variables | {"w_size": 3}).startswith("join:w-2")
    assert "drain" not in c.phases
    assert "cannot be taken down" in c.plan(replace_machines="c-w-0,c-w-1")


def test_a_run_that_ends_unable_to_read_kubernetes_fails(cluster):
    c = cluster(1)
    c.seen = Observation(unknown="No API server is ready.")
    c.plan({"stage": {}})
    ending = of_a_run(c.result, c.result | {"left": []}, finished=True, check_mode=False)
    assert ending.failure == "Kubernetes could not be read at the end of the run. No API server is ready."


FINDINGS = {
    "nothing": (lambda c: None, {}, None),
    "a node": (lambda c: c.node("w-0", ready=False, condition="No CNI."), {}, r"c-w-0 is not Ready \(No CNI\). See"),
    "pressure": (lambda c: c.node("w-0", pressure=["DiskPressure"]), {}, "c-w-0 is under DiskPressure. Free"),
    "a cordon": (lambda c: c.node("w-0", cordoned=True), {}, "c-w-0 is cordoned. Run `kubectl uncordon`"),
    "an alarm": (lambda c: c.etcd("up NOSPACE"), {}, "etcd has raised an alarm: NOSPACE. See"),
    "etcd": (lambda c: c.show(etcd=None, etcd_unknown="timeout"), {}, "etcd could not be read. timeout"),
    "certificates": (lambda c: c.machine("cp-0", unread="no file"), {}, "The certificates of c-cp-0 could not be read"),
    "a component": (
        lambda c: c.show(faults=[Fault("kube-proxy", "is gone", "Mend it.")]),
        {},
        "kube-proxy is gone. Mend",
    ),
    "an add-on": (lambda c: c.show(addon_faults=[Fault("The add-on a", "is idle")]), {}, "The add-on a is idle"),
    "a pool": (lambda c: None, {"pools": [{"name": "cp", "role": "control_plane", "size": 1}]}, "The pool w is not in"),
    "no kubernetes": (lambda c: None, {"kubernetes": None}, "Kubernetes could not be read, .* lacks capo_cluster_kub"),
}


@pytest.mark.parametrize(("change", "variables", "expected"), FINDINGS.values(), ids=FINDINGS)
def test_the_status_has_one_finding_for_each(cluster, change, variables, expected):
    c = cluster(1)
    change(c)
    c.plan(STATUS, **variables)
    assert [bool(re.match(expected, each)) for each in c.result["findings"]] == ([True] if expected else [])


def test_the_status_counts_only_working_nodes_as_ready(cluster):
    c = cluster(1, 3)
    put(c, {"w-0": SICK, "w-1": CORDONED})
    c.plan(STATUS)
    assert [(each["ready"], each["working"]) for each in c.result["cluster"]["pools"] if each["name"] == "w"] == [
        (3, 1)
    ]
    assert next(line for line in c.result["table"] if line.startswith("w ")).split()[-3:] == ["3", "1", "0"]


def test_the_status_advises_no_second_run_while_one_is_at_work(cluster, monkeypatch):
    c = cluster(1)
    c.plan(STATUS, **NEWER)
    assert "rolling_update" in " ".join(c.result["findings"])
    monkeypatch.setenv("JOB_ID", "7")
    c.memory.lease(cluster="c", run_id="another")
    c.plan(STATUS, **NEWER)
    (finding,) = c.result["findings"]
    assert finding.startswith("A run is at work on the cluster: AWX-job-7")


def test_a_roll_says_what_it_leaves_to_the_playbook_cluster(cluster):
    c = cluster(1)
    assert (c.plan(), c.result["findings"]) == ("", [])
    c.show(outdated_addons=["ingress"])
    assert c.plan(security={"ssh_cidrs": ["192.0.2.0/24"]}, only_pools=["w"]) == ""
    (finding,) = c.result["findings"]
    assert re.search("Run the playbook cluster to apply the add-on ingress, create the .* rule .*192.0.2.0/24", finding)


def test_an_add_on_that_cannot_be_read_stops_no_roll(cluster):
    c = cluster(3)
    kubernetes = {"version": "1.33.4", "addons": [{"name": "a", "manifests": ["gone.yaml"]}]}
    assert c.plan(kubernetes=kubernetes, replace_machines="c-w-0") == "drain:w-0 join:w-0"
    assert "An add-on could not be compared" in c.result["findings"][-1]


def risks(c):
    return [each["name"] for each in c.result["changes"] if each["risk"] == "destroys data"]


def test_only_what_destroys_data_is_marked(cluster, tmp_path):
    c = cluster(3, 2)
    c.plan(generation=1)
    assert (len([each for each in c.result["changes"] if each["action"] == "replace"]), risks(c)) == (6, [])
    c.show(local_volumes={"c-w-1": ["default/db"]})
    assert "c-w-1 holds the data of default/db" in c.plan(generation=1)
    assert "c-w-1 holds the data of default/db" in c.plan({}, w_size=1)
    c.plan(generation=1, discard_local_volumes=True)
    assert risks(c) == ["c-w-1"]
    c.back_up(tmp_path)
    c.plan({"restore": True}, force=True, backup_path="backup.tgz")
    assert risks(c) == ["c"]
    c.result = c.memory.cluster(name="c", state="absent", check_mode=True)
    assert risks(c) == ["c-cp-0", "c-cp-1", "c-cp-2"]


def test_each_line_of_a_handover_stands_under_the_stage_that_does_it(cluster):
    c = cluster(1, 1)
    defaults = SMALL | IMAGE | {"user_data": "#cloud-config", "ssh_public_key": KEY}
    c.plan(machine_defaults=defaults, force=True, backup_path="backup.tgz", only_pools="cp,w")
    lines = [
        (each["stage"], each["action"], each["kind"], each["reason"].split(",")[0]) for each in c.result["changes"]
    ]
    assert [each[:3] for each in lines] == [
        (1, "create", "keypair"),
        (1, "replace", "server"),
        (1, "create", "backup"),
        (1, "create", "kubernetes"),
        (1, "create", "node"),
        (1, "update", "node"),
        (2, "replace", "server"),
        (2, "create", "node"),
    ]
    assert [each[3] for each in lines if each[2] == "node"] == [
        "from the backup",
        "its kubelet restarts",
        "kubeadm join",
    ]
    assert risks(c) == []


ROLLING = [Fault("kube-proxy", "is still rolling")]
PHASES = {
    "a new worker": ({}, {}, {"w_size": 2}, "join+builtins+addons+ready | components"),
    "a shrink": ({}, {}, {"w_size": 0}, "drain | forget | components"),
    "an upgrade": ({}, ROLL, NEWER, "update | configure+components | update | components"),
    "a roll that was left unfinished": ({"faults": ROLLING}, {}, {}, "components"),
    "an old fault holds up no upgrade": ({"faults": ROLLING}, ROLL, NEWER, "update | configure | update | components"),
    "DNS on one node": ({"crowded_dns": Fault("CoreDNS", "is alone")}, {}, {}, "components"),
    "an add-on that is not ready": ({"addon_faults": ROLLING}, {}, {}, "workloads"),
}


@pytest.mark.parametrize(("shown", "options", "variables", "expected"), PHASES.values(), ids=PHASES)
def test_a_run_ends_only_when_the_components_work(cluster, shown, options, variables, expected):
    c = cluster(1)
    c.show(**shown)
    c.plan(options, **variables)
    assert c.phases == expected


def test_a_node_that_was_not_seen_to_work_is_tried_again_before_another_goes(cluster):
    c = cluster(1, 2)
    c.node("w-1", unchecked=True)
    assert c.plan(replace_machines="c-w-0") == "join:w-1 | drain:w-0 join:w-0"
    assert c.plan(**NEWER).endswith("update:w-1 | update:w-0")
