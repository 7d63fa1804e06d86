"""What the importers write builds as it is. A unit test holds `expected/` equal to their output."""

import re

import pytest
from support.driver import ROOT, changed_count

EXPECTED = ROOT / "tests/fixtures/manifests/expected"


@pytest.mark.parametrize(
    ("name", "sizes", "servers"),
    [
        ("capo-v1beta2", {"cp": 1, "general": 1}, {"demo-bastion", "demo-cp-0", "demo-general-0"}),
        pytest.param(
            "gardener",
            {"cpu-z1": 1},
            {"shoot--lab--one-cpu-z1-0", "shoot--lab--one-old-z2-0"},
            marks=pytest.mark.variation,
        ),
        pytest.param(
            "kops",
            {},
            {f"lab.k8s.local-{each}" for each in ("bastion", "cp-az1-0", "nodes-0", "nodes-1")},
            marks=pytest.mark.variation,
        ),
    ],
    ids=["capo", "gardener", "kops"],
)
@pytest.mark.long
def test_a_converted_file_builds_and_a_rerun_writes_nothing(op, tmp_path, name, sizes, servers):
    if name == "gardener":
        op.network("nodes")
    # These servers run nothing. The text is edited as it is, so that its !unsafe tags stay.
    definition = tmp_path / "converted.yml"
    definition.write_text(
        re.sub(r"(?m)^capo_cluster_kubernetes:\n(  .*\n)+", "", (EXPECTED / f"{name}.yml").read_text())
    )
    arguments = ("cluster", {"capo_cluster_pool_sizes": sizes}, "-e", f"@{definition}")
    op.playbook(*arguments)
    assert {name: each["status"] for name, each in op.held("servers").items()} == dict.fromkeys(servers, "ACTIVE")

    op.project.requests()
    assert changed_count(op.playbook(*arguments)) == 0
    assert op.project.writes() == []
