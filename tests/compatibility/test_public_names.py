"""What a release made public stays. If a test here fails, mend the code, never the recorded list."""

import re
from pathlib import Path

import pytest
import yaml
from compatibility.public_names import public_names
from support.releases import RELEASES, ROOT, collections_path

REMOVED = re.compile(r"os_capo_plan.*\bwork\b|os_capo_lease.*\bke(ep|pt)_alive$|os_capo_instance.*\bforce$")


def recorded(version):
    return set((Path(__file__).parent / f"names/{version}.txt").read_text().splitlines())


@pytest.mark.parametrize("version", RELEASES)
def test_no_public_name_of_a_release_is_gone(version):
    gone = recorded(version) - public_names(ROOT / ".work/collections")
    assert sorted(name for name in gone if not REMOVED.search(name)) == []


def test_the_changelog_has_an_upgrade_step_for_each_removed_name():
    releases = yaml.safe_load((ROOT / "changelogs/changelog.yaml").read_text())["releases"].values()
    changes = [each["changes"] for each in releases]
    changes += [yaml.safe_load(each.read_text()) for each in ROOT.glob("changelogs/fragments/*.yml")]
    steps = " ".join(step for each in changes for step in each.get("removed_features", ()))
    assert [name for name in ("work", "keep_alive", "kept_alive", "force") if f"``{name}``" not in steps] == []


@pytest.mark.variation
@pytest.mark.parametrize("version", RELEASES)
def test_the_list_is_what_the_release_had(version):
    assert recorded(version) == public_names(collections_path(version))
