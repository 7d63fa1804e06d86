"""Holds the names in the documentation against those in the code."""

import importlib
from pathlib import Path

import pytest
import yaml
from ansible_collections.capo.infra.plugins.module_utils._apply.engine import Host
from ansible_collections.capo.infra.plugins.module_utils._edge.module import argument_spec
from ansible_collections.capo.infra.plugins.module_utils._jobs.call import Module, call
from ansible_collections.capo.infra.plugins.module_utils._model.marks import Mark, Slot
from ansible_collections.capo.infra.plugins.module_utils._model.resources import CurrentMachine, Resource
from ansible_collections.capo.infra.plugins.module_utils._model.snapshot import Query, Snapshot
from ansible_collections.capo.infra.plugins.module_utils._plan.common.context import Context
from ansible_collections.capo.infra.plugins.module_utils._plan.common.infrastructure import Infrastructure
from ansible_collections.capo.infra.plugins.module_utils._report import clusters, machines
from ansible_collections.capo.infra.plugins.module_utils._spec import cluster, machine, pool, ports, references, rules
from ansible_collections.capo.infra.plugins.module_utils._spec.problems import Problems
from ansible_collections.capo.infra.plugins.module_utils._spec.run import Run
from ansible_collections.capo.infra.plugins.plugin_utils._arguments import VARIABLES

ROOT = Path(__file__).resolve().parents[2]
PLUGINS = "ansible_collections.capo.infra.plugins"
MODULES = sorted(path.stem for path in ROOT.glob("plugins/modules/os_*.py"))
MAPPINGS = {
    "os_capo_instance.root_volume": machine._VOLUME_OPTIONS,
    "os_capo_instance.data_volumes": ("name", *machine._VOLUME_OPTIONS),
    "os_capo_instance.networks": ports._NETWORK_OPTIONS,
    "os_capo_instance.ports": ports._PORT_OPTIONS,
    "os_capo_cluster.network": cluster._NETWORK_OPTIONS,
    "os_capo_cluster.api": cluster._API_OPTIONS,
    "os_capo_cluster.security": cluster._SECURITY_OPTIONS,
    "os_capo_cluster.security.rules": rules.RULE_OPTIONS,
}


def source(name):
    return importlib.import_module(f"{PLUGINS}.modules.{name}")


def job(name):
    return next(each for each in vars(source(name)).values() if isinstance(each, Module))


def options(path):
    name, *keys = path.split(".")
    page = yaml.safe_load(source(name).DOCUMENTATION)
    found = page["options"]
    for fragment in page["extends_documentation_fragment"]:
        file, _, part = fragment.removeprefix("capo.infra.").partition(".")
        texts = importlib.import_module(f"{PLUGINS}.doc_fragments.{file}").ModuleDocFragment
        found |= yaml.safe_load(getattr(texts, part.upper() or "DOCUMENTATION"))["options"]
    for key in keys:
        found = found[key]["suboptions"]
    return found


def returned(path):
    name, *keys = path.split(".")
    found = yaml.safe_load(source(name).RETURN)
    for key in keys:
        found = found[key]["contains"]
    return found


class EmptyProject(Snapshot):
    def need(self, queries):
        for query in queries:
            self.answers.setdefault(query, [])


@pytest.mark.parametrize("name", MODULES)
def test_each_option_is_documented(name):
    assert options(name).keys() == argument_spec(job(name)).keys()


@pytest.mark.parametrize("path", MAPPINGS)
def test_each_key_of_a_mapping_is_documented(path):
    assert set(options(path)) == set(MAPPINGS[path])


@pytest.mark.parametrize(
    ("name", "option", "words"),
    [
        ("os_server_group", "template", machine.MACHINE_OPTIONS),
        ("os_server_group", "policy", pool.POLICIES),
        ("os_capo_plan", "machine_defaults", machine.MACHINE_OPTIONS),
        ("os_capo_plan", "pools", pool.POOL_OPTIONS),
        ("os_capo_instance", "ignore_drift", machine.DRIFT_OPTIONS),
    ],
)
def test_a_description_lists_all_keys_or_choices(name, option, words):
    text = str(options(name)[option]["description"])
    assert [word for word in words if f"({word})" not in text] == []


@pytest.mark.parametrize("name", MODULES)
def test_what_even_a_refusal_returns_is_documented(name):
    result = call(job(name), {"interface": "refused before any request"}, Host())
    documented = {key for key, entry in returned(name).items() if not entry["returned"].startswith("success")}
    assert result.keys() - {"changed", "failed", "msg", "diff", "warnings"} == documented


def test_each_key_of_a_report_is_documented():
    slot = Slot("demo", "node")
    ctx = Context.start(
        EmptyProject("id", ()), Run("run"), Problems(), Slot("demo"), Query("server"), with_volumes=False
    )
    port = Resource("port", Mark(slot, "port:0"), {"id": "id", "fixed_ips": [], "ip": {}})
    disk = {"id": "id", "size": 1, "volume_type": "ssd", "availability_zone": "az1", "attachments": []}
    node = machines.describe_machine(ctx, Infrastructure(), CurrentMachine(slot, [], [port], []))
    shared, group = (
        clusters.describe_infrastructure(ctx, Infrastructure()),
        clusters.describe_pool(ctx, "worker", [], None),
    )
    reports = {
        "os_capo_instance.machine": node,
        "os_capo_instance.machine.ports": node["ports"][0],
        "os_capo_instance.machine.volumes": machines.describe_volume(
            Resource("volume", Mark(slot, "volume:data"), disk)
        ),
        "os_capo_cluster.cluster": shared,
        "os_capo_info.clusters": clusters.describe_cluster(ctx, Infrastructure(), {}, {}).keys() - shared.keys(),
        "os_capo_info.clusters.pools": group,
        "os_server_group.server_group": [*group, "cluster", "members", "drift"],
    }
    assert {path: set(returned(path)) for path in reports} == {path: set(keys) for path, keys in reports.items()}


def test_the_manual_names_every_variable_and_key():
    text = (ROOT / "docs/cluster-definition.md").read_text()
    names = {*VARIABLES, *pool.POOL_OPTIONS, *pool.BASTION_OPTIONS, *references.SUBNET_FILTERS}
    names |= {key for keys in MAPPINGS.values() for key in keys}
    assert sorted(name for name in names if f"`{name}`" not in text) == []
