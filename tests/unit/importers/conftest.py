from pathlib import Path

import pytest
from ansible_collections.capo.infra.plugins.plugin_utils._importers.errors import ManifestError
from ansible_collections.capo.infra.plugins.plugin_utils._importers.families import convert

MANIFESTS = Path(__file__).parents[2] / "fixtures" / "manifests"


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
