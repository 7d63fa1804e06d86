"""What Kubernetes' own objects say of its components and workloads, and which mounts user data asks for."""

import itertools
from contextlib import nullcontext
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from ansible_collections.capo.infra.plugins.module_utils._kubernetes import waiting
from ansible_collections.capo.infra.plugins.module_utils._kubernetes.addons.dns import keep_dns_up
from ansible_collections.capo.infra.plugins.module_utils._kubernetes.client.objects import Pod
from ansible_collections.capo.infra.plugins.module_utils._kubernetes.client.rollout import pod_fault, why_not_rolled
from ansible_collections.capo.infra.plugins.module_utils._kubernetes.components import Components
from ansible_collections.capo.infra.plugins.module_utils._kubernetes.phases import components
from ansible_collections.capo.infra.plugins.module_utils._kubernetes.phases.table import _FUNCTIONS
from ansible_collections.capo.infra.plugins.module_utils._kubernetes.user_data import mount_points
from ansible_collections.capo.infra.plugins.module_utils._model.observation import Fault
from ansible_collections.capo.infra.plugins.module_utils._model.phases import DESCRIPTIONS, Phase
from ansible_collections.capo.infra.plugins.module_utils._spec.problems import Failure

PLANE = "node-role.kubernetes.io/control-plane"
CRASHING = {"state": {"waiting": {}}, "lastState": {"terminated": {"exitCode": 1}}, "ready": False, "restartCount": 2}
STARTING = {"state": {"running": {"startedAt": "2026-01-01T00:00:00Z"}}, "started": False, "restartCount": 0}


def node(name, ready=True, **spec):
    status = {"conditions": [{"type": "Ready", "status": str(ready)}]}
    return {"metadata": {"name": name, "uid": name}, "spec": spec, "status": status}


def pod(name, on, container=None, **labels):
    status = {"containerStatuses": [container]} if container else {"conditions": [{"type": "Ready", "status": "True"}]}
    spec = {"nodeName": on, "tolerations": [{"key": PLANE, "effect": "NoSchedule"}]}
    metadata = {"name": name, "namespace": "kube-system", "uid": name, "labels": labels}
    return Pod.parse({"metadata": metadata, "spec": spec, "status": status})


def dns(name, on, container=None):
    return pod(name, on, container, **{"k8s-app": "kube-dns"})


def proxy(on, generation="2", container=None):
    return pod(f"proxy-{on}", on, container, **{"k8s-app": "kube-proxy", "pod-template-generation": generation})


def deployment(replicas=2, app="kube-dns", **status):
    status = {
        "observedGeneration": 1,
        "replicas": replicas,
        "updatedReplicas": replicas,
        "readyReplicas": replicas,
    } | status
    spec = {"replicas": replicas, "template": {"metadata": {"labels": {"k8s-app": app}}}}
    return {"metadata": {"generation": 1}, "spec": spec, "status": status}


def faults(routed=True, **changes):
    objects = {
        "cp": node("cp", taints=[{"key": PLANE, "effect": "NoSchedule"}]),
        "w": node("w"),
        **{each: pod(f"kube-{each}-cp", "cp") for each in ("apiserver", "controller-manager", "scheduler")},
        **{"proxy_cp": proxy("cp"), "proxy_w": proxy("w"), "dns_a": dns("a", "cp"), "dns_b": dns("b", "w")},
        "deployments": deployment(),
        "daemonsets": {
            "metadata": {"annotations": {"deprecated.daemonset.template.generation": "2"}},
            "spec": {"updateStrategy": {"type": "RollingUpdate"}, "template": {"spec": {}}},
        },
    } | changes
    api = SimpleNamespace(system_workload=lambda kind, name: objects[kind])
    nodes = [objects[name] for name in ("cp", "w") if objects[name]]
    seen = Components(api, nodes, [each for each in objects.values() if isinstance(each, Pod)])
    machine = SimpleNamespace(name="cp", node_name="cp", is_control_plane=True, running=True)
    found = [*seen.faults(SimpleNamespace(machines=[machine], routed=routed), explain=False), seen.crowded_dns()]
    return [f"{each.subject} {each.text}" for each in found if each]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, None),
        ({"scheduler": None}, "kube-scheduler has no pod on cp"),
        (
            {"scheduler": pod("kube-scheduler-cp", "cp", CRASHING)},
            "kube-scheduler is not ready on cp (its container ended",
        ),
        ({"scheduler": pod("kube-scheduler-cp", "cp", STARTING)}, None),
        ({"scheduler": pod("kube-scheduler-cp", "cp", STARTING | {"started": True})}, "kube-scheduler is not ready"),
        ({"scheduler": pod("kube-scheduler-cp", "cp", STARTING | {"restartCount": 9})}, "kube-scheduler is not ready"),
        ({"proxy_w": None}, "kube-proxy has no pod on w"),
        ({"proxy_w": proxy("w", "1")}, "kube-proxy is still rolling, and has yet to reach w"),
        ({"proxy_w": proxy("w", container=CRASHING)}, "kube-proxy is not ready on w"),
        ({"daemonsets": None}, "kube-proxy has no DaemonSet"),
        ({"daemonsets": None, "routed": False}, None),
        ({"w": node("w", False), "proxy_w": proxy("w", "1")}, "CoreDNS has a pod on w, which is not Ready"),
        ({"dns_a": None, "dns_b": None, "deployments": deployment(0)}, "CoreDNS is scaled to 0"),
        ({"dns_a": None, "dns_b": None, "deployments": None}, "CoreDNS has no Deployment"),
        ({"dns_b": dns("b", "w", CRASHING)}, "CoreDNS has a pod that is not ready on w"),
        ({"deployments": deployment(updatedReplicas=1)}, "CoreDNS has not rolled out: 1 of 2 pods are up to date"),
        ({"dns_b": None}, "CoreDNS has 1 of its 2 pods"),
        ({"dns_a": None, "dns_b": None}, "CoreDNS has 0 of its 2 pods"),
        ({"dns_b": dns("b", "cp"), "deployments": deployment(3)}, "CoreDNS has 2 of its 3 pods"),
        ({"dns_a": None, "dns_b": None, "deployments": deployment(app="the-users-own")}, None),
        ({"deployments": None}, None),
        ({"dns_b": None, "deployments": deployment(1)}, "CoreDNS stands on cp alone"),
        ({"dns_b": dns("b", "cp")}, "CoreDNS stands on cp alone"),
        ({"dns_a": dns("a", "w")}, "CoreDNS stands on w alone"),
        ({"dns_b": dns("b", "cp"), "w": None}, None),
        ({"dns_b": dns("b", "cp"), "w": node("w", unschedulable=True)}, None),
        ({"dns_b": dns("b", "cp"), "w": node("w", taints=[{"key": "gpu", "effect": "NoSchedule"}])}, None),
    ],
)
def test_the_faults_of_the_components(changes, expected):
    assert [each[: len(expected or each)] for each in faults(**changes)] == ([expected] if expected else [])


def test_a_component_that_has_started_and_is_yet_to_be_asked_whether_it_is_ready_is_no_fault():
    container = STARTING | {"state": {"running": {"startedAt": datetime.now(UTC).isoformat()}}, "started": True}
    assert faults(scheduler=pod("kube-scheduler-cp", "cp", container)) == []


DAEMONS = {"desiredNumberScheduled": 3, "updatedNumberScheduled": 3, "numberReady": 2, "replicas": 0}


@pytest.mark.parametrize(
    ("workload", "dead_nodes", "expected"),
    [
        (deployment(), 0, None),
        (deployment(0), 0, None),
        (deployment(observedGeneration=0), 0, "the controller manager has yet to see it"),
        (deployment(readyReplicas=1), 1, "1 of 2 pods are ready"),
        (deployment() | {"status": deployment()["status"] | {"replicas": 3}}, 0, "2 of 2 pods are up to date, and old"),
        (deployment(updatedReplicas=0) | {"spec": {"replicas": 2, "updateStrategy": {"type": "OnDelete"}}}, 0, None),
        (deployment(0) | {"status": DAEMONS | {"observedGeneration": 1}}, 0, "2 of 3 pods are ready"),
        (deployment(0) | {"status": DAEMONS | {"observedGeneration": 1}}, 1, None),
    ],
)
def test_when_a_workload_has_rolled(workload, dead_nodes, expected):
    why = why_not_rolled(workload, dead_nodes)
    assert why.startswith(expected) if expected else why is None


@pytest.mark.parametrize(
    ("message", "lasting"),
    [
        ('failed to pull and unpack image "a:1": a:1: not found', True),
        ("OCI runtime create failed: runc create failed", True),
        ('MountVolume.SetUp failed: secret "tls" not found', False),
        ('failed to pull and unpack image "a:1": i/o timeout', False),
    ],
)
def test_the_runtimes_own_reason_is_given_and_only_some_end_a_wait_early(message, lasting):
    events = [{"message": message}, {"message": "Error: ErrImagePull"}]
    waiting = {"state": {"waiting": {"reason": "ContainerCreating"}}, "ready": False}
    fault = pod_fault("w", "has no pod", pod("a", "w", waiting), SimpleNamespace(warnings_about=lambda pod: events))
    assert (fault.text, fault.lasting) == (f"has no pod (ContainerCreating: {message})", lasting)


@pytest.mark.parametrize(
    ("fstab", "mounts", "expected"),
    [
        ([["LABEL=root", "/", "ext4", "defaults"], ["/dev/sr0", "/media", "iso9660", "user,noauto"]], None, []),
        ([["/dev/vdb", "/data", "ext4", "nofail"]], [["vdb", "/data"]], ["/data"]),
        (
            [],
            [["LABEL=etcd", "/var/lib/etcd"], ["ephemeral0", None], ["swap"], ["vdc", "none", "swap"]],
            ["/var/lib/etcd"],
        ),
    ],
)
def test_which_mounts_a_machine_must_have(fstab, mounts, expected):
    assert mount_points(fstab, {"mounts": mounts}) == expected


def test_every_phase_has_its_description_and_its_function():
    assert list(DESCRIPTIONS) == list(_FUNCTIONS) == list(Phase)


@pytest.mark.parametrize(("node_timeout", "expected"), [(300, [0, 5, 20, 40, 60, 90, 120]), (12, [0, 5])])
def test_dns_that_keeps_coming_back_is_moved_for_two_minutes_and_never_into_the_timeout(
    monkeypatch, node_timeout, expected
):
    moved, second = [], 0
    api = SimpleNamespace(evict=lambda _pod: moved.append(second), system_workload=lambda kind, name: None)
    seen = Components(api, [node("cp"), node("w")], [dns("a", "w"), dns("b", "w")])
    monkeypatch.setattr(Components, "read", lambda _api: seen)
    monkeypatch.setattr(components, "time", SimpleNamespace(monotonic=lambda: 1000 + second))
    cluster = SimpleNamespace(install=SimpleNamespace(node_timeout=node_timeout), machines=[], routed=False)
    session = SimpleNamespace(cluster=cluster, record=lambda *_change: None)
    call = SimpleNamespace(cluster=cluster, session=session, control=SimpleNamespace(api=api), phases=[])
    rollout = components._Rollout(call)
    while rollout.find_faults(False):
        second += 1
    assert (moved, second) == (expected, expected[-1] + 1)


@pytest.mark.parametrize(
    ("replicas", "looks", "evicted"),
    [
        (2, [["w", "cp"]], 0),
        (1, [["w"]], 0),
        (2, [["w", "w"], ["w", "cp"]], 1),
        (2, [["w", "w"], ["w"], ["w"], ["w", "cp"]], 1),
        (2, [["w"], ["w", "cp"]], 0),
        (3, [["w", "w", "w"], ["w", "w"], ["w", "w", "cp"]], 1),
    ],
)
def test_a_drain_moves_one_dns_pod_and_waits_however_late_it_is_replaced(monkeypatch, replicas, looks, evicted):
    moved, left = [], iter(looks)
    api = SimpleNamespace(evict=moved.append, system_workload=lambda *_: deployment(replicas))
    nodes = [node("cp"), node("w", unschedulable=True)]
    monkeypatch.setattr(Components, "read", lambda _api: Components(api, nodes, [dns("a", on) for on in next(left)]))
    cluster = SimpleNamespace(install=SimpleNamespace(node_timeout=300))
    session = SimpleNamespace(cluster=cluster, record=lambda *_change: None, log=str)
    keep_dns_up(session, SimpleNamespace(api=api), [SimpleNamespace(node_name="w")])
    assert (len(moved), list(left)) == (evicted, [])


@pytest.mark.parametrize(
    ("old", "new", "crashing", "at_once", "widens"),
    [(11, 3, 0, 1, True), (10, 3, 0, 1, False), (11, 2, 0, 1, False), (11, 3, 1, 1, False), (11, 3, 0, "10%", False)],
)
def test_a_roll_of_kube_proxy_over_many_nodes_widens_once_a_few_have_proved_it(old, new, crashing, at_once, widens):
    pods = [proxy(f"o{n}", "1") for n in range(old)] + [proxy(f"n{n}") for n in range(new)]
    pods += [proxy("c", container=CRASHING)] * crashing
    workload = {"metadata": {"annotations": {"deprecated.daemonset.template.generation": "2"}}}
    workload["spec"] = {"updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": at_once}}}
    seen = Components(SimpleNamespace(system_workload=lambda *_: workload), [node(each.node) for each in pods], pods)
    sent = []
    components.widen_the_roll(SimpleNamespace(request=lambda *_, body: sent.append(body)), seen)
    assert sent == [{"spec": {"updateStrategy": {"rollingUpdate": {"maxUnavailable": "10%"}}}}] * widens


@pytest.mark.parametrize(
    ("left", "ends"), [(range(50, 0, -1), True), ([50] * 50, False), ([50, 49] * 25, False), ([0] * 50, False)]
)
def test_a_rollout_that_advances_outlasts_the_timeout(monkeypatch, left, ends):
    looks, clock = iter(left), itertools.count(step=10)
    monkeypatch.setattr(waiting, "time", SimpleNamespace(monotonic=lambda: next(clock), sleep=lambda _: None))
    session = SimpleNamespace(cluster=SimpleNamespace(install=SimpleNamespace(node_timeout=60)), log=str)

    def find(explain):
        return [Fault("kube-proxy", "is still rolling", to_roll=each) for each in itertools.islice(looks, 1)]

    with nullcontext() if ends else pytest.raises(Failure, match="still rolling"):
        waiting.await_no_fault(session, "It failed", find)
    assert (next(looks, None) is None) == ends
