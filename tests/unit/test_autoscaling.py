"""Which pool grows for which pods, and which nodes go."""

import re
from dataclasses import asdict
from types import SimpleNamespace

import pytest
from ansible_collections.capo.infra.plugins.module_utils._kubernetes.client.objects import Budget, Pod
from ansible_collections.capo.infra.plugins.module_utils._kubernetes.demand import POD_FIELDS, needs_of, read_demand
from ansible_collections.capo.infra.plugins.module_utils._model.scheduling import NodeShape
from ansible_collections.capo.infra.plugins.module_utils._node.api import trimmed
from ansible_collections.capo.infra.plugins.plugin_utils._arguments import arguments_for
from support.memory_cluster import Cluster
from support.memory_nodes import GIB, World
from support.runs import build

SMALL = {"name": "small", "autoscale": True, "max_size": 3}
LARGE = {"name": "large", "autoscale": True, "max_size": 3, "template": {"flavor": "m1.large"}}
TAINTED = LARGE | {"name": "gpu", "labels": {"gpu": "yes"}, "taints": ["gpu:NoSchedule"]}


def wanting(key, value):
    return {"affinities": [[[{"key": key, "operator": "In", "values": [value]}]]]}


@pytest.fixture
def world(memory, monkeypatch):
    return World(memory, monkeypatch, workers=0, pools=[dict(SMALL), dict(LARGE), dict(TAINTED)])


def pool(world, name):
    return next(each for each in world.definition["pools"] if each["name"] == name)


@pytest.mark.parametrize(
    ("count", "pod", "done"),
    [
        (1, {"cpu": 1500, "memory": 1}, ["Add small-0"]),
        (1, {"cpu": 2000}, ["Add large-0"]),
        (1, {"memory": 2}, ["Add large-0"]),
        (2, {"cpu": 1700, "memory": 1.2}, ["Add small-0, small-1"]),
        (7, {"cpu": 500, "memory": 1}, ["Add large-0"]),
        (2, {"labels": {"a": "b"}, "apart_from": [{"matchLabels": {"a": "b"}}]}, ["Add small-0, small-1"]),
        (2, {"host_ports": frozenset(["80/TCP"])}, ["Add small-0, small-1"]),
        (1, wanting("gpu", "yes") | {"tolerations": [{"key": "gpu", "operator": "Exists"}]}, ["Add gpu-0"]),
        (4, {"cpu": 3000}, ["Add large-0, large-1, large-2"]),
    ],
)
def test_the_pool_that_wastes_least_grows_from_zero_and_only_once(world, count, pod, done):
    for number in range(count):
        world.pod(f"p{number}", **pod)
    assert world.passes(3) == done
    assert world.failure == ""


@pytest.mark.parametrize(
    ("pod", "said"),
    [
        ({"cpu": 64000}, "a node of small has too little cpu; a node of large has too little cpu"),
        (wanting("gpu", "yes"), "a node of gpu has the taint gpu"),
    ],
)
def test_a_pod_that_no_pool_could_hold_is_named(world, pod, said):
    world.pod("huge", **pod)
    assert (world.one_pass(), world.failure) == ("", "")
    assert "No pool could hold the pod default/huge" in world.findings
    assert said in world.findings


def test_a_daemons_share_is_counted_on_a_new_node(world):
    world.pod("agent", cpu=500, node="c-cp-0", daemon="agent", stays=True)
    world.pod("p", cpu=1500, memory=1)
    assert world.one_pass() == "Add large-0"


def test_a_pods_zone_chooses_that_of_its_node(world):
    pool(world, "small")["availability_zones"] = ["az1", "az2"]
    world.definition["pools"] = world.definition["pools"][:3]
    world.pod("p", **wanting("topology.kubernetes.io/zone", "az2"))
    assert world.passes(2) == ["Add small-0"]
    assert world.server("small-0")["OS-EXT-AZ:availability_zone"] == "az2"


def test_it_grows_as_far_as_the_quota_allows_and_then_says_so(world):
    world.cloud.most_servers = 6
    for name in "abc":
        world.pod(name, cpu=3000)
    assert world.passes(3) == ["Add large-0, large-1"]
    assert "The pool large cannot grow for default/c. Nova's quota instances is too low" in world.failure


@pytest.mark.parametrize("trouble", ["join", "boot"])
def test_a_pool_whose_nodes_do_not_come_rests_longer_each_time(world, trouble):
    world.bad_images, world.cloud.boots_fail = {"ubuntu-24.04"}, trouble == "boot"
    world.pod("p", cpu=3000)
    assert world.passes(70).count("Add large-0") == 4  # after 0, 5, 15 and 35 minutes
    assert "rests until" in world.failure
    assert len(world.cloud.records["server"]) == 4
    world.cloud.boots_fail, pool(world, "large")["template"] = False, {"flavor": "m1.large", "image": "ubuntu-26.04"}
    assert world.passes(2) == ["Add large-0"]


def test_a_pool_whose_nodes_do_not_help_rests(world):
    world.pod("stuck", cpu=3000)  # no scheduler runs here
    world.wait(1)
    assert world.passes(16) == ["Add large-0", "Remove large-0"]
    assert "got none of the waiting pods" in world.failure


@pytest.fixture
def grown(world):
    pool(world, "small")["min_size"] = 2
    assert world.one_pass() == "Add small-0, small-1"
    pool(world, "small")["min_size"] = 0
    return world


def test_empty_nodes_go_together_after_ten_minutes(grown):
    assert grown.passes(10) == []
    assert grown.passes(3) == ["Remove small-1, small-0"]
    assert (grown.deleted_while_working, grown.ready) == ([], ["cp-0", "cp-1", "cp-2"])


def test_a_node_that_is_used_meanwhile_starts_its_wait_anew(grown):
    pool(grown, "small")["min_size"] = 1
    grown.passes(8)
    for index in (0, 1):
        grown.pod("busy", cpu=900, node=f"c-small-{index}")
    grown.passes(1)
    grown.pods.clear()
    assert grown.passes(10) == []
    assert grown.passes(30) == ["Remove small-1"]


@pytest.mark.parametrize(
    ("pod", "goes"),
    [
        ({"cpu": 100}, True),
        ({"cpu": 899}, False),  # it does not fit the other
        ({"memory": 0.75}, False),  # that is half
        ({"pins": "has no controller"}, False),
        ({"cpu": 1700, "stays": True, "pins": "has the local storage logs"}, True),
    ],
)
def test_which_pods_keep_their_node(grown, pod, goes):
    grown.pod("busy", cpu=1000, node="c-small-0")
    grown.pod("p", node="c-small-1", **pod)
    assert grown.passes(12) == ["Remove small-1"] * goes


def test_a_local_volume_keeps_its_node(grown):
    grown.shown["local_volumes"] = {"c-small-1": ["default/db"]}
    assert grown.passes(12) == ["Remove small-0"]
    assert "c-small-1 is little used, and stays, since it holds the data of default/db" in grown.findings


@pytest.mark.parametrize("action", ["drain", "forget"])
def test_a_killed_removal_is_undone_or_finished(grown, action):
    grown.kill_before = action
    grown.passes(25)
    assert (grown.kill_before, grown.failure, grown.ready) == (None, "", ["cp-0", "cp-1", "cp-2"])


def test_the_other_playbooks_accept_any_size_between_the_bounds(grown):
    def stages(**changes):
        pool(grown, "small").update(changes)
        return [each["name"] for each in grown.memory.plan(**arguments_for("plan", grown.definition))["stages"]]

    assert stages() == stages(size=1) == []
    assert stages(size=None, max_size=1)[0] == "Remove c-small-1"
    build(grown.memory, grown.definition)
    assert stages(min_size=3, max_size=3)[0] == "Add and repair: c-small-1, c-small-2"


def pod_of(spec=None, annotations=None, namespace="default", owner="ReplicaSet", budgets=(), claims=None):
    metadata = {"namespace": namespace, "name": "p", "uid": "u", "annotations": annotations or {}, "labels": {"a": "b"}}
    metadata["ownerReferences"] = [{"kind": owner, "controller": True, "uid": "o"}] if owner else []
    pod = Pod.parse(trimmed({"metadata": metadata, "spec": {"containers": [{}]} | (spec or {})}, POD_FIELDS))
    return needs_of(pod, [Budget(namespace, "b", {}, each) for each in budgets], claims or {})


SAFE = "cluster-autoscaler.kubernetes.io/safe-to-evict"
SCRATCH = {"volumes": [{"name": "tmp", "emptyDir": {}}]}


@pytest.mark.parametrize(
    ("given", "why"),
    [
        ({}, None),
        ({"budgets": [1]}, None),
        ({"budgets": [0]}, "disruption budget"),
        ({"budgets": [0], "annotations": {SAFE: "true"}}, "disruption budget"),
        ({"owner": None}, "no controller"),
        ({"annotations": {SAFE: "false"}}, "not safe to evict"),
        ({"namespace": "kube-system"}, "kube-system"),
        ({"namespace": "kube-system", "budgets": [1]}, None),
        ({"spec": SCRATCH}, "local storage tmp"),
        ({"spec": SCRATCH, "annotations": {SAFE: "true"}}, None),
        ({"spec": SCRATCH, "annotations": {f"{SAFE}-local-volumes": "a, tmp"}}, None),
        ({"spec": {"volumes": [{"name": "tmp", "emptyDir": {"medium": "Memory"}}]}}, None),
        ({"spec": {"volumes": [{"name": "logs", "hostPath": {}}]}}, "local storage logs"),
        ({"spec": {"topologySpreadConstraints": [{"whenUnsatisfiable": "DoNotSchedule"}]}}, "rules on where"),
    ],
)
def test_why_a_pod_keeps_its_node(given, why):
    pins = pod_of(**given).pins
    assert why in pins if why else pins is None


@pytest.mark.parametrize(
    ("priority", "node", "owned", "counts"),
    [(-10, "", True, True), (-11, "", False, False), (-11, "n", True, False), (-11, "n", False, True)],
)
def test_which_pods_count(priority, node, owned, counts):
    spec = {"containers": [{}], "priority": priority, "nodeName": node}
    api = SimpleNamespace(budgets=list, tied_claims=list)
    api.living_pods = lambda _: [Pod("default", "p", "u", node, {}, owned, stays=False, terminating=False, spec=spec)]
    assert len(read_demand(SimpleNamespace(api=api, config_map=lambda name: {}), []).pods) == counts


def test_requests_are_summed_as_the_scheduler_does():
    def asking(cpu, memory, **more):
        return {"resources": {"requests": {"cpu": cpu, "memory": memory}}, **more}

    spec = {"containers": [asking("250m", "1Gi"), asking("1", "1e9")], "overhead": {"cpu": "10m"}}
    spec["initContainers"] = [asking("100m", "1M", restartPolicy="Always"), asking("2", "1Ki")]
    assert pod_of(spec).requests == {"cpu": 2110, "memory": GIB + 10**9 + 10**6, "pods": 1}


@pytest.mark.parametrize(
    ("labels", "fits"),
    [
        ("disk=ssd zone=a size=9", True),
        ("disk=ssd zone=b size=9", False),
        ("zone=a size=9", False),
        ("disk=ssd zone=a size=7", False),
    ],
)
def test_the_selector_the_affinity_and_the_volumes_must_all_hold(labels, fits):
    def term(key, operator, value):
        return {"matchExpressions": [{"key": key, "operator": operator, "values": [value]}]}

    required = {"nodeSelectorTerms": [term("size", "Gt", "8"), term("size", "Lt", "2")]}
    spec = {"nodeSelector": {"disk": "ssd"}, "volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "c"}}]}
    spec["affinity"] = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}
    shape = NodeShape(dict(each.split("=") for each in labels.split()), [], {})
    assert (pod_of(spec, claims={"default/c": [term("zone", "In", "a")]}).against(shape) is None) == fits


@pytest.mark.parametrize(
    ("variables", "said"),
    [
        ({"worker": {"autoscale": True}}, "max_size: is required with autoscale"),
        ({"worker": {"autoscale": "often", "max_size": 3}}, "'often' is not true or false"),
        ({"worker": {"autoscale": {"utilization": 0.5}, "max_size": 3}}, "is not a percentage"),
        ({"worker": {"autoscale": True, "max_size": 1001}}, "at most 1000"),
        ({"worker": {"autoscale": True, "max_size": 3}, "pool_sizes": {"w": 2}}, "scales by itself"),
        ({"worker": {"autoscale": True, "max_size": 3}, "kubernetes": None}, "needs capo_cluster_kubernetes"),
        ({"healing": {"after": "soon"}}, "healing.after: 'soon' is not a time"),
        ({"healing": {"max_unhealthy": "140%"}}, "healing.max_unhealthy"),
    ],
)
def test_bad_input_is_refused(memory, monkeypatch, variables, said):
    assert said in Cluster(memory, monkeypatch, 1, 1).plan({"maintain": True}, **variables)


def test_a_trimmed_pod_asks_for_all_that_the_whole_one_does():
    container = {"name": "a", "env": [{"name": "A"}], "resources": {"requests": {"cpu": "1"}, "limits": {"cpu": "2"}}}
    container["ports"] = [{"containerPort": 80, "hostPort": 8080, "protocol": "TCP"}]
    apart = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"a": "b"}}}
    spec = {"containers": [container], "initContainers": [container | {"restartPolicy": "Always"}]}
    spec |= {"nodeSelector": {"a": "b"}, "tolerations": [{"key": "a"}], "overhead": {"cpu": "1"}}
    spec["affinity"] = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}}
    spec["volumes"] = [{"name": "a", "persistentVolumeClaim": {"claimName": "c"}}, {"name": "b", "projected": {}}]
    metadata = {"namespace": "n", "name": "p", "uid": "u", "labels": {"a": "b"}, "managedFields": [{}]}
    metadata["ownerReferences"] = [{"kind": "Job", "controller": True, "uid": "o"}]
    refusal = {"type": "PodScheduled", "reason": "Unschedulable", "lastTransitionTime": "2026-01-01T00:00:00Z"}
    item = {"metadata": metadata, "spec": spec, "status": {"phase": "Pending", "conditions": [refusal]}}
    claims = {"n/c": [{"matchExpressions": [{"key": "zone", "operator": "In", "values": ["a"]}]}]}

    short = trimmed(item, POD_FIELDS)
    whole, of_the_short = (asdict(needs_of(Pod.parse(each), [], claims)) for each in (item, short))
    assert (of_the_short, bool(whole["waiting_since"])) == (whole, True)
    assert not re.search("env|limits|managedFields|projected", str(short))
