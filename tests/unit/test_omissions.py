"""What is left out, left empty or only half given is refused or changes nothing: tables on the cloud in memory."""

import re
import shutil
from types import SimpleNamespace

import pytest
from ansible_collections.capo.infra.plugins.module_utils._jobs import observe as job
from ansible_collections.capo.infra.plugins.module_utils._kubernetes import external
from ansible_collections.capo.infra.plugins.module_utils._kubernetes.kubeadm.config import against_moving_data
from ansible_collections.capo.infra.plugins.module_utils._kubernetes.kubeadm.recorded_settings import (
    has_own_addon_settings,
    to_record,
)
from ansible_collections.capo.infra.plugins.module_utils._model.hardening import OF_A_NEW_CLUSTER
from ansible_collections.capo.infra.plugins.module_utils._model.observation import Observation
from ansible_collections.capo.infra.plugins.module_utils._spec.cloud_controller import CloudControllerSpec
from ansible_collections.capo.infra.plugins.module_utils._spec.kubernetes import KubernetesSpec
from ansible_collections.capo.infra.plugins.plugin_utils._arguments import arguments_for
from support.driver import KEY, SMALL
from support.memory_cluster import HARDENED
from support.runs import ROLL, build, ids, roll

HOOKS = {"before_delete": "hook.yml", "after_create": "hook.yml"}
NEWER = {"image": "ubuntu-26.04"}


def definition(plane=3, workers=2, **variables):
    pools = [{"name": "cp", "role": "control_plane", "size": plane}, {"name": "w", "size": workers}]
    network = {"cidr": "10.6.0.0/16", "external_network": False}
    return {
        "name": "c",
        "network": network,
        "api": {"vip": True},
        "machine_defaults": SMALL,
        "pools": pools,
    } | variables


def outcome(memory, variables, options=None):
    """The refusal, or else the names of the stages."""
    result = memory.call("plan", **arguments_for("plan", variables) | (options or {}))
    return result.get("msg") or " | ".join(stage["name"] for stage in result["stages"])


@pytest.mark.parametrize("way", [{}, HOOKS, {"cloud_only": True}, {"kubeconfig": "k"}, {"kubernetes_version": " "}])
@pytest.mark.parametrize(("work", "options"), [(NEWER, ROLL), ({"w_size": 2}, {}), ({"w_size": 0}, {})])
def test_a_cluster_that_we_installed_changes_no_machine_without_kubernetes(cluster, way, work, options):
    c = cluster()
    assert c.plan(options, kubernetes=None, **way, **work).startswith("kubernetes: is omitted")
    assert c.plan(options, kubernetes=None, **way) == ""


@pytest.fixture
def unstarted(memory, monkeypatch, tmp_path):
    """A definition with Kubernetes, whose machines never answer."""

    def kubernetes(actions, **arguments):
        if "join" in actions:
            raise TimeoutError

    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(job, "observe", lambda *given: Observation())
    monkeypatch.setattr(memory, "kubernetes", kubernetes, raising=False)
    bastion = {"ssh_user": "ubuntu", "floating_ip": False}
    return lambda plane: definition(plane, kubernetes={"version": "1.33.4"}, ssh_public_key=KEY, bastion=bastion)


@pytest.mark.parametrize("plane", [1, 2, 3])
def test_a_control_plane_that_never_started_has_no_quorum_to_keep(memory, unstarted, plane):
    with pytest.raises(TimeoutError):
        build(memory, unstarted(plane))
    before = ids(memory)
    with pytest.raises(TimeoutError):
        roll(memory, unstarted(plane) | {"replace_machines": ["c-cp-0"]})
    assert {name for name, id_ in ids(memory).items() if id_ != before[name]} == {"c-cp-0"}


@pytest.mark.parametrize("way", [{}, {"kubeconfig": "k"}])
@pytest.mark.parametrize(("work", "options"), [(NEWER, ROLL), ({"w_size": 1}, {})])
def test_machines_from_before_kubernetes_go_only_once_they_were_seen_blank(
    memory, monkeypatch, unstarted, way, work, options
):
    memory.cluster(**arguments_for("cluster", unstarted(3)))
    build(memory, unstarted(3) | {"kubernetes": None} | way)
    plane = [ids(memory)[f"c-cp-{index}"] for index in range(3)]
    monkeypatch.setattr(job, "observe", lambda *given: Observation(blank=plane[1:]))
    assert "kubernetes: c-cp-0 stood before it was given" in outcome(memory, unstarted(3) | work, options)
    monkeypatch.setattr(job, "observe", lambda *given: Observation(blank=plane))
    assert re.search("(Replace|Remove) c-w-1", outcome(memory, unstarted(3) | work, options))


def test_the_module_alone_replaces_no_two_members_of_an_etcd_that_we_installed(cluster):
    pool = {"cluster": "c", "name": "cp", "template": SMALL | {"user_data": "#cloud-config"}}
    assert "names several members of etcd" in cluster().memory.fails("pool", **pool, members=["c-cp-0", "c-cp-1"])


@pytest.mark.parametrize(
    ("variables", "options", "expected"),
    [
        (NEWER | {"before_delete": "hook.yml"}, ROLL, "has no way to tell that a new node is healthy"),
        (NEWER | {"after_create": "hook.yml"}, ROLL, "has no way to drain a node. Set"),
        ({"w_size": 1, "after_create": "hook.yml"}, {}, "has no way to drain a node. Set"),
        ({"w_size": 1, "before_delete": "hook.yml"}, {}, "Remove c-w-1"),
    ],
)
def test_taking_a_node_down_needs_a_drain_and_its_successor_a_proof(memory, variables, options, expected):
    build(memory, definition())
    assert expected in outcome(memory, definition(**variables), options)


@pytest.mark.parametrize("option", ["before_delete", "after_create", "kubeconfig"])
def test_a_safeguard_that_the_machines_were_built_with_goes_only_when_it_is_false(memory, option):
    full = HOOKS | {"kubeconfig": "k", "plane": 0}
    build(memory, definition(**full))
    assert outcome(memory, definition(**full | NEWER | {option: ""}), ROLL).startswith(f"{option}: is omitted")
    assert "Replace c-w-1" in outcome(memory, definition(**full | NEWER | {option: False}), ROLL)


@pytest.mark.parametrize(
    ("seen", "expected"),
    [
        (Observation(unknown="No node has its id."), "kubeconfig: c-w-0 cannot be drained with it. No node has"),
        (Observation(has_nodes=True, volumes_unknown="Forbidden"), "The volumes could not be listed"),
    ],
)
def test_a_kubeconfig_that_shows_too_little_stops_a_removal(memory, monkeypatch, seen, expected):
    build(memory, definition())
    monkeypatch.setattr(external, "observe_external", lambda *given: seen)
    assert expected in outcome(memory, definition(workers=1, remove_machines="c-w-0", kubeconfig="k"))


@pytest.mark.parametrize("way", [HOOKS, {"kubeconfig": "k"}])
def test_force_lets_the_control_plane_shrink_and_lifts_no_check_of_its_quorum(memory, way):
    build(memory, definition())
    memory.stop_by_hand(ids(memory)["c-cp-0"])
    smaller = definition(plane=2, force=True, **way)
    assert outcome(memory, smaller) == "Remove c-cp-0"
    assert "would cost etcd its quorum" in outcome(memory, smaller | {"remove_machines": "c-cp-2"})
    assert outcome(memory, smaller | {"remove_machines": "c-cp-2", "ignore_quorum": True}) == "Remove c-cp-2"


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"replace_machines": []}, ""),
        ({"replace_machines": [""]}, ""),
        ({"only_pools": []}, ""),
        ({"replace_machines": "", "only_pools": "w"}, "Replace c-w-0 (image) | Replace c-w-1 (image)"),
    ],
)
def test_an_empty_selection_selects_nothing_and_a_blank_answer_is_none(memory, variables, expected):
    build(memory, definition())
    assert outcome(memory, definition(**HOOKS, **NEWER, **variables), ROLL) == expected
    assert not memory.pool(cluster="c", name="w", template=SMALL | NEWER, replace=True, members=[])["changed"]


@pytest.mark.parametrize(
    "built_with", [{"user_data": "#cloud-config"}, {"ssh_public_key": KEY}, {"scheduler_hints": {"query": "a"}}]
)
@pytest.mark.parametrize(("work", "options"), [(NEWER, ROLL), ({"w_size": 3}, {})])
def test_no_new_server_lacks_what_its_pool_was_built_with(memory, built_with, work, options):
    (option,) = built_with
    build(memory, definition(plane=0, machine_defaults=SMALL | built_with))
    omitted = definition(plane=0, **HOOKS)
    assert outcome(memory, omitted, options) == ""
    assert f"{option}: is omitted, so a new server would lack what c-w-0" in outcome(memory, omitted | work, options)
    without = omitted | work | {"machine_defaults": SMALL | {option: False}}
    assert outcome(memory, without, options).startswith(("Replace c-w-0", "Add and repair: c-w-2"))


@pytest.mark.parametrize(
    ("pools", "expected"),
    [
        ([{"name": "masters", "role": "control_plane", "size": 3}], "the control plane is the pool cp"),
        ([{"name": "cp", "size": 0}], "the machines are control_plane and cannot change their role"),
        ([{"name": name, "role": "control_plane", "size": 3} for name in ("cp", "more")], "Add and repair: c-more-0"),
    ],
)
def test_the_control_plane_is_neither_renamed_nor_taken_for_workers(memory, pools, expected):
    build(memory, definition(workers=0))
    assert expected in outcome(memory, definition(pools=pools, **HOOKS))


KUBELET = {"kind": "KubeletConfiguration", "maxPods": 60}
CONTROLLER = {"application_credential": {"id": "a", "secret": "hush"}}


@pytest.mark.parametrize(
    ("key", "given", "read", "none"),
    [
        ("kubeadm_config", [KUBELET], (KUBELET,), []),
        ("image_repository", "mirror.test", "mirror.test", "registry.k8s.io"),
        ("cloud_controller", CONTROLLER, CloudControllerSpec(), False),
    ],
)
def test_an_omitted_setting_of_kubernetes_is_not_undone(cluster, key, given, read, none):
    c, spec = cluster(1), KubernetesSpec(**{key: read})
    c.show(settings=spec.settings | HARDENED, image_repository=spec.image_repository)
    for name in ("cp-0", "w-0"):
        c.node(name, settings=spec.settings | HARDENED)
    assert c.plan(kubernetes={"version": "1.33.4", key: given}) == ""
    assert c.plan().startswith(f"kubernetes.{key}: is omitted")
    assert c.plan(kubernetes=None, kubernetes_version="1.33.4").startswith(f"kubernetes.{key}: is omitted")
    assert "update:cp-0" in c.plan(kubernetes={"version": "1.33.4", key: none})


@pytest.mark.parametrize("written_at", ["1.33.4", "1.33.0", "1.32.11"])
@pytest.mark.parametrize("documents", [(), (KUBELET,), ({"kind": "KubeProxyConfiguration", "mode": "nftables"},)])
def test_settings_of_kube_proxy_alone_are_known_also_in_mid_upgrade(cluster, written_at, documents):
    built = SimpleNamespace(
        spec=KubernetesSpec(kubeadm_config=documents), endpoint="10.6.0.9:6443", hardening=OF_A_NEW_CLUSTER
    )
    held = {"kubernetesVersion": "v1.33.4", "imageRepository": "registry.k8s.io"}
    c = cluster(1)
    c.show(own_addons_were_set=has_own_addon_settings(built, to_record(built, written_at), held))
    assert c.plan().startswith("kubernetes.kubeadm_config: is omitted") is ("mode" in str(documents))


def test_a_new_node_lacks_no_taint_of_its_pool(cluster):
    c = cluster(1)
    c.node("w-0", own_taints=["gpu:NoSchedule"])
    assert (c.plan({}), c.plan({}, w_size=2)[:26]) == ("", "pools[w].taints: is omitte")
    assert c.plan({}, w_size=2, worker={"taints": []}) == "join:w-1"


@pytest.mark.parametrize(
    ("held", "given", "moved"),
    [
        ({}, {"etcd": {"local": {"dataDir": "/var/lib/etcd/"}}}, None),
        ({}, {"etcd": {"local": {"dataDir": "/data"}}}, "etcd.local.dataDir from /var/lib/etcd to /data"),
        ({"etcd": {"local": {"dataDir": "/data"}}}, {}, "etcd.local.dataDir from /data to /var/lib/etcd"),
        ({}, {"etcd": {"local": {"extraArgs": {"wal-dir": "/wal"}}}}, "wal-dir of etcd from none to /wal"),
        ({}, {"apiServer": {"extraArgs": {"etcd-prefix": "/new"}}}, "etcd-prefix of kube-apiserver from none to /new"),
    ],
)
def test_no_setting_points_the_cluster_away_from_its_data(held, given, moved):
    spec = KubernetesSpec(kubeadm_config=({"kind": "ClusterConfiguration", **given},))
    why = against_moving_data(SimpleNamespace(spec=spec), held)
    assert (why and why.partition(",")[0].removeprefix("changes ")) == moved


@pytest.mark.parametrize(
    "addon", [{"manifests": ["http://127.0.0.1:1/a.yaml"]}, {"helm": {"chart": "a", "repo": "http://127.0.0.1:1"}}]
)
def test_a_source_out_of_reach_holds_up_no_repair_and_no_restore(cluster, monkeypatch, tmp_path, addon):
    monkeypatch.setattr(shutil, "which", lambda program: program != "helm")
    c, kubernetes = cluster(1), {"version": "1.33.4", "addons": [{"name": "a", **addon}]}
    c.show(outdated_addons=["a"])
    assert c.plan({}, kubernetes=kubernetes).startswith("kubernetes.addons[0].")
    c.server("w-0", "gone")
    c.plan({}, kubernetes=kubernetes)
    assert c.phases == "join+builtins+addons+ready | components+addons+workloads"
    c.back_up(tmp_path)
    c.plan({"restore": True}, kubernetes=kubernetes, force=True, backup_path="backup.tgz")
    assert c.phases == "restore+join+builtins+addons+ready+components"


def test_kubelets_that_a_restore_has_left_ahead_are_named(cluster):
    c = cluster(1)
    c.node("w-0", version="1.34.3")
    c.plan({}, kubernetes_version="1.34.3")
    assert "The kubelets of c-w-0 are newer than the control plane" in c.warnings


def test_what_kubeadm_would_drop_from_an_adopted_control_plane_stops_its_upgrade(cluster):
    c = cluster(1)
    c.show(unrecorded=["kube-apiserver has --authentication-token-webhook-config-file"])
    assert c.plan() == ""
    assert "kubeadm would drop that: kube-apiserver has --authentication" in c.plan(kubernetes_version="1.34.3")
