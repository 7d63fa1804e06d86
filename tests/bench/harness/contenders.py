"""The commands of each contender."""

import json
import shutil
import sys
from dataclasses import dataclass, field

import yaml

from . import tools
from .layout import BIN, PEERS, ROOT
from .process import TIME_LIMIT

OTHER_SERVERS = 4  # the bastion and the control plane
LABELS = {
    "ours": "capo.infra",
    "floor": "Floor (bare script)",
    "tofu": "OpenTofu",
    "playbook": "openstack.cloud, tuned",
    "scale": "capo.infra, image boot",
}


@dataclass
class Recipe:
    works: dict  # name to command, in the order they run
    env: dict = field(default_factory=dict)
    prepare: list | None = None  # a command that is not timed


def ours(directory, workers):
    return collection(directory, example(workers), ("create", "rerun", "check", "destroy"))


def scale(directory, workers):
    definition = example(workers)
    definition["capo_cluster_network"]["cidr"] = "10.6.0.0/21"  # room for the largest pool
    definition["capo_cluster_timeout"] = TIME_LIMIT  # the sandbox takes most of an hour over it
    for pool in definition["capo_cluster_pools"]:
        del pool["template"]  # it holds only the volumes
        if pool["role"] == "worker":  # Nova loads every member of a group for each new one
            pool["policy"] = "none"
    return collection(directory, definition, ("create", "rerun", "destroy"))


def example(workers):
    definition = yaml.safe_load((ROOT / "examples/highly-available.yml").read_text())
    (pool,) = (pool for pool in definition["capo_cluster_pools"] if pool["role"] == "worker")
    pool["size"] = workers
    return definition


def collection(directory, definition, works):
    (directory / "cluster.json").write_text(json.dumps(definition))
    play = [BIN / "ansible-playbook", "-e", "@cluster.json"]
    commands = {
        "create": [*play, "capo.infra.cluster"],
        "rerun": [*play, "capo.infra.cluster"],
        "check": [*play, "capo.infra.cluster", "--check"],
        "destroy": [*play, "capo.infra.destroy", "-e", "capo_cluster_purge_volumes=true"],
    }
    return Recipe({work: commands[work] for work in works}, {"ANSIBLE_COLLECTIONS_PATH": ROOT / ".work/collections"})


def floor(directory, workers):
    return Recipe({"create": [sys.executable, PEERS / "floor.py", str(workers)]})


def playbook(directory, workers):
    play = [BIN / "ansible-playbook", "--forks", "20", PEERS / "playbook.yml", "-e", f"workers={workers}"]
    works = {"create": play, "rerun": play, "destroy": [*play, "-e", "state=absent"]}
    return Recipe(works, {"ANSIBLE_COLLECTIONS_PATH": tools.openstack_cloud()})


def tofu(directory, workers):
    prefix = tools.opentofu()
    program, settings = prefix / "bin/tofu", directory / "tofurc"
    shutil.copy(PEERS / "main.tf", directory)
    # With a mirror as the only method, it contacts no registry.
    settings.write_text(f'provider_installation {{\n  filesystem_mirror {{ path = "{prefix}/plugins" }}\n}}\n')
    options = ["-auto-approve", "-input=false", "-no-color", "-parallelism=20", f"-var=workers={workers}"]
    apply = [program, "apply", *options]
    return Recipe(
        {"create": apply, "rerun": apply, "destroy": [program, "destroy", *options]},
        {"TF_CLI_CONFIG_FILE": settings, "CHECKPOINT_DISABLE": "1"},
        prepare=[program, "init", "-input=false", "-no-color"],
    )


RECIPES = {"ours": ours, "floor": floor, "tofu": tofu, "playbook": playbook, "scale": scale}
