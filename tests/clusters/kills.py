"""Runs that are killed between their steps, or inside kubeadm."""

import itertools
import multiprocessing
import random

from support.runs import build, eventually, killed_before, roll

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


def kill_when(site, wanted, name, path):
    """Kills a run and its kubeadm, as a power cut would, once kubeadm has written a file on a machine."""
    context = multiprocessing.get_context("fork")
    watched = context.Event()

    def build_once_watched():  # or kubeadm may be done before the tester has logged in
        site.host["log"] = lambda step: step.startswith(f"{name}: kubeadm") and watched.wait()
        build(site, wanted)

    run = context.Process(target=build_once_watched)
    run.start()
    try:
        eventually(lambda: site.held("servers").get(name, {}).get("status") == "ACTIVE", 180)
        site.look()
        site.sh(name, f"systemd-run sh -c 'until test -e {path}; do sleep 0.05; done; pkill -STOP -x kubeadm'")
        watched.set()
        site.sh(name, "until pgrep --runstates T -x kubeadm; do sleep 0.2; done")
    finally:
        run.kill()
        run.join()
    return site.sh(name, "cut -d' ' -f2 /var/lib/capo/progress")
