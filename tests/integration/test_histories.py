"""The seeded histories of tests/unit/test_histories.py, on the real services. Only `make sweep` plays them."""

import pytest
from support.histories import History


@pytest.mark.variation
@pytest.mark.parametrize("seed", [0, 1, 2, 3, 7, 10])  # many histories this short delete no server
def test_a_history(op, seed):
    assert History(op, seed).play(moves=4)["deletions"] > 0
