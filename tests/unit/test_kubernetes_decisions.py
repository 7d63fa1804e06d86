"""The decisions on a cluster's nodes, as tables and seeded properties."""

import ast
import itertools
import json
import random
import sys
from ipaddress import IPv4Address, IPv4Network
from types import SimpleNamespace

import pytest
from ansible_collections.capo.infra.plugins.module_utils._kubernetes.cluster import Machine
from ansible_collections.capo.infra.plugins.module_utils._kubernetes.kubeadm.config import merge
from ansible_collections.capo.infra.plugins.module_utils._kubernetes.kubeadm.node_data import (
    Facts,
    against_init,
)
from ansible_collections.capo.infra.plugins.module_utils._kubernetes.labels import relabelling
from ansible_collections.capo.infra.plugins.module_utils._kubernetes.ssh import remote
from ansible_collections.capo.infra.plugins.module_utils._kubernetes.ssh.host_keys import keys_are_to_come, keys_in
from ansible_collections.capo.infra.plugins.module_utils._model.pods import pod_range
from ansible_collections.capo.infra.plugins.module_utils._spec.nodes import NodeSettings, Taint

DATA = ["/var/lib/etcd/member"]
MACHINES = {
    "blank": Facts(),
    "half an init": Facts("life", "initialising", DATA),
    "unreachable": "SSH failed.",
    "half a join": Facts("life", "joining"),
    "joined": Facts("life", "joined", DATA),
    "the user's own": Facts(data=["/etc/kubernetes/admin.conf"]),
    "a kept volume": Facts(data=DATA, only_etcd=True),
    "half a restore": Facts("life", "restoring"),
    "a volume that is not mounted": Facts(unread_disks=["/dev/vdb"]),
    "an earlier cluster's half an init": Facts("other", "initialising", DATA),
}


@pytest.mark.parametrize("noted", [False, True])
@pytest.mark.parametrize("size", range(4))
def test_init_runs_only_where_every_machine_answers_and_holds_nothing(size, noted):
    for kinds in itertools.product(MACHINES, repeat=size):
        plane = {f"cp-{index}": MACHINES[kind] for index, kind in enumerate(kinds)}
        safe = size > 0 and not noted and set(kinds) <= {"blank", "half an init"}
        assert (against_init(plane, "life", noted=noted) == []) == safe, kinds


def test_a_nodes_pod_range_is_a_stored_format():
    nodes, pods = IPv4Network("10.6.4.0/22"), IPv4Network("100.64.0.0/15")
    assert str(pod_range(nodes, pods, IPv4Address("10.6.5.3"))) == "100.64.129.128/25"
    ranges = [pod_range(nodes, pods, each) for each in nodes]
    assert ranges == list(pods.subnets(new_prefix=25))


@pytest.mark.parametrize("seed", range(30))
def test_a_node_has_the_pools_labels_and_taints_and_all_that_others_set(seed):
    chance = random.Random(seed)
    theirs = {"key": "theirs", "effect": "NoSchedule"}
    node = {"metadata": {"resourceVersion": "1", "labels": {"theirs": "x"}}, "spec": {"taints": [theirs]}}
    for _ in range(6):
        labels = {key: chance.choice(["", "1"]) for key in chance.sample("abc", chance.randint(0, 3))}
        kinds = chance.sample(list(itertools.product("ab", ("NoSchedule", "NoExecute"))), chance.randint(0, 3))
        taints = [Taint(key, chance.choice(["", "1"]), effect) for key, effect in kinds]
        pool = SimpleNamespace(settings=None, is_control_plane=False, labels=labels, taints=taints)
        if patch := relabelling(pool, node).patch:
            merged = node["metadata"]["labels"] | patch["metadata"]["labels"]
            node = patch | {
                "metadata": patch["metadata"] | {"labels": {k: v for k, v in merged.items() if v is not None}}
            }
        assert node["metadata"]["labels"] == labels | {"theirs": "x"}
        wanted = [theirs, *(each.body() for each in pool.taints)]
        assert sorted(map(json.dumps, node["spec"]["taints"])) == sorted(map(json.dumps, wanted))
        assert relabelling(pool, node).patch is None


def test_omitted_labels_and_taints_stay_and_empty_ones_go():
    def machine(**settings):
        return Machine("c-w-0", "c-w-0", "id", None, "worker", "w", settings=NodeSettings(**settings))

    blank = {"metadata": {"resourceVersion": "1"}, "spec": {}}
    node = relabelling(machine(labels={"a": "b"}, taints=(Taint("gpu", "", "NoSchedule"),)), blank).patch
    assert relabelling(machine(), node).patch is None
    assert relabelling(machine(labels={}, taints=()), node).changes == [
        "remove the label a",
        "remove the taint gpu:NoSchedule",
    ]


def flags(**values):
    return {"extraArgs": [{"name": name, "value": value} for name, value in values.items()]}


@pytest.mark.parametrize(
    ("ours", "theirs", "merged"),
    [
        ({"a": {"b": 1, "c": 2}}, {"a": {"c": 3}}, {"a": {"b": 1, "c": 3}}),
        (flags(a="1", b="2"), flags(b="3", c="4"), flags(a="1", b="3", c="4")),
        (flags(a="1"), {"extraArgs": {"b": True, "c": 30}}, flags(a="1", b="true", c="30")),
        ({}, {"etcd": flags(a=1)}, {"etcd": flags(a="1")}),
        ({"certSANs": ["a", "b"]}, {"certSANs": ["b", "c"]}, {"certSANs": ["a", "b", "c"]}),
        ({"clusterDNS": ["a"]}, {"clusterDNS": ["b"]}, {"clusterDNS": ["b"]}),
    ],
)
def test_the_users_kubeadm_config_merges_over_ours(ours, theirs, merged):
    assert merge(ours, theirs) == merged


def printed(key, prefix=""):
    lines = ("-----BEGIN SSH HOST KEY KEYS-----", f"ssh-ed25519 {key} root@a", "-----END SSH HOST KEY KEYS-----")
    return "".join(f"{prefix}{line}\r\n" for line in lines)


RUNNING, FINISHED = "Cloud-init v. 24.1 running 'init' at\n", "Cloud-init v. 24.1 finished at\n"


@pytest.mark.parametrize(
    ("console", "keys", "to_come"),
    [
        ("", [], False),
        (RUNNING, [], True),
        (RUNNING + FINISHED, [], False),
        (RUNNING + printed("AAAAone")[:-20], [], True),
        (RUNNING + printed("AAAAone"), ["ssh-ed25519 AAAAone"], False),
        (printed("AAAAone", "[  9.1] cloud-init[5]: ") + FINISHED + RUNNING, ["ssh-ed25519 AAAAone"], False),
        (printed("AAAAone") + printed("AAAAtwo"), ["ssh-ed25519 AAAAtwo"], False),
        ("ci-info: ssh-ed25519 AAAAusers key\n" + FINISHED, [], False),
    ],
)
def test_host_keys_in_a_console_log(console, keys, to_come):
    assert (keys_in(console), keys_are_to_come(console)) == (keys, to_come)


def test_the_node_program_needs_only_an_older_pythons_standard_library():
    sent = set()
    for name, source in remote._program():
        for node in ast.walk(ast.parse(source, feature_version=(3, 9))):
            if isinstance(node, ast.ImportFrom) and node.level:
                assert (node.level, node.module in sent) == (1, True), name
            elif isinstance(node, (ast.Import, ast.ImportFrom)):
                module = getattr(node, "module", None) or node.names[0].name
                assert module.partition(".")[0] in sys.stdlib_module_names, name
        sent.add(name.partition(".")[2])
    assert "server" in sent
