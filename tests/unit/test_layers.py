"""A file's folder says what it may import."""

import ast
from importlib.util import resolve_name
from pathlib import Path

import pytest
from ansible_collections.capo.infra.plugins.module_utils._model.kinds import KINDS, delete_order

UTILS = Path(__file__).resolve().parents[2] / "plugins/module_utils"
COMMON = ("_model", "_spec", "_plan.common")
MAY_IMPORT = {
    "_model": ("_model",),
    "_spec": ("_model", "_spec", "_provider_id"),
    "_cloud": ("_model", "_spec", "_cloud"),
    "_plan/common": COMMON,
    "_plan/cluster": (*COMMON, "_plan.cluster"),
    "_plan/machine": (*COMMON, "_plan.machine"),
    "_plan/pool": (*COMMON, "_plan.cluster", "_plan.machine", "_plan.pool"),
    "_plan/adoption": (*COMMON, "_plan.cluster", "_plan.machine", "_plan.adoption"),
    "_plan/kubernetes": ("_model", "_spec", "_plan"),
    "_plan/maintenance": ("_model", "_spec", "_plan"),
    "_plan/stages": ("_model", "_spec", "_plan"),
    "_kubernetes/client": ("_model", "_provider_id", "_kubernetes.client"),
    "_node": ("_node",),
    "_plan": ("_model", "_spec", "_plan"),
}


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_imports_go_only_downwards(folder):
    package = "utils." + folder.replace("/", ".")
    nodes = (node for path in (UTILS / folder).glob("*.py") for node in ast.walk(ast.parse(path.read_text())))
    relative = (node for node in nodes if isinstance(node, ast.ImportFrom) and node.level)
    imported = {resolve_name("." * node.level + (node.module or ""), package) for node in relative}
    assert imported
    assert sorted(name for name in imported if not name.removeprefix("utils.").startswith(MAY_IMPORT[folder])) == []


def test_the_order_of_deleting():
    order = delete_order()
    assert sorted(order) == sorted(KINDS)
    for chain in ("server trunk port subnet network", "floating_ip load_balancer security_group", "server volume"):
        assert sorted(chain.split(), key=order.index) == chain.split()
