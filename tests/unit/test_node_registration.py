"""The taints and labels that a node has from its first moment, and after it has registered anew."""

from types import SimpleNamespace

import pytest
from ansible_collections.capo.infra.plugins.module_utils._kubernetes.cluster import Machine
from ansible_collections.capo.infra.plugins.module_utils._kubernetes.kubeadm.config import joined_with, kubelet_flags
from ansible_collections.capo.infra.plugins.module_utils._kubernetes.labels import relabelling
from ansible_collections.capo.infra.plugins.module_utils._node import kubelet
from ansible_collections.capo.infra.plugins.module_utils._spec.fields import Fields
from ansible_collections.capo.infra.plugins.module_utils._spec.kubeadm import read_kubelet
from ansible_collections.capo.infra.plugins.module_utils._spec.kubernetes import KubernetesSpec
from ansible_collections.capo.infra.plugins.module_utils._spec.nodes import NodeSettings, Taint
from ansible_collections.capo.infra.plugins.module_utils._spec.problems import Problems

ROLE = "node-role.kubernetes.io/control-plane"
USUAL, GPU = f"{ROLE}:NoSchedule", (Taint("gpu", "true", "NoSchedule"),)
THEIRS = {"registerWithTaints": [{"key": "new", "effect": "NoExecute"}, {"key": "gpu", "effect": "NoSchedule"}]}


def machine(role, **settings):
    return Machine("c-a-0", "c-a-0", "id", None, role, "a", settings=NodeSettings(**settings))


@pytest.mark.parametrize(
    ("role", "settings", "taints"),
    [
        ("control_plane", {}, [USUAL]),
        ("control_plane", {"taints": GPU}, [f"{USUAL},gpu=true:NoSchedule"]),
        ("control_plane", {"taints": ()}, []),
        ("control_plane", {"kubelet": THEIRS}, [f"new:NoExecute,gpu:NoSchedule,{USUAL}"]),
        ("control_plane", {"kubelet": {"registerWithTaints": [None]}}, [USUAL]),
        ("worker", {}, []),
        ("worker", {"kubelet": THEIRS}, []),
        ("worker", {"taints": GPU, "kubelet": THEIRS}, ["new:NoExecute,gpu=true:NoSchedule"]),
    ],
)
def test_a_kubelet_registers_with_all_its_taints(role, settings, taints):
    cluster = SimpleNamespace(spec=KubernetesSpec(), region="", port=6443)
    flags = kubelet_flags(joined_with(cluster, machine(role, **settings), "systemd"))
    assert [each.partition("=")[2] for each in flags if each.startswith("--register-with-taints=")] == taints


@pytest.mark.parametrize("given", ["new:NoExecute", ["new:NoExecute"], [{"name": "new"}]])
def test_the_kubelets_own_taints_are_mappings(given):
    problems = Problems()
    read_kubelet(Fields({"kubelet": {"registerWithTaints": given}}, "", None, problems), "kubelet")
    assert [each.startswith("kubelet.registerWithTaints") for each in problems.lines()] == [True]


@pytest.mark.parametrize(("given", "held"), [([], "a"), (["--register-with-taints=b"], "b")])
def test_an_update_leaves_one_list_of_taints(tmp_path, monkeypatch, given, held):
    for name in ("_FLAGS", "IMAGE_FLAGS", "POOL_FOLDER"):
        monkeypatch.setattr(kubelet, name, str(tmp_path / name))
    (tmp_path / "_FLAGS").write_text('KUBELET_KUBEADM_ARGS="--register-with-taints=a --v=2"\n')
    kubelet.set_flags(given, "1.34.3")
    assert kubelet.kubelet_flags() == [f"--register-with-taints={held}"]


@pytest.mark.parametrize(("taints", "kept"), [(None, [ROLE]), ((), [])])
def test_a_control_plane_node_that_registered_anew_gets_its_role_and_its_pools_taints(taints, kept):
    node = {"metadata": {"resourceVersion": "1"}, "spec": {"taints": [{"key": ROLE, "effect": "NoSchedule"}]}}
    patch = relabelling(machine("control_plane", taints=taints), node).patch
    assert patch["metadata"]["labels"] == {ROLE: "", "node.kubernetes.io/exclude-from-external-load-balancers": ""}
    assert [each["key"] for each in patch["spec"]["taints"]] == kept


def test_a_control_plane_node_that_has_its_role_keeps_its_labels_and_taints():
    taints = [{"key": ROLE, "effect": "NoSchedule"}]
    node = {"metadata": {"resourceVersion": "1", "labels": {ROLE: ""}}, "spec": {"taints": taints}}
    patch = relabelling(machine("control_plane", taints=()), node).patch
    assert (patch["metadata"]["labels"], patch["spec"]["taints"]) == ({}, taints)
