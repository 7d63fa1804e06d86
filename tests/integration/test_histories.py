"""The seeded histories of tests/unit/test_histories.py, on the real services. `make sweep` plays more of them."""

import pytest
from support.histories import History


def pytest_generate_tests(metafunc):
    metafunc.parametrize("seed", range(6))


@pytest.mark.variation
def test_a_history(op, seed):
    assert History(op, seed).play(moves=4)["deletions"] > 0
