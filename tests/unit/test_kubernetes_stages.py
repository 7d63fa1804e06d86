"""What comes next for a Kubernetes that we installed: tables on the cloud in memory, with the observation given."""

import re
from datetime import timedelta

import pytest
from ansible_collections.capo.infra.plugins.module_utils._model.marks import Note, parse_mark
from ansible_collections.capo.infra.plugins.module_utils._spec.kubernetes import KubernetesSpec
from support.memory_cluster import NOW
from support.runs import ROLL

IMAGE, NEWER = {"image": "ubuntu-26.04"}, {"kubernetes_version": "1.34.3"}
RESTORE, HANDOVER = {"restore": True}, {"force": True, "backup_path": "backup.tgz"}


def replaced(*names, also=""):
    return " | ".join(f"check{also}+drain:{each} leave:{each} join:{each}" for each in names)


@pytest.mark.parametrize("options", [{}, ROLL])
def test_a_healthy_cluster_has_nothing_to_do(cluster, options):
    c = cluster()
    assert (c.plan(options), c.warnings, c.result["writes"]) == ("", "", False)


@pytest.mark.parametrize(
    ("etcd", "variables", "expected"),
    [
        ("up up up", IMAGE, replaced("cp-0", "cp-1", "cp-2") + " | drain:w-0 join:w-0"),
        ("up up", {"replace_machines": "c-cp-1"}, replaced("cp-1")),
        ("up down up", IMAGE | {"only_pools": "cp"}, "leave:cp-1 | " + replaced("cp-1", "cp-0", "cp-2")),
        ("up up up down down", {"replace_machines": "c-cp-3,c-cp-4"}, "leave:cp-3,cp-4 | " + replaced("cp-3", "cp-4")),
        ("up down up", {"replace_machines": "c-cp-0", "force": True}, "c-cp-0 cannot be taken down, since etcd would"),
        ("up up up up down", {"replace_machines": "c-cp-0"}, "A new c-cp-0 could not join, since etcd takes no new"),
        ("up up up NOSPACE", IMAGE, "c-cp-0 cannot be taken down, since etcd has raised an alarm"),
        ("up down up", NEWER, "update:cp-1 | update:cp-0 | update:cp-2 | configure | update:w-0"),
        ("up absent up", {}, "join:cp-1"),
        ("up up up", NEWER, "update:cp-0 | update:cp-1 | update:cp-2 | configure | update:w-0"),
        ("up up up", NEWER | {"only_pools": "cp"}, "update:cp-0 | update:cp-1 | update:cp-2 | configure"),
        ("up up up", NEWER | {"only_pools": "w"}, ""),
        ("up up up", NEWER | {"replace_machines": "c-cp-2"}, replaced("cp-2")),
        ("up up", NEWER | IMAGE, replaced("cp-0", "cp-1", also="+upgrade") + " | configure | drain:w-0 join:w-0"),
        ("up up up", {"kubernetes_version": "1.35.0"}, "kubernetes.version: the control plane runs 1.33.4, and cannot"),
        ("up up up", {"kubernetes_version": "1.33.1"}, "kubernetes.version: the control plane runs 1.33.4, and Kube"),
        ("up", IMAGE, "c-cp-0 is the whole control plane, so the API will be down"),
        ("up", IMAGE | {"force": True}, "c-cp-0 is the whole control plane"),
        ("up", {"replace_machines": "c-cp-0"} | HANDOVER, "drain:cp-0 leave+backup:cp-0 restore+join:cp-0,w-0"),
        ("up", NEWER | IMAGE | HANDOVER | {"only_pools": "cp"}, "update:cp-0 | drain:cp-0 leave+backup:cp-0 restore"),
        ("up", {"renew_certificates": True}, "kubelets:cp-0 | kubelets:w-0 | renew:cp-0"),
    ],
)
def test_what_a_roll_does(cluster, etcd, variables, expected):
    c = cluster(sum(each.islower() for each in etcd.split()))
    c.etcd(etcd)
    planned = c.plan(**variables)
    assert planned.startswith(expected) if c.result.get("failed") or "restore" in expected else planned == expected


@pytest.mark.parametrize(
    ("etcd", "size", "expected"),
    [
        ("up", 3, "join:cp-1,cp-2"),
        ("up up up", 1, " | ".join(f"check+drain:cp-{n} leave:cp-{n} forget:cp-{n}" for n in (2, 1))),
        ("down up up", 2, "leave:cp-0 | check+drain:cp-0 leave:cp-0 forget:cp-0"),
        ("down up up down up", 4, "leave:cp-3 | check+drain:cp-3"),
        ("down up up", 4, "A new c-cp-3 could not join"),
    ],
)
def test_scaling_the_control_plane(cluster, etcd, size, expected):
    c = cluster(len(etcd.split()))
    c.etcd(etcd)
    assert c.plan({}, cp_size=size, force=True).startswith(expected)


@pytest.mark.parametrize(
    ("status", "silent", "options", "expected"),
    [
        ("gone", False, {}, "join:cp-0"),
        ("gone", False, ROLL, "join:cp-0"),
        ("SHUTOFF", False, {}, ""),
        ("SHUTOFF", False, ROLL, "leave:cp-0 | " + replaced("cp-0")),
        ("ACTIVE", True, ROLL, "leave:cp-0 | " + replaced("cp-0")),
        ("ACTIVE", False, ROLL, ""),
        ("HARD_REBOOT", True, ROLL, ""),
    ],
)
def test_a_member_that_is_down(cluster, status, silent, options, expected):
    c = cluster()
    c.etcd("down up up")
    c.server("cp-0", status)
    c.machine("cp-0", silent=silent)
    assert c.plan(options) == expected
    assert ("c-cp-0 is down" in c.warnings) == (not expected)


def test_a_silent_machine_whose_member_is_up_is_not_dead(cluster):
    c = cluster()
    c.machine("cp-0", silent=True)
    assert c.plan() == ""


def test_a_member_with_no_machine_is_removed_if_it_is_ours_and_down(cluster):
    c = cluster()
    c.etcd("up up up down")
    assert c.plan({}) == "join"
    assert c.result["plan_lines"] == ["delete etcd_member c-cp-3 (its server is gone)"]
    c.etcd("up up up dead-stranger")
    assert (c.plan({}), "other is down" in c.warnings) == ("", True)


def test_cluster_only_reports_a_new_version_and_a_stopped_upgrade_resumes(cluster):
    c = cluster(3, 2)
    c.show(version="1.34.3")
    c.node("cp-0", version="1.34.3")
    c.node("cp-2", paused=True)
    assert c.plan({}, w_size=3, **NEWER) == "join:cp-2,w-2"
    assert "create node c-w-2 (kubeadm join, Kubernetes 1.33.4, worker)" in c.result["plan_lines"]
    assert "The cluster runs Kubernetes 1.33.4, not 1.34.3" in c.warnings
    assert c.plan(**NEWER) == "update:cp-2 | update:cp-1 | configure | update:w-0 | update:w-1"
    assert "cannot be downgraded" in c.plan()


def test_an_upgrade_that_no_node_has_begun_can_be_called_off(cluster):
    c = cluster(1, 0)
    c.show(version="1.34.3")
    assert c.plan().startswith("configure")


@pytest.mark.parametrize(
    ("limits", "unready", "expected"),
    [
        ({}, [], "w-0 w-1 w-2 w-3"),
        ({"max_unavailable": "50%"}, [], "w-0,w-1 w-2,w-3"),
        ({"max_unavailable": 3}, ["w-2"], "w-2 w-0,w-1,w-3"),
        ({"max_surge": 2}, [], "w-0 w-1 w-2 w-3"),
    ],
)
def test_workers_are_updated_by_max_unavailable(cluster, limits, unready, expected):
    c = cluster(1, 4)
    for name in unready:
        c.node(name, ready=False)
    assert re.findall(r"update:(w\S+)", c.plan(worker=limits, **NEWER)) == expected.split()


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        ({"kind": "ClusterConfiguration", "apiServer": {"extraArgs": {"a": "b"}}}, "configure | update:cp-0"),
        ({"kind": "KubeletConfiguration", "maxPods": 60}, "configure | update:cp-0 | update:w-0"),
        ({"kind": "JoinConfiguration", "timeouts": {}}, "update:cp-0 | update:w-0"),
        ({"kind": "InitConfiguration", "timeouts": {}}, ""),
    ],
)
def test_which_nodes_a_setting_reaches(cluster, document, expected):
    c, kubernetes = cluster(1), {"version": "1.33.4", "kubeadm_config": [document]}
    assert c.plan(kubernetes=kubernetes) == expected
    assert (c.plan({}, kubernetes=kubernetes), "rolling_update" in c.warnings) == ("", bool(expected))


def test_the_digests_of_settings_are_a_stored_format():
    spec = KubernetesSpec(kubeadm_config=({"kind": "KubeletConfiguration", "maxPods": 60},))
    assert spec.settings == {
        "addons": "LCesdkwM",
        "control_plane": "qchSmxXY",
        "join": "9x4tINme",
        "kubelet": "l_b9AySq",
    }


@pytest.mark.parametrize(
    ("days", "shown", "rolled", "built"),
    [
        (61, {}, "", ""),
        (59, {}, "renew:cp-0", ""),
        (61, {"uncertified_names": ["a.test"]}, "renew+configure:cp-0", ""),
        (61, {"moved": True}, "renew+configure:cp-0,w-0", ""),
        (-1, {"version": None, "unknown": "down", "lost": "no quorum"}, "renew:cp-0,w-0 | join", "The certificates"),
    ],
)
def test_when_certificates_are_renewed(cluster, days, shown, rolled, built):
    c = cluster(1)
    c.machine("cp-0", certificates_expire=NOW + timedelta(days=days))
    c.show(**shown)
    assert c.plan() == rolled
    assert c.plan({})[:16] == built
    assert ("need renewing" in c.warnings) == bool(rolled and not built)


@pytest.mark.parametrize("options", [{}, ROLL])
def test_with_the_quorum_lost_only_a_restore_goes_on(cluster, tmp_path, options):
    c = cluster()
    c.server("cp-0", "gone")
    c.server("cp-1", "SHUTOFF")
    c.lose()
    c.back_up(tmp_path)
    assert "capo.infra.restore" in c.plan(options, renew_certificates=True, **HANDOVER)
    assert "c-cp-1 is SHUTOFF, and could come back with the old etcd" in c.plan(RESTORE, **HANDOVER)
    c.server("cp-1", "gone")
    assert c.plan(RESTORE, backup_path="backup.tgz") == "restore+join:cp-0,cp-1,cp-2,w-0"


@pytest.mark.parametrize(
    ("changes", "variables", "expected"),
    [
        ({}, {"force": False}, "The control plane is healthy"),
        ({}, {"backup_path": None}, "backup_path: is required"),
        ({}, {"backup_path": "gone.tgz"}, "gone.tgz: No such file"),
        ({"cluster": "d"}, {}, "is a backup of the cluster d, not of c"),
        ({"identity": "earlier"}, {}, "another cluster that was also called c"),
        ({"pod_cidr": "10.0.0.0/8"}, {}, "needs the pod_cidr 10.0.0.0/8"),
        ({}, {}, "restore+join:cp-0,w-0"),
    ],
)
def test_what_a_restore_refuses(cluster, tmp_path, changes, variables, expected):
    c = cluster(1)
    c.back_up(tmp_path, **changes)
    assert expected in c.plan(RESTORE, **HANDOVER | variables)


@pytest.mark.parametrize("from_the_old_server", [True, False])
def test_a_lone_machines_stopped_replacement_goes_on_only_from_its_last_backup(cluster, tmp_path, from_the_old_server):
    c = cluster(1)
    port, old = c.memory.held("ports")["c-cp-0-0"], c.ids["c-cp-0"]
    port["description"] = str(parse_mark(port["description"]).noting({Note.REPLACES: old[:8]}))
    c.server("cp-0", "gone")
    c.lose()
    c.back_up(tmp_path, handover=old * from_the_old_server)
    assert c.plan(**HANDOVER).startswith("restore+join:cp-0,w-0" if from_the_old_server else "etcd has lost its quorum")


def test_a_renewal_that_was_asked_for_is_not_planned_again_in_mid_run(cluster):
    c = cluster()
    assert c.plan(renew_certificates=True) == "kubelets:cp-0 | kubelets:cp-1,cp-2,w-0 | renew:cp-0,cp-1,cp-2"
    assert c.plan(ROLL | {"stage": {}}, renew_certificates=True) == ""
