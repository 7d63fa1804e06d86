"""Rolls that are killed between their steps."""

import itertools
import random

from support.runs import killed_before, roll

SEED = 13


def kill_rolls(site, wanted, *, whole_sweep):
    """In the whole sweep, each run has to get past the step at which the one before it died."""
    site.host["lease_seconds"], passed = 6, []

    def kill(chosen):
        return killed_before(site, chosen, lambda: roll(site, wanted))

    if whole_sweep:
        while step := kill(lambda step: step not in passed):
            passed.append(step)
        assert len(passed) > 15
    else:
        for count in random.Random(SEED).sample(range(4, 12), 2):
            steps = itertools.count(1)
            passed.append(kill(lambda _, at=count, steps=steps: next(steps) == at))
        assert all(passed)
    print(f"killed before {len(passed)} steps: {passed}")
