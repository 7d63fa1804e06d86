"""The manual's recipes, rendered with their real charts."""

import os
import re
import subprocess
from pathlib import Path

import pytest
import yaml
from kubernetes.control_plane import BIN
from support.driver import ROOT

BLOCKS = map(yaml.safe_load, re.findall(r"(?s)```yaml\n(.*?)```", (ROOT / "docs/recipes.md").read_text()))
RECIPES = [addons for each in BLOCKS if (addons := each.get("capo_cluster_kubernetes", {}).get("addons"))]


def source(name):
    path = Path(os.environ.get("CAPO_PROGRAMS") or "/none", "charts", name)
    if not path.exists():
        pytest.skip(f"CAPO_PROGRAMS names no folder with charts/{name}")
    return path


def rendered(addon):
    if not (helm := addon.get("helm")):
        return "\n---\n".join(source(url.rpartition("/")[2]).read_text() for url in addon["manifests"])
    command = [
        BIN / "helm",
        "template",
        addon["name"],
        source(helm["chart"]),
        "--include-crds",
        "--kube-version=1.36.4",
    ]
    return subprocess.check_output(
        [*command, f"--namespace={helm['namespace']}", "-f-"], input=yaml.safe_dump(helm["values"]), text=True
    )


@pytest.mark.parametrize("addons", RECIPES, ids=lambda addons: addons[-1]["name"])
def test_it_has_its_definitions_makes_no_second_balancer_and_passes_pod_security(addons):
    groups = {"", "apps", "batch", "policy"}
    for addon in addons:
        items = list(filter(None, yaml.load_all(rendered(addon), yaml.CBaseLoader)))
        groups |= {each["spec"]["group"] for each in items if each["kind"] == "CustomResourceDefinition"}
        assert {
            group for each in items if not (group := each["apiVersion"].rpartition("/")[0]).endswith(".k8s.io")
        } <= groups
        assert "LoadBalancer" not in [each["spec"].get("type") for each in items if each["kind"] == "Service"]
        pods = [each["spec"]["template"]["spec"] for each in items if each["kind"] in ("Deployment", "DaemonSet")]
        if any(each.get("hostNetwork") == "true" for each in pods):
            assert addon.get("pod_security") == "privileged" or addon["helm"]["namespace"] == "kube-system"
