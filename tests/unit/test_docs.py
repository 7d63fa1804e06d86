"""Holds the names in the documentation against those in the code."""

import importlib
import json
import re
from pathlib import Path

import pytest
import yaml
from ansible_collections.capo.infra.plugins.doc_fragments._options import ModuleDocFragment
from ansible_collections.capo.infra.plugins.module_utils._apply.engine import Host
from ansible_collections.capo.infra.plugins.module_utils._jobs.call import Module, call
from ansible_collections.capo.infra.plugins.module_utils._jobs.definition import read_definition
from ansible_collections.capo.infra.plugins.module_utils._model.marks import Mark, Slot
from ansible_collections.capo.infra.plugins.module_utils._model.resources import CurrentMachine, Resource
from ansible_collections.capo.infra.plugins.module_utils._model.snapshot import Query, Snapshot
from ansible_collections.capo.infra.plugins.module_utils._plan.common.context import Context
from ansible_collections.capo.infra.plugins.module_utils._plan.common.infrastructure import Infrastructure
from ansible_collections.capo.infra.plugins.module_utils._report import clusters, machines
from ansible_collections.capo.infra.plugins.module_utils._spec import references
from ansible_collections.capo.infra.plugins.module_utils._spec.fields import Fields
from ansible_collections.capo.infra.plugins.module_utils._spec.problems import Problems
from ansible_collections.capo.infra.plugins.module_utils._spec.run import Run
from ansible_collections.capo.infra.plugins.plugin_utils._arguments import VARIABLES
from support import role_files

ROOT = Path(__file__).resolve().parents[2]
PLUGINS = "ansible_collections.capo.infra.plugins"
MODULES = sorted(path.stem for path in ROOT.glob("plugins/modules/os_*.py"))


JOBS = ["build", "grow", "upgrade", "patch", "recover", "security", "unattended", "migrating"]


def source(name):
    return importlib.import_module(f"{PLUGINS}.modules.{name}")


def job(name):
    return next(each for each in vars(source(name)).values() if isinstance(each, Module))


def names_in(options):
    for name, declared in options.items():
        yield name
        yield from names_in(declared.type.suboptions or {})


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
def test_a_module_has_no_option_but_the_declared_ones(name):
    page = yaml.safe_load(source(name).DOCUMENTATION)
    assert "options" not in page
    assert f"capo.infra._options.{name}" in page["extends_documentation_fragment"]
    documented = json.loads(getattr(ModuleDocFragment, name.upper()))["options"]
    assert documented.keys() == job(name).options.keys()


def test_only_an_option_of_several_types_is_raw():
    raw = {name for module in MODULES for name, each in job(module).options.items() if each.type.name == "raw"}
    assert raw == {"cloud", "image", "flavor", "server_group", "access_subnet", "floating_network", "floating_ip"}


@pytest.mark.parametrize(("path", "text"), role_files.files().items(), ids=["argument_specs", "defaults"])
def test_the_roles_files_follow_the_declarations(path, text):
    assert path.read_text() == text, "run `make generate`"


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
    names = {*names_in(VARIABLES), *references.SUBNET_FILTERS}
    assert sorted(name for name in names if f"`{name}`" not in text) == []


@pytest.mark.parametrize("block", re.findall(r"(?s)```yaml\n(.*?)```", (ROOT / "docs/recipes.md").read_text()))
def test_a_recipe_is_a_valid_part_of_a_definition(block):
    recipe = {name.removeprefix("capo_cluster_"): value for name, value in yaml.safe_load(block).items()}
    definition = {"name": "demo", "pools": [{"name": "worker", "size": 1}]} | recipe
    fields = Fields(definition, "", VARIABLES, Problems())

    assert read_definition(fields, Run("run")).pools
    assert fields.problems.lines() == []


@pytest.mark.parametrize("page", JOBS)
def test_the_page_of_a_job_starts_with_its_command(page):
    assert "```sh\nansible-playbook capo.infra." in (ROOT / f"docs/{page}.md").read_text()[:150]


def test_the_manuals_commands_name_playbooks_and_variables_that_exist():
    text = "".join(each.read_text() for each in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
    playbooks = set(re.findall(r"ansible-playbook capo\.infra\.(\w+)", text))
    assert playbooks | {"bastion"} == {each.stem for each in ROOT.glob("playbooks/*.yml")}
    declaring = [*ROOT.glob("roles/*/meta/*.yml"), ROOT / "playbooks/convert.yml", ROOT / "awx/configure.yml"]
    known = set(re.findall(r"capo_\w+", "".join(each.read_text() for each in declaring)))
    assert set(re.findall(r"-e (capo\w+)=", text)) - known == {"capo_cluster_worker_size"}


def test_messages_and_comments_name_pages_that_exist():
    named = {page for each in ROOT.glob("plugins/**/*.py") for page in re.findall(r"docs/\S+\.md", each.read_text())}
    assert "docs/recover.md" in named
    assert [page for page in named if not (ROOT / page).exists()] == []
