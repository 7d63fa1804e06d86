"""What a release made public stays. If a test here fails, mend the code, never the recorded list."""

from pathlib import Path

import pytest
from compatibility.public_names import public_names
from support.releases import RELEASES, ROOT, collections_path


def recorded(version):
    return set((Path(__file__).parent / f"names/{version}.txt").read_text().splitlines())


@pytest.mark.parametrize("version", RELEASES)
def test_no_public_name_of_a_release_is_gone(version):
    assert sorted(recorded(version) - public_names(ROOT / ".work/collections")) == []


@pytest.mark.parametrize("version", RELEASES)
def test_the_list_is_what_the_release_had(version):
    assert recorded(version) == public_names(collections_path(version))
