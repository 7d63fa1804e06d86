from pathlib import Path

import pytest
from ansible_collections.capo.infra.plugins.module_utils._jobs.definition import read_definition
from ansible_collections.capo.infra.plugins.module_utils._model.marks import Slot
from ansible_collections.capo.infra.plugins.module_utils._model.snapshot import Query, Snapshot
from ansible_collections.capo.infra.plugins.module_utils._plan.common.context import Context
from ansible_collections.capo.infra.plugins.module_utils._plan.definition import plan_definition
from ansible_collections.capo.infra.plugins.module_utils._plan.kubernetes.checks import check_kubernetes
from ansible_collections.capo.infra.plugins.module_utils._spec.fields import Fields
from ansible_collections.capo.infra.plugins.module_utils._spec.problems import Problems
from ansible_collections.capo.infra.plugins.module_utils._spec.run import Run
from ansible_collections.capo.infra.plugins.plugin_utils._importers.errors import ManifestError
from ansible_collections.capo.infra.plugins.plugin_utils._importers.families import convert

MANIFESTS = Path(__file__).parents[2] / "fixtures" / "manifests"


def named(*names, **rest):
    return [{"id": name, "name": name, "project_id": "project", **rest} for name in names]


ZONES = named("az1", "az2", "az3", zoneState={"available": True})
OWN_SUBNETS = {"nodes": "nodes", "storage": "storage", "n": "n", "SUBA": "NET", "SUBB": "NET"}
CATALOG = {
    "image": named("ubuntu-24.04", "ubuntu-26.04", status="active"),
    "flavor": named("m1.small", "m1.medium", "m1.large", disk=10, ram=2048, vcpus=2),
    "security_group": named("default", "web"),
    "network": named("nodes", "storage", "n", "NET") + named("public", **{"router:external": True}),
    "subnet": [
        named(name, network_id=network, cidr=f"172.16.{number}.0/24", ip_version=4)[0]
        for number, (name, network) in enumerate(OWN_SUBNETS.items())
    ],
    "volume_type": named("ssd", "__DEFAULT__"),
    "compute_zone": ZONES,
    "volume_zone": ZONES,
    "extension": [
        {"alias": alias} for alias in ("standard-attr-tag", "trunk", "allowed-address-pairs", "net-mtu-writable")
    ],
}


class Sample:
    """A fixture's text, to edit and convert."""

    def __init__(self, text):
        self.text = text

    def edit(self, old, new):
        assert old in self.text
        return Sample(self.text.replace(old, new, 1))

    def plus(self, *documents):
        return Sample("\n---\n".join([self.text, *documents]))

    def line_of(self, fragment):
        return self.text[: self.text.index(fragment)].count("\n") + 1

    def convert(self, **values):
        return convert(self.text, {"CLUSTER_NAME": "demo"} | values)

    def get(self, variable, **values):
        return self.convert(**values).variables.get(f"capo_cluster_{variable}")

    def pool(self, name, **values):
        return next(pool for pool in self.get("pools", **values) if pool["name"] == name)

    def warnings(self):
        return "\n".join(self.convert().warnings)

    def refusal(self, **values):
        with pytest.raises(ManifestError) as caught:
            self.convert(**values)
        return str(caught.value)


@pytest.fixture
def sample():
    return lambda name: Sample((MANIFESTS / f"{name}.yaml").read_text())


@pytest.fixture(params=sorted(path.stem for path in MANIFESTS.glob("*.yaml")))
def each(request, sample):
    found = sample(request.param)
    found.expected = (MANIFESTS / "expected" / f"{request.param}.yml").read_text()
    return found


class Cloud(Snapshot):
    """An empty project in a cloud that has what the fixtures name."""

    def need(self, queries):
        for query in queries:
            found = CATALOG.get(query.kind, [])
            self.answers.setdefault(query, [each for each in found if query.id in (None, each.get("id"))])


@pytest.fixture
def plan():
    """What the planner refuses in a converted definition. What the reader refuses is raised."""

    def run(variables):
        given = {key.removeprefix("capo_cluster_"): value for key, value in variables.items()}
        problems = Problems()
        definition = read_definition(Fields(given, "", None, problems), Run())
        problems.raise_any()
        cloud = Cloud("project", ("compute", "network", "image", "block-storage", "load-balancer"))
        ctx = Context.start(cloud, Run("0123456789"), problems, Slot(given["name"]), Query("server"), with_volumes=True)
        planned = plan_definition(ctx, definition)
        if definition.install.kubernetes:
            check_kubernetes(ctx, definition, planned)
        return ctx.plan.all_problems()

    return run
